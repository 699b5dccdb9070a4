"""What particular programs put around a table's header: Qualtrics, R, GEO and cBioPortal."""

from itertools import takewhile
from pathlib import Path

from unbraid.core.errors import warn
from unbraid.readers.rows import Row, are_numbers, plain_heading

_NEAR = 30  # rows from the top
GEO_BEGIN, GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"


def marked_header(rows: list[Row]) -> int | None:
    """The header's place, where a program's own rows show it."""
    if ids := _ids_place(rows[:_NEAR]):
        return [place for place in range(ids) if any(rows[place])][-2:][0]
    if _has_questions(rows):
        return 0
    starts = [row[0] for row in rows]
    if GEO_BEGIN in starts[:-1]:
        return starts.index(GEO_BEGIN) + 1
    comments = next((n for n, start in enumerate(starts) if not start.startswith("#")), 0)
    # The last comment may be the header, as "#OTU ID" is. Numbers then follow it.
    if comments < 2 or len({len(row) for row in rows[: comments + 1]}) > 1:
        return None
    cells = {*enumerate(rows[comments])}
    recurs = any(cells.intersection(enumerate(row)) for row in rows[comments + 1 :])
    return None if recurs or are_numbers(rows[comments]).any() else comments


def question_rows(rows: list[Row], path: Path) -> int:
    """How many rows below the first hold Qualtrics' question texts, and in a CSV their ids."""
    ids = _ids_place(rows[:_NEAR])
    if count := ids or int(_has_questions(rows)):
        warn(
            f"Passed over {count} row(s) below the header of {path.name}, which Qualtrics fills "
            "with the questions' texts and ids. If they are samples, pass --skip-rows 0."
        )
    return count


def _has_questions(rows: list[Row]) -> bool:
    """Qualtrics' second row has "Response ID" below ResponseId, and so on."""
    header, below = (rows + [[]])[:2]
    pairs = zip(map(plain_heading, header), map(plain_heading, below), strict=False)
    alike = {above for above, under in pairs if above == under}
    return header != below and bool(alike & {"responseid", "startdate"})


def _ids_place(rows: list[Row]) -> int | None:
    """The only row that is made of JSON objects."""
    searched = (row if "{" in "".join(row) else [] for row in rows)
    counts = [sum(c[:1] + c[-1:] == "{}" and '":' in c for c in row) for row in searched]
    marked = [n for n, row in enumerate(rows) if counts[n] and 2 * counts[n] >= sum(map(bool, row))]
    return marked[0] if len(marked) == 1 and sum(counts) == counts[marked[0]] > 1 else None


def _are_fractions(body: list[Row]) -> bool:
    return all("." in row[0] for row in body) and bool(are_numbers([row[0] for row in body]).all())


def lacks_row_names(header: Row, body: list[Row], bare_commas: bool) -> bool:
    """Every row has one field more, and starts with a name of its own."""
    body, last = list(filter(any, body)), len(list(takewhile(bool, header)))
    if not body or any(header[last:]) or any(len(row) != len(header) + 1 for row in body):
        return False
    if len({row[0] for row in body}) < len(body) or not any(ends := [row[last] for row in body]):
        return False
    numbered = [are_numbers(row).any() for row in body[:20]]
    if (len(body) > 1 and not numbered[0] and all(numbered[1:])) or _are_fractions(body):
        return False  # a header below a title, or one that has lost a name
    # A comma within a cell gives one field more too. But R counts its rows, or writes a point.
    counted = [row[0] for row in body] == [str(number + 1) for number in range(len(body))]
    pointed = are_numbers([cell for cell in ends if "." in cell]).any()
    return not bare_commas or bool(pointed) or (counted and not all(map(str.isdecimal, ends)))
