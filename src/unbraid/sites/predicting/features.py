"""Bringing vectors to the size and the scale that the candidates are made for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from unbraid.core.errors import log
from unbraid.core.seeds import at_most
from unbraid.sites.predicting.candidates import Scorer

# A cap on time: the rows that give the centre, the scale and the axes.
_MEASURED_ROWS = 4000
# Caps on memory: the features that are kept, and the values of all rows that a fit holds.
_MAX_WIDTH, _MAX_VALUES = 1024, 2**26


@dataclass(frozen=True)
class Features:
    """A map that centres some `columns`, scales all alike, and cuts too many to principal axes."""

    columns: np.ndarray
    centre: np.ndarray
    scale: float
    axes: np.ndarray | None

    @classmethod
    def fit(
        cls, x: np.ndarray, columns: np.ndarray | None = None, max_width: int = _MAX_WIDTH
    ) -> Self:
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


def fitted_features(
    vectors: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    columns: np.ndarray | None,
    seed: int,
) -> tuple[Features, np.ndarray, np.ndarray]:
    """Gives a map, and the places and features of as many of these rows as memory allows.

    `vectors` reads some rows. Wide ones are reduced a block at a time, so that more of them fit.
    """
    width = vectors(rows[:1]).shape[1]
    places = at_most(np.arange(len(rows)), _MAX_VALUES // min(width, _MAX_WIDTH), seed)
    if len(places) < len(rows):
        log.info(
            f"The predictor is fitted to {len(places):,} of {len(rows):,} rows, to save memory"
        )
    rows, block = rows[places], min(_MEASURED_ROWS, _MAX_VALUES // width)
    features = Features.fit(first := vectors(at_most(rows, block)), columns, _MAX_WIDTH)
    blocks = np.split(rows, range(block, len(rows), block))
    parts = map(vectors, blocks) if len(blocks) > 1 else [first]
    return features, places, np.concatenate(list(map(features, parts)))
