"""Samples in the form that a network takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

_CHUNK = 256


@dataclass(frozen=True)
class Inputs:
    """`take` turns row numbers into a float32 batch. Nothing is converted until it is asked for."""

    take: Callable[[np.ndarray], Tensor]

    def chunks(self, rows: np.ndarray) -> Iterator[Tensor]:
        for start in range(0, len(rows), _CHUNK):
            yield self.take(rows[start : start + _CHUNK])
