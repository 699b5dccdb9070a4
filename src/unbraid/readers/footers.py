"""Telling a table's last samples from totals and notes below them."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from unbraid.core.errors import warn
from unbraid.readers.numbers import MARKS, last_place, values_of
from unbraid.readers.rows import SEARCHED_ROWS, Row, are_numbers, shown

_MAX_FOOTER_ROWS = 6
_TOTALS = ("total", "totals", "grand total", "sum")
_ROUNDING = 0.005  # of a total, which may be of numbers with more decimals than the file shows


def without_total(
    body: Iterator[Row], again: Callable[[], Iterator[Row]], path: Path
) -> Iterator[Row]:
    """Passes over a last row that alone is called Total or the like, and holds the sums."""
    if (last := next(body, None)) is None:
        return
    usual = False
    for row in body:
        usual = usual or _is_called_total(last)
        yield last
        last = row
    if usual or not _is_called_total(last) or not are_numbers(last).any():
        yield last
    elif _holds_sums(last, again()):
        warn(
            f"Passed over the last row of {path.name}, {shown(last)}, which holds the sums of the "
            "columns. If it is a sample, pass --skip-footer 0."
        )
    else:
        warn(
            f"The last row of {path.name}, {shown(last)}, does not hold the sums of the columns, "
            "and is kept as a sample. If it is none, pass --skip-footer 1."
        )
        yield last


def watched_for_notes(body: Iterator[Row], header: Row, path: Path) -> Iterator[Row]:
    """Rows that may be a footer are kept, since they may as well be samples, and named."""
    tail, doubtful = deque[Row](maxlen=_MAX_FOOTER_ROWS), 0

    def is_doubtful(row: Row) -> bool:
        lone = len(header) > 2 and len(row) - row.count("") == 1
        return _is_called_total(row) or (lone and " " in row[0])

    for row in body:
        doubtful += is_doubtful(row)
        tail.append(row)
        yield row
    found = list(filter(is_doubtful, tail))
    judged = found == list(tail)[-1:] and all(map(_is_called_total, found))  # by its sums
    if found and len(found) == doubtful and not judged:
        warn(
            f"{path.name} may end in a footer, from {shown(found[0])} on. Those rows are kept as "
            "samples. If they are none, give the number of their lines with --skip-footer."
        )


def _is_called_total(row: Row) -> bool:
    return next(filter(None, row), "").rstrip(":").casefold() in _TOTALS


def _holds_sums(last: Row, body: Iterator[Row]) -> bool:
    """Beside a sum there may be means and counts. The columns' decimal marks are not known yet."""
    places = np.flatnonzero(are_numbers(last)).tolist()
    stated, rows = [last[place] for place in places], 0
    sums, counts = np.zeros((2, len(MARKS), len(places)))
    above = (row + [""] * (len(last) - len(row)) for row in body if row != last)
    while cells := [row[place] for row in islice(above, SEARCHED_ROWS) for place in places]:
        values = np.array([values_of(cells, mark).reshape(-1, len(places)) for mark in MARKS])
        sums, counts = sums + np.nansum(values, 1), counts + np.isfinite(values).sum(1)
        rows += values.shape[1]
    totals = np.array([values_of(stated, mark) for mark in MARKS])
    slack = np.array([last_place(stated, mark) for mark in MARKS]) / 2
    is_sum = np.isclose(totals, sums, _ROUNDING, slack)
    is_mean = np.isclose(totals, sums / counts.clip(1), _ROUNDING, slack)
    explained = is_sum | is_mean | (totals == counts) | (totals == rows)
    return bool((is_sum & (sums != 0)).any() and explained.any(0).all())
