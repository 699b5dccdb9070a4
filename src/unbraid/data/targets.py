"""A number to predict. Its ranges stand in for classes wherever classes are needed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, some_of
from unbraid.data.dataset import MISSING, Categories, Dataset

_MAX_RANGES, _ROWS_A_RANGE = 6, 30


def cuts_of(targets: np.ndarray) -> tuple[float, ...]:
    """Gives the upper ends of all but the last of some ranges with about as many rows each."""
    known = targets[~np.isnan(targets)]
    if np.isinf(known).any():
        raise UnbraidError("A target is infinite. Replace it, or leave it empty.")
    if len(distinct := np.unique(known)) < 2:
        raise UnbraidError(
            f"The target takes {len(distinct)} value(s), so there is nothing to predict. Give "
            "numbers that vary, from more than 1 sample."
        )
    count = np.clip(len(known) // _ROWS_A_RANGE, 2, _MAX_RANGES)
    cuts = np.quantile(known, np.arange(1, count) / count, method="lower").clip(max=distinct[-2])
    return tuple(np.unique(cuts).tolist())


def ranges(targets: np.ndarray, cuts: Sequence[float]) -> Categories:
    """Puts each target in its range, which has a name such as "21 to 25"."""
    spellings = ([f"{cut:.{digits}g}" for cut in cuts] for digits in range(4, 18))
    ends = next(ends for ends in spellings if len(set(ends)) == len(cuts))
    names = (f"up to {ends[0]}", *(f"{a} to {b}" for a, b in pairwise(ends)), f"over {ends[-1]}")
    return Categories(np.where(np.isnan(targets), MISSING, np.searchsorted(cuts, targets)), names)


def with_targets(dataset: Dataset, targets: np.ndarray, rows: np.ndarray | None = None) -> Dataset:
    """Gives the data set these targets, and as its labels their ranges among the `rows`."""
    cuts = cuts_of(targets if rows is None else targets[rows])
    return replace(dataset, targets=targets, labels=ranges(targets, cuts))


def as_numbers(labels: Categories, called: str) -> np.ndarray:
    """Turns labels that are all numbers into those numbers, with NaN where one is missing."""
    try:
        return np.array([*map(float, labels.names), np.nan])[labels.numbers]
    except ValueError as error:
        raise UnbraidError(
            f"{called} must hold numbers, and holds {some_of(labels.names[::-1], 3)}. For classes, "
            f"use {either('--label', 'Disentangler')}."
        ) from error


def looks_continuous(labels: Categories) -> bool:
    """Tells whether the classes are many numbers, and no mere numbering from 0 or 1."""
    with suppress(ValueError):
        values = np.array([float(name) for name in labels.present])
        if (values % 1).any():
            return len(values) > 10
        return len(values) > 20 and not (values.min() in (0, 1) and np.ptp(values) < len(values))
    return False
