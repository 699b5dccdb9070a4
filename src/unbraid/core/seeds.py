"""Independent random streams, each a pure function of the seed, a purpose and a step."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, step: int = 0) -> np.random.Generator:
    """Gives a generator that no other purpose or step shares."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), step])


def at_most(rows: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Gives the rows, or a seeded choice of `count` of them, in their order."""
    if len(rows) <= count:
        return rows
    return rows[np.sort(stream(seed, "subsample").choice(len(rows), count, replace=False))]
