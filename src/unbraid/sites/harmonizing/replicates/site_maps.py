"""A linear map from each site to the others, by ridge regression on the subjects that they share.

For spectra this is known as direct standardisation. The regression is on each subject's mean over
its sites. On the site's own rows it would also shrink what is noisy, and real effects with that.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.replicates.pairs import Replicates

# Left-out replicates choose among these, which are shares of the rows' mean square.
PENALTIES = tuple(np.geomspace(1e-4, 1e2, 13).tolist())
_MIN_SUBJECTS = 6  # of a site. Chosen by judgement
_LEAST_RATIO = 1e-3  # of two errors, since replicates may agree exactly
_MAX_RANK, _WHITENED = 32, 64  # caps on the saved size, and on time


class Regression(NamedTuple):
    """A ridge regression for any penalty, from (n, F) rows with these singular values and axes."""

    centre: np.ndarray
    axes: np.ndarray
    squares: np.ndarray
    products: np.ndarray
    size: float

    @classmethod
    def fit(cls, z: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Self:
        """Regresses the targets on the rows, both about their weighted means."""
        centre, roots = np.average(z, 0, weights), np.sqrt(weights)[:, None]
        scores, axes = components((z - centre) * roots, min(z.shape))
        squares = np.square(scores).sum(0)
        return cls(centre, axes, squares, scores.T @ (targets * roots), squares.sum() / roots.size)

    def slopes(self, penalty: float) -> np.ndarray:
        """Gives the (R, F) slopes on the axes."""
        return self.products / (self.squares + penalty * self.size)[:, None]

    def factorised(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Gives the map as an (F, K) and a (K, F) matrix, with what it changes most."""
        slopes = self.slopes(penalty)
        moved = components(slopes * np.sqrt(self.squares)[:, None], _MAX_RANK)[1]
        return self.axes @ (slopes @ moved), moved.T


def mapped_sites(rows: Replicates) -> Iterator[tuple[int, Replicates]]:
    """Yields each site that shares enough subjects, with their rows."""
    paired = rows.paired
    for site in np.unique(paired.sites).tolist():
        own = paired.at(paired.sites == site)
        if len(np.unique(own.subjects)) >= _MIN_SUBJECTS and np.ptp(own.z, 0).any():
            yield site, own


def _whitening(z: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Gives a function that brings the leading directions of these rows down to the others."""
    scores, axes = components(z, _WHITENED)
    variances, total = np.square(scores).sum(0), np.square(z).sum()
    rest = max((total - variances.sum()) / max(1, z.shape[1] - len(variances)), 1e-6 * total)
    gains = np.sqrt(rest / (variances + rest)) - 1
    return lambda rows: rows + rows @ axes * gains @ axes.T


def map_gains(train: Replicates, test: Replicates) -> np.ndarray:
    """Gives the log of how much each paired row's squared error falls, as (rows, `PENALTIES`).

    Errors are whitened, since a calibration may rest on a faint direction. The log keeps a few
    spoilt rows from choosing a map that parts all other replicates.
    """
    test, whitened = test.paired, _whitening(train.z)
    gains = np.zeros((len(test.z), len(PENALTIES)))
    for site, own in mapped_sites(train):
        new = test.at(at := test.sites == site)
        fit = Regression.fit(own.means, whitened(own.apart), own.weights)
        scores = (new.z - fit.centre) @ fit.axes
        seen = whitened(new.apart) / new.complete[:, None]
        before = (np.square(seen).sum(1) * new.complete).clip(1e-300)
        for place, penalty in enumerate(PENALTIES):
            read = scores @ fit.slopes(penalty)
            saved = (read * (2 * seen - read)).sum(1) / before
            gains[at, place] = -np.log((1 - saved).clip(_LEAST_RATIO, 1 / _LEAST_RATIO))
    return gains
