"""Telling a table's header and body from what people put around them: titles, units, totals."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of
from unbraid.data.numbers import NumberReader, is_gap

Row = list[str]
_MOST_TITLE_ROWS = 30
_TOTALS = ("total", "totals", "grand total", "sum")
_NUMBERS = NumberReader(";")


def header_place(rows: list[Row], path: Path) -> int:
    """The fullest of the first rows that reads as names, and is as wide as the rows below it."""
    start, most, found = 0, 0, False
    for place, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        filled = sum(map(bool, row))
        may_be = filled > most or (filled == most and not found and place < 5)
        if may_be and _reads_as_names(row, rows[place + 1 :]):
            start, found = place, True
        most = max(most, filled)
    names = [name for name in rows[start] if name]
    if not found and 2 * len(_numbers_in(names)) > len(names):
        raise UnbraidError(f"{path} has no header. Add a first row that names the columns.")
    if start:
        log.info(f"Passed over {start} rows above the header of {path.name}")
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise UnbraidError(f"{path} has two columns named {some_of(repeated)}. Rename one.")
    return start


def _numbers_in(cells: Row) -> np.ndarray:
    values = _NUMBERS.read("", cells)
    return values[np.isfinite(values)]


def _reads_as_names(row: Row, below: list[Row]) -> bool:
    places = [place for place, cell in enumerate(row) if cell]
    below = [other for other in below if other != row]  # the header of a second page
    if not places or not below or 2 * sum(len(other) > places[-1] for other in below) < len(below):
        return False
    names = [row[place] for place in places]
    steps = np.diff(values := _numbers_in(names))
    # Numbers can be names if they count, as years do, or rise for long, as wavelengths do.
    counting = len(set(steps)) == 1 and steps[0] and not (values % 1).any()
    if len(values) and not (counting or names == ["0"] or (len(steps) > 10 and (steps > 0).all())):
        return False
    worded = [place for place in places if not len(_numbers_in([row[place]]))]
    recurring = sum(
        any(other[place : place + 1] == [row[place]] for other in below) for place in worded
    )
    return 4 * recurring < len(worded) or not worded


def without_units(body: list[Row]) -> list[Row]:
    """Passes over a first row that holds words, and no number, where the next rows hold numbers."""
    if len(body) < 10:
        return body
    columns = [
        [row[place] for row in body[1:50] if row[place:] and not is_gap(row[place])]
        for place in range(len(body[0]))
    ]
    above = [
        cell
        for cell, below in zip(body[0], columns, strict=True)
        if len(_numbers_in(below)) == len(below) > 0
    ]
    if len(above) < 2 or all(map(is_gap, above)) or len(_numbers_in(above)):
        return body
    log.info(f"Passed over a row of units below the header: {some_of(filter(None, body[0]), 3)}")
    return body[1:]


def without_total(body: Iterator[Row]) -> Iterator[Row]:
    """Passes over a last row that starts with a word such as Total, which no other row does."""
    last, usual = next(body, None), False
    for row in body:
        assert last is not None
        usual = usual or _is_total(last)
        yield last
        last = row
    if last is not None and not usual and _is_total(last) and _numbers_in(last).size:
        log.info("Passed over the last row, a total")
    elif last is not None:
        yield last


def _is_total(row: Row) -> bool:
    return next(filter(None, row), "").rstrip(":").casefold() in _TOTALS
