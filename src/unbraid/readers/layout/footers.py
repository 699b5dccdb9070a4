"""Telling a table's last samples from totals and notes below them."""

from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path

import numpy as np

from unbraid.core.errors import warn
from unbraid.data.cells import Grid
from unbraid.readers.numbers import MARKS, last_place, values_of
from unbraid.readers.rows import SEARCHED_ROWS, Parts, Row, are_numbers, shown

TOTALS = ("total", "totals", "grand total", "sum")
_MAX_FOOTER_ROWS = 6
_ROUNDING = 0.005  # of a total, which may be of numbers with more decimals than the file shows


def without_footer(body: Parts, again: Callable[[], Parts], header: Row, path: Path) -> Parts:
    """Passes over a last row that alone is called Total or the like, and holds the sums.

    Other rows that may be a footer are kept, since they may as well be samples, and named.
    """
    held, count, totals, doubtful = list[Row | Grid](), 0, 0, list[tuple[int, Row]]()
    for part in body:
        yield from held
        held, count = [part], count + (len(part) if isinstance(part, Grid) else 1)
        if isinstance(part, list):
            totals += (is_total := _is_called_total(part))
            lone = len(header) > 2 and len(part) - part.count("") == 1 and " " in part[0]
            doubtful += [(count, part)] * ((is_total or lone) and not doubtful)
    last = held[0] if held and isinstance(held[0], list) else []
    if totals == 1 and _is_called_total(last) and are_numbers(last).any():
        if _holds_sums(last, again()):
            held, count = [], count - 1
            warn(
                f"Passed over the last row of {path.name}, {shown(last)}, which holds the sums of "
                "the columns. If it is a sample, pass --skip-footer 0."
            )
        else:
            warn(
                f"The last row of {path.name}, {shown(last)}, does not hold the sums of the "
                "columns, and is kept as a sample. If it is none, pass --skip-footer 1."
            )
    yield from held
    for place, row in doubtful:
        if place > count - _MAX_FOOTER_ROWS and not (row is last and _is_called_total(row)):
            warn(
                f"{path.name} may end in a footer, from {shown(row)} on. Those rows are kept as "
                "samples. If they are none, give the number of their lines with --skip-footer."
            )


def _is_called_total(row: Row) -> bool:
    return next(filter(None, row), "").rstrip(":").casefold() in TOTALS


def _holds_sums(last: Row, body: Parts) -> bool:
    """Tells whether the row holds sums, and perhaps means and counts, under either decimal mark."""
    places = np.flatnonzero(are_numbers(last)).tolist()
    stated, rows = [last[place] for place in places], 0
    sums, counts = np.zeros((2, len(MARKS), len(places)))
    each = chain.from_iterable(part.rows() if isinstance(part, Grid) else [part] for part in body)
    above = (row + [""] * (len(last) - len(row)) for row in each if row != last)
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
