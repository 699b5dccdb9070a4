"""What particular programs write around a table's header, and beside its measurements."""

import re
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from unbraid.core.errors import warn
from unbraid.readers.rows import Row, are_numbers, plain_heading

_NEAR = 30  # rows from the top
_FIRST_COLUMNS = 1000
_GEO_BEGIN = "!series_matrix_table_begin"


class Exporter(NamedTuple):
    """A record of what a program writes beside its measurements. Patterns match whole names.

    Attributes:
        marks, needed: so many of these columns show that it wrote the table.
        bookkeeping: columns that then record how the data was gathered, and are no features.
        measured: columns that are features, however much their numbers look like ids.
        prefixes: what it puts before a sample's name in a matrix, the best values first.
        directive: the first cell of a row that is no sample.
    """

    marks: str = "(?!)"
    needed: int = 1
    bookkeeping: str = "(?!)"
    measured: str = "(?!)"
    prefixes: tuple[str, ...] = ()
    directive: str = ""


_OF_CELLPROFILER = r"(\w+_)?(Metadata_.*|(?i:(image|object)_?number))|metadata_.+"
EXPORTERS = {
    "CellProfiler": Exporter(
        marks=_OF_CELLPROFILER,
        bookkeeping=rf"{_OF_CELLPROFILER}|(\w+_)?((?i:metadata_.*|table_?number)|Parent_[A-Z]\w*"
        r"|Group_(Index|Number|Length)|(FileName|PathName|URL|MD5Digest|ExecutionTime"
        r"|ModuleError)_.+|Location_(Center|\w+Intensity)_[XYZ].*"
        r"|AreaShape_(Center|BoundingBoxM\w+)_[XYZ])",
    ),
    "GEO": Exporter(directive="!series_matrix_table_end"),
    "MaxQuant": Exporter(prefixes=("LFQ intensity ", "Intensity ", "iBAQ ")),
    "pyradiomics": Exporter(
        marks=r"diagnostics_(Versions|Configuration|Image|Mask)[_-].+",
        bookkeeping=r"diagnostics_.+|Image|Mask|Reader",
        measured=r".+_(firstorder|shape|shape2D|glcm|glrlm|glszm|gldm|ngtdm)_\w+",
    ),
    "QIIME": Exporter(directive="#q2:types"),
    "Qualtrics": Exporter(
        marks="ResponseId|responseid|startdate|progress|durationinseconds|recordeddate"
        "|distributionchannel",
        needed=3,
        bookkeeping=r"(start|end|recorded)date|status|ipaddress|progress|durationinseconds|finished"
        r"|recipient.+|external(data)?reference|location(latitude|longitude)|distributionchannel"
        r"|userlanguage|q(recaptcha|relevantid|total|ballot|unanswered|straightlining).*",
    ),
    "REDCap": Exporter(marks="redcap_.+", bookkeeping="redcap_.+"),
}
DIRECTIVES = frozenset(one.directive for one in EXPORTERS.values() if one.directive)
PREFIXES = tuple(prefix for one in EXPORTERS.values() for prefix in one.prefixes)
_MEASURED = re.compile("|".join(one.measured for one in EXPORTERS.values())).fullmatch


def bookkeeping_among(names: Collection[str]) -> set[str]:
    """Finds the columns that record how data was gathered. Elsewhere Status may be a feature."""
    spellings = {name: {name, plain_heading(name)} for name in names}
    every = set().union(*spellings.values())
    found = set[str]()
    for one in EXPORTERS.values():
        if len(list(filter(re.compile(one.marks).fullmatch, every))) >= one.needed:
            found.update(filter(re.compile(one.bookkeeping).fullmatch, every))
    return {name for name in names if spellings[name] & found}


def is_measured(name: str) -> bool:
    """Tells whether a program gives this name to a measurement, as pyradiomics does glcm_Id."""
    return bool(_MEASURED(name))


def marked_header(rows: list[Row]) -> int | None:
    """Finds the header's place, where a program's own rows show it."""
    if ids := _ids_place(rows[:_NEAR]):
        return [place for place in range(ids) if any(rows[place])][-2:][0]
    if _has_questions(rows):
        return 0
    starts = [row[0] for row in rows]
    if _GEO_BEGIN in starts[:-1]:
        return starts.index(_GEO_BEGIN) + 1
    comments = next((n for n, start in enumerate(starts) if not start.startswith("#")), 0)
    # The last comment may be the header, as "#OTU ID" is. Numbers then follow it.
    if comments < 2 or len({len(row) for row in rows[: comments + 1]}) > 1:
        return None
    cells = {*enumerate(rows[comments])}
    recurs = any(cells.intersection(enumerate(row)) for row in rows[comments + 1 :])
    return None if recurs or are_numbers(rows[comments]).any() else comments


def question_rows(rows: list[Row], path: Path) -> int:
    """Counts the rows below the first that hold Qualtrics' questions, and in a CSV their ids."""
    ids = _ids_place(rows[:_NEAR])
    if count := ids or int(_has_questions(rows)):
        warn(
            f"Passed over {count} row(s) below the header of {path.name}, which Qualtrics fills "
            "with the questions' texts and ids. If they are samples, pass --skip-rows 0."
        )
    return count


def _has_questions(rows: list[Row]) -> bool:
    """Tells whether the second row is Qualtrics', with "Response ID" below ResponseId."""
    header, below = (row[:_FIRST_COLUMNS] for row in (rows + [[]])[:2])
    pairs = zip(map(plain_heading, header), map(plain_heading, below), strict=False)
    alike = {above for above, under in pairs if above == under}
    return header != below and bool(alike & {"responseid", "startdate"})


def _ids_place(rows: list[Row]) -> int | None:
    """Finds the only row that is made of JSON objects."""
    searched = (row if "{" in "".join(row) else [] for row in rows)
    counts = [sum(c[:1] + c[-1:] == "{}" and '":' in c for c in row) for row in searched]
    marked = [n for n, row in enumerate(rows) if counts[n] and 2 * counts[n] >= sum(map(bool, row))]
    return marked[0] if len(marked) == 1 and sum(counts) == counts[marked[0]] > 1 else None


def _are_fractions(body: list[Row]) -> bool:
    return all("." in row[0] for row in body) and bool(are_numbers([row[0] for row in body]).all())


def lacks_row_names(header: Row, body: list[Row], bare_commas: bool) -> bool:
    """Tells whether every row has one field more than the header, and starts with its own name."""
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
