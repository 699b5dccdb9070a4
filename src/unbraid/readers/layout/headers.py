"""Telling a table's header and body from what people put around the header: titles and units."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, dropwhile, islice, zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow
from pyarrow import compute

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.data.cells import Grid
from unbraid.readers import exporters
from unbraid.readers.exporters import DIRECTIVES
from unbraid.readers.layout.footers import TOTALS, without_footer
from unbraid.readers.numbers import any_values, is_gap
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.rows import SEARCHED_ROWS, Parts, Row, are_numbers, shown

ROW_NAMES = "row.names"  # R's name for the column that its header leaves out
_MAX_TITLE_ROWS = 30
_Line = TypeVar("_Line", str, Row)


def without_ends(
    lines: Iterator[_Line], options: ReadOptions, is_filled: Callable[[_Line], object]
) -> Iterator[_Line]:
    """Applies --skip-rows and --skip-footer. Blank lines count, but not those that end the file."""
    lines = islice(lines, options.skip_rows or 0, None)
    if not options.skip_footer:
        yield from lines
        return
    waiting: deque[_Line] = deque()
    for line in lines:
        waiting.append(line)
        while is_filled(line) and len(waiting) > options.skip_footer:
            yield waiting.popleft()


def header_and_body(
    parts: Parts, again: Callable[[], Parts], path: Path, options: ReadOptions, bare_commas: bool
) -> tuple[Row, Parts]:
    """Parts a table into its header and its body, without titles, units and totals.

    `again` gives the parts from the start, and is called only to check a row of totals.
    `bare_commas` says that commas part the cells, and that the header is not quoted.
    """
    first, rest = list[Row](), _filled(parts)
    for part in rest:
        if isinstance(part, Grid) or len(first) == SEARCHED_ROWS:
            rest = chain([part], rest)
            break
        first.append(part)
    if not first:
        return [], rest
    if options.no_header:
        header = [f"column {n + 1}" for n in range(max(map(len, first)))]
        body = _opened(chain(first, rest), header)
        return header, (part for part in body if isinstance(part, Grid) or any(part))
    bare_commas &= options.id != ROW_NAMES
    start = _start(first, path, bare_commas) if options.skip_rows is None else 0
    questions = exporters.question_rows(first[start:], path) if options.skip_rows != 0 else 0
    header = first[start]
    if exporters.lacks_row_names(header, first[start + 1 :], bare_commas):
        header = [ROW_NAMES, *header]
        warn(
            f"The header of {path.name} is one field short, as R writes it, so each row's first "
            "field is taken for its id. If it is none, give that column a heading."
        )
    require_distinct(
        filter(None, header), path, "Rename one, or if the header is lower, pass --skip-rows"
    )
    units = options.skip_rows != 0 and not questions and _has_units(first[start + 1 :], path)
    below = start + 1 + questions + units
    body = _without_headers(_opened(chain(first[below:], rest), header), header, path)
    if options.skip_footer is None:
        body = without_footer(body, lambda: islice(_filled(again()), below, None), header, path)
    return header, body


def _filled(parts: Parts) -> Parts:
    """Passes over blank rows and directives. In a single column, "" is an empty sample."""
    kept = (part for part in parts if isinstance(part, Grid) or any(part) or len(part) == 1)
    kept = (part for part in kept if isinstance(part, Grid) or part[0] not in DIRECTIVES)
    return dropwhile(lambda part: isinstance(part, list) and not any(part), kept)


def _opened(parts: Parts, header: Row) -> Parts:
    """Passes the parts on, but a block in which some row may be no sample comes row by row."""
    starts = pyarrow.array([header[0].lower().rstrip(":"), *DIRECTIVES, "", *TOTALS])
    for part in parts:
        if isinstance(part, Grid):
            first, last = part.column(0), part.column(part.width - 1)
            odd = compute.is_in(compute.ascii_rtrim(compute.utf8_lower(first), ":"), starts)
            notes = compute.and_(compute.equal(last, ""), compute.match_substring(first, " "))
            if part.width != len(header) or odd.true_count or notes.true_count:
                yield from (row for row in part.rows() if row[0] not in DIRECTIVES)
                continue
        yield part


def require_distinct(names: Iterable[str], source: object, remedy: str = "Rename one") -> None:
    """Refuses a table in which two columns have one name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UnbraidError(f"{source} has two columns named {some_of(repeated)}. {remedy}.")


def told_apart(names: list[str], taken: Collection[str] = ()) -> list[str]:
    """Adds -1, -2 and so on to repeated names, as AnnData's `var_names_make_unique` does."""
    used, given, distinct = {*taken, *names}, set(taken), []
    for name in names:
        new, number = name, 0
        while new in given or (number and new in used):
            number += 1
            new = f"{name}-{number}"
        given.add(new)
        distinct.append(new)
    if renamed := [new for name, new in zip(names, distinct, strict=True) if new != name]:
        warn(f"Features whose name is already taken are told apart as {some_of(renamed)}.")
    return distinct


def _start(rows: list[Row], path: Path, bare_commas: bool) -> int:
    """Finds the header's place, and warns of any rows above it."""

    def is_of_r(place: int) -> bool:
        """R's header is narrower than the rows, as a title is, but numbers follow it at once."""
        header, body = rows[place], list(filter(any, rows[place + 1 :]))
        below_titles = all(sum(map(bool, row)) < len(header) for row in rows[:place])
        may_be = below_titles and len(header) > 1
        short = may_be and exporters.lacks_row_names(header, body, bare_commas)
        return short and any(are_numbers(body[0])) and not _reads_as_names(body[0], body[1:])

    if (start := exporters.marked_header(rows)) is None:
        start = next(filter(is_of_r, range(min(len(rows), _MAX_TITLE_ROWS))), None)
    start = _header_place(rows, path) if start is None else start
    if start:
        warn(
            f"Passed over {start} row(s) above the header of {path.name}, from {shown(rows[0])} "
            f"on. The header is taken to be {shown(rows[start])}; --skip-rows sets its place."
        )
    return start


def _header_place(rows: list[Row], path: Path) -> int:
    """Finds the fullest early row that reads as names, and is as wide as the rows below it."""
    start, most, found = 0, 0, False
    for place, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        filled = sum(map(bool, row))
        may_be = filled > most or (filled == most and not found and place < 5)
        if may_be and _reads_as_names(row, rows[place + 1 :]):
            start, found = place, True
        most = max(most, filled)
    if not found and _is_a_sample(next(row for row in rows if sum(map(bool, row)) == most), rows):
        raise UnbraidError(
            f"{path} has no header. Add a first row that names the columns, or pass --no-header. "
            "If it has one, say how many lines are above it with --skip-rows, which may be 0."
        )
    return start


def _is_a_sample(row: Row, rows: list[Row]) -> bool:
    """Tells whether most cells are numbers, or some are and others recur in their columns."""
    places = [place for place, cell in enumerate(row) if cell]
    numbered = are_numbers([row[place] for place in places])
    recurring = _recurs(row, [other for other in rows if other != row])[places]
    return bool(numbered.any() and 2 * (numbered | recurring).sum() > len(places))


def _reads_as_names(row: Row, below: list[Row]) -> bool:
    places = np.flatnonzero([bool(cell) for cell in row])
    below = [other for other in below if other != row]  # the header of a second page
    if not len(places) or not below:
        return False
    if 2 * sum(len(other) > places[-1] for other in below) < len(below):
        return False
    names = [row[place] for place in places]
    numbered = np.isfinite(values := any_values(names))
    steps = np.diff(values := values[numbered])
    # Numbers can be names if they count, as years do, or rise for long, as wavelengths do.
    counting = len(set(steps)) == 1 and steps[0] and not (values % 1).any()
    if len(values) and not (counting or names == ["0"] or (len(steps) > 10 and (steps > 0).all())):
        return False
    worded = _recurs(row, below)[places[~numbered]]
    return bool(4 * worded.sum() < len(worded) or not len(worded))


def _recurs(row: Row, others: list[Row]) -> np.ndarray:
    """Tells for each cell whether one of the other rows has it at the same place."""
    columns = islice(zip_longest(row, *others), len(row))
    return np.array([column.count(column[0]) > 1 for column in columns])


def _has_units(body: list[Row], path: Path) -> bool:
    """Tells whether the first row holds words above numbers, and nothing else marks a sample."""
    if len(body) < 10 or are_numbers(body[0]).sum() * 2 > len(body[0]):
        return False
    above, like_a_sample = [], False
    for cell, *below in zip_longest(*body, fillvalue=""):
        known = [other for other in below[:49] if not is_gap(other)]
        if known and are_numbers(known).all():
            above.append(cell)
        elif not is_gap(cell):  # a label that recurs, or an id like the others
            like_a_sample |= _pattern(cell) in map(_pattern, below)
    if len(above) < 2 or all(map(is_gap, above)) or are_numbers(above).any():
        return False
    if like_a_sample:
        warn(
            f"The first row of {path.name}, {shown(body[0])}, has words in place of numbers, and "
            "is kept as a sample. If it holds units, delete it; --skip-rows 0 says that it is data."
        )
    else:
        warn(
            f"Passed over a row of units below the header of {path.name}: {shown(body[0])}. If it "
            "is a sample, pass --skip-rows 0, with nothing above the header."
        )
    return not like_a_sample


def _pattern(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _without_headers(body: Parts, header: Row, path: Path) -> Parts:
    """Drops the header where pages or joined files repeat it. In one column it may be a sample."""
    several, repeats = sum(map(bool, header)) > 1, 0
    for part in body:
        if several and part == header:
            repeats += 1
        elif isinstance(part, Grid) or any(part) or len(header) == 1:
            yield part
    if repeats:
        warn(f"Passed over {repeats:,} row(s) of {path.name} that repeat its header.")
