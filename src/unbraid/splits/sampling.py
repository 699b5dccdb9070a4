"""Batches of single samples, as a pure function of the seed and the step."""

from functools import lru_cache

import numpy as np

from unbraid.core.grouping import turns_of
from unbraid.core.seeds import stream

_MAX_REPEATS = 8


def batch_positions(count: int, batch_size: int, seed: int, step: int) -> np.ndarray:
    """Walks through `count` samples in a new order each epoch.

    Every batch is full: an epoch's remainder is passed over, so batch norm never sees one sample.
    """
    size = min(batch_size, count)
    epoch, place = divmod(step, count // size)
    return _order(count, seed, epoch)[place * size : (place + 1) * size]


def evened(y: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Repeats rare classes' positions, so that batches hold them about as often as the commonest.

    It also gives each class's repeats, which are capped so that a few samples cannot fill a batch.
    """
    counts = np.bincount(y, minlength=classes)
    repeats = (counts.max() // counts.clip(1)).clip(1, _MAX_REPEATS)
    return np.arange(len(y)).repeat(repeats[y]), repeats


def evenly(y: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Gives up to `count` positions, in their order, for which the classes take turns."""
    order, turns = stream(seed, "evenly").permutation(len(y)), np.empty(len(y), int)
    turns[order] = turns_of(y[order])
    return np.sort(np.argsort(turns, kind="stable")[:count])


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return stream(seed, "epoch", epoch).permutation(count)
