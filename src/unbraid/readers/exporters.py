"""What particular programs put around a table's header: Qualtrics, R, GEO and cBioPortal."""

from pathlib import Path

import numpy as np

from unbraid.core.errors import warn
from unbraid.readers.numbers import any_values

Row = list[str]
GEO_BEGIN, GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"


def marked_header(rows: list[Row]) -> int | None:
    """The header's place, where GEO's mark or several rows of comments lead up to it."""
    starts = [row[0] for row in rows]
    if GEO_BEGIN in starts[:-1]:
        return starts.index(GEO_BEGIN) + 1
    comments = next((n for n, start in enumerate(starts) if not start.startswith("#")), 0)
    # The last comment may be the header, as "#OTU ID" is. Numbers then follow it.
    full = comments > 1 and len({len(row) for row in rows[: comments + 1]}) == 1
    return comments if full and np.isnan(any_values(rows[comments])).all() else None


def question_rows(rows: list[Row], path: Path) -> int:
    """Qualtrics puts each question's text below the header, and in a CSV its import id as JSON."""
    second, third = (rows[1:3] + [[], []])[:2]
    ids = [
        2 * sum(cell.startswith('{"ImportId"') for cell in row) > len(row)
        for row in (second, third)
    ]
    titles = dict(zip(rows[0], second, strict=False))
    worded = titles.get("ResponseId") == "Response ID" or titles.get("StartDate") == "Start Date"
    if count := 2 if ids[1] else int(ids[0] or worded):
        warn(
            f"Passed over {count} row(s) below the header of {path.name}, which Qualtrics fills "
            "with the questions' texts and ids. If they are samples, pass --skip-rows 0."
        )
    return count


def lacks_row_names(header: Row, body: list[Row], bare_commas: bool) -> bool:
    """Every row has one field more, and starts with a name of its own."""
    if not body or any(len(row) != len(header) + 1 for row in body) or not all(header):
        return False
    if len({row[0] for row in body}) < len(body) or not any(row[-1] for row in body):
        return False
    # A comma within a cell gives one field more too. But R counts its rows, or writes a point.
    counted = [row[0] for row in body] == [str(number + 1) for number in range(len(body))]
    counted = counted and not all(row[-1].isdecimal() for row in body)
    pointed = any("." in row[-1] and np.isfinite(any_values(row[-1:]))[0] for row in body)
    return not bare_commas or counted or pointed
