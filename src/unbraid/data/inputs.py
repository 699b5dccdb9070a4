"""Samples in the form that a network takes, and in the form that a person looks at."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid.core.batch import moved

Row = dict[str, float | str]
# A picture (C, H, W) from 0 to 1, a text, or a row of a table.
Rendered = Tensor | str | Row


@dataclass(frozen=True)
class Inputs:
    """`take` turns row numbers into a float32 batch. Nothing is converted until it is asked for."""

    take: Callable[[np.ndarray], Tensor]
    show: Callable[[np.ndarray], Sequence[Rendered]]
    chunk: int = 256

    def chunks(self, rows: np.ndarray) -> Iterator[Tensor]:
        """These rows in order, a batch at a time."""
        for start in range(0, len(rows), self.chunk):
            yield self.take(rows[start : start + self.chunk])

    def resident(self, rows: np.ndarray, device: torch.device, max_bytes: int) -> "Inputs":
        """These rows converted once and kept on the device, if they fit and have one shape."""
        first = self.take(rows[:1])
        if first.ndim == 3 or len(rows) * first.nbytes > max_bytes:  # texts differ in length
            return self
        kept = first.new_empty((len(rows), *first.shape[1:]), device=device)
        for part, x in zip(kept.split(self.chunk), self.chunks(rows), strict=True):
            part.copy_(x)
        place = np.full(rows.max() + 1, -1)
        place[rows] = np.arange(len(rows))

        def take(wanted: np.ndarray) -> Tensor:
            return kept.index_select(0, moved(torch.from_numpy(place[wanted]), device))

        return replace(self, take=take)
