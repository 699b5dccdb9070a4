"""Bringing vectors to the size and the scale that the candidates are made for."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from unbraid.core.seeds import at_most
from unbraid.sites.predicting.candidates import Scorer

# A cap on time: the rows that give the centre, the scale and the axes.
_MEASURED_ROWS = 4000


@dataclass(frozen=True)
class Features:
    """A map that centres some `columns`, scales all alike, and cuts too many to principal axes."""

    columns: np.ndarray
    centre: np.ndarray
    scale: float
    axes: np.ndarray | None

    @classmethod
    def fit(cls, x: np.ndarray, columns: np.ndarray | None = None, max_width: int = 1024) -> Self:
        """Fits the centre, scale and axes to (N, F) training rows. No label is used."""
        columns = np.arange(x.shape[1]) if columns is None else columns
        x = x[at_most(np.arange(len(x)), _MEASURED_ROWS)][:, columns]
        centre, scale, axes = x.mean(0), float(x.var(0).mean() ** 0.5) or 1.0, None
        if x.shape[1] > max_width:
            axes = randomized_svd(x - centre, min(len(x), max_width), n_iter=2, random_state=0)[2].T
        return cls(columns, centre, scale, axes)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = (x[:, self.columns] - self.centre) / np.float32(self.scale)
        return x if self.axes is None else x @ self.axes

    def absorbed(self, scorer: Scorer, width: int) -> Scorer:
        """Turns a scorer of these features into one of the `width` columns that they come from."""

        def layer(weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weight = (weight if self.axes is None else self.axes @ weight) / self.scale
            whole = np.zeros((width, len(bias)))
            whole[self.columns] = weight
            return whole, bias - self.centre @ weight

        return Scorer(*layer(*scorer[:2]), *layer(*scorer[2:4]), scorer.from_hidden)
