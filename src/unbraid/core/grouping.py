"""Numbering the groups that rows fall into, and their sums and means."""

import numpy as np
from scipy import sparse


def numbered(*keys: np.ndarray) -> np.ndarray:
    """Gives a number from 0 for each combination of the keys."""
    return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()


def members(groups: np.ndarray, count: int | None = None) -> sparse.csr_array:
    """Gives a (count, N) matrix of ones, which sums the rows of each group."""
    shape = (groups.max() + 1 if count is None else count, len(groups))
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape)


def means_by(x: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Gives the (count, F) means of each group's rows, without gaps, and 0 where there is none."""
    by_group, known = members(groups, count), ~np.isnan(x)
    if known.all():
        return by_group @ x / np.bincount(groups, minlength=count).clip(1)[:, None]
    return by_group @ np.where(known, x, 0) / np.maximum(by_group @ known.astype(float), 1)


def centred_by(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Centres the (N, F) rows on the mean of their group."""
    return x - means_by(x, groups, groups.max() + 1)[groups]


def contingency_table(groups: np.ndarray, y: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Counts the samples in each cell of a (groups, classes) table."""
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, (groups, y), 1)
    return counts


def log_priors(counts: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Gives the (groups, classes) values of log(p(class | group) + floor).

    One sample spread as the classes are overall is added to each group, since a small group lacks
    some classes by chance.
    """
    overall = (counts.sum(0) + 1e-9) / counts.sum()
    shares = (counts + overall) / (counts.sum(1, keepdims=True) + 1)
    return np.log(shares + floor * overall * len(overall)).astype(np.float32)


def turns_of(groups: np.ndarray) -> np.ndarray:
    """Gives each row's place among those of its group."""
    order, turns = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    turns[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return turns
