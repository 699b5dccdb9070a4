"""Batches of single samples, as a pure function of the seed and the step."""

from functools import lru_cache

import numpy as np

from unbraid.core.seeds import stream


def batch_positions(count: int, batch_size: int, seed: int, step: int) -> np.ndarray:
    """Walks through `count` samples in a new order each epoch.

    Every batch is full: an epoch's remainder is passed over, so batch norm never sees one sample.
    """
    size = min(batch_size, count)
    epoch, place = divmod(step, count // size)
    return _order(count, seed, epoch)[place * size : (place + 1) * size]


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return stream(seed, "epoch", epoch).permutation(count)
