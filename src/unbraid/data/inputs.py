"""Samples in the form that a network takes, and in the form that a person looks at."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from unbraid.core.sequences import as_vectors

if TYPE_CHECKING:
    from torch import Tensor

Row = dict[str, float | str]
# A picture (C, H, W) from 0 to 1, a text, or a row of a table.
Rendered: TypeAlias = "Tensor | str | Row"


@dataclass(frozen=True)
class Inputs:
    """A source of batches. `take` turns row numbers into float32, and converts nothing sooner."""

    take: Callable[[np.ndarray], np.ndarray]
    show: Callable[[np.ndarray], Sequence[Rendered]]
    chunk: int = 256

    def chunks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yields these rows in order, a batch at a time."""
        for start in range(0, len(rows), self.chunk):
            yield self.take(rows[start : start + self.chunk])

    def vectors(
        self, rows: np.ndarray, convert: Callable[[np.ndarray], np.ndarray] = as_vectors
    ) -> np.ndarray:
        """Gives these rows as (N, F) float32. A picture's pixels are laid end to end."""
        return np.concatenate([convert(x).reshape(len(x), -1) for x in self.chunks(rows)])
