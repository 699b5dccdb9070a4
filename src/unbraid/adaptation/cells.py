"""Where each class lay in each group of the training data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from unbraid.core.seeds import stream
from unbraid.groups.cell_means import CellFit, Variances, fit_cells
from unbraid.groups.shifts import means_by
from unbraid.groups.whitening import Whitener
from unbraid.metrics.classification import recalls

_LEAST = 0.03  # of a column's spread, so that one which the class decides does not decide all
_SHRINKAGE = 0.1  # new sites vary in directions in which the training rows do not


@dataclass(frozen=True)
class Cells:
    """All that adapting needs to know of the training rows.

    Attributes:
        centre, noise: turn vectors into whitened rows.
        counts: (groups, classes).
        means: (groups, classes, F), whitened.
        accuracy: the balanced accuracy of the nearest mean, on rows that it was not fitted to.
    """

    centre: np.ndarray
    noise: Whitener
    counts: np.ndarray
    means: np.ndarray
    accuracy: float = 0.0

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, groups: np.ndarray, shape: tuple[int, int]) -> Self:
        """To (N, F) vectors. The noise is what the class and the group, added up, leave over."""
        if len(y) < 3:
            return cls._of(x, y, groups, shape)
        order = np.lexsort((stream(0, "cells").random(len(y)), y))
        fit, test = np.delete(order, np.s_[::3]), order[::3]
        trial = cls._of(x[fit], y[fit], groups[fit], shape)
        z, guesses = trial.whitened(x[test]), np.zeros(len(test), int)
        for group, means in enumerate(trial.fitted.means):
            guesses[groups[test] == group] = distances(z[groups[test] == group], means).argmin(1)
        accuracy = float(recalls(guesses, y[test]).mean())
        return replace(cls._of(x, y, groups, shape), accuracy=accuracy)

    @classmethod
    def _of(cls, x: np.ndarray, y: np.ndarray, groups: np.ndarray, shape: tuple[int, int]) -> Self:
        x, cells = x - (centre := x.mean(0, np.float64)), groups * shape[1] + y
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        means = means_by(x, cells, counts.size).reshape(*shape, -1)
        additive = fit_cells(counts, counts[..., None] * means, Variances(1e6, 1.0, 0.0)).means
        noise = Whitener.fit(x - additive[groups, y], sum(shape), _SHRINKAGE, _LEAST * x.std(0))
        return cls(centre, noise, counts, noise(means))

    def whitened(self, x: np.ndarray) -> np.ndarray:
        """(N, F) vectors, in the units of `means`."""
        return self.noise(x - self.centre)

    @cached_property
    def fitted(self) -> CellFit:
        """With a mean for the empty cells too."""
        return fit_cells(self.counts, self.counts[..., None] * self.means, Variances(), 6)


def distances(z: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(N, M) squared, from each row to each mean."""
    return np.square(z).sum(1)[:, None] - 2 * z @ means.T + np.square(means).sum(1)
