"""Where each class lay in each group of the training data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from unbraid.core.grouping import centred_by, means_by
from unbraid.sites.effects import CellFit, Variances, fit_cells
from unbraid.sites.placement import axes_of
from unbraid.sites.whitening import Whitener, few_axes

_LEAST = 0.03  # of a column's spread, so that one which the class decides does not decide all
_SHRINKAGE = 0.3  # new sites vary in directions in which the training rows do not


@dataclass(frozen=True)
class Cells:
    """All that adapting needs to know of the training rows.

    Attributes:
        centre, noise: turn vectors into whitened rows.
        counts: (groups, classes).
        means: (groups, classes, F), whitened.
    """

    centre: np.ndarray
    noise: Whitener
    counts: np.ndarray
    means: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, y: np.ndarray, groups: np.ndarray, shape: tuple[int, ...]) -> Self:
        """To (N, F) vectors. The noise is what the class and the group, added up, leave over."""
        x, cells = x - (centre := x.mean(0, np.float64)), groups * shape[1] + y
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        means = means_by(x, cells, counts.size).reshape(*shape, -1)
        additive = fit_cells(counts, counts[..., None] * means, Variances(1e6, 1.0, 0.0)).means
        # A column that only names the site has no noise to measure its shifts by.
        least = np.where(centred_by(x, groups).std(0) < _LEAST * x.std(0), 1, _LEAST) * x.std(0)
        noise = Whitener.fit(x - additive[groups, y], sum(shape), _SHRINKAGE, least, few_axes(x))
        return cls(centre, noise, counts, noise(means))

    def whitened(self, x: np.ndarray) -> np.ndarray:
        """(N, F) vectors, in the units of `means`."""
        return self.noise(x - self.centre)

    @cached_property
    def fitted(self) -> CellFit:
        """With a mean for the empty cells too."""
        return fit_cells(self.counts, self.counts[..., None] * self.means, Variances(), 6)

    @cached_property
    def additive(self) -> np.ndarray:
        """(groups, classes, F) means, with the classes' effects hardly shrunk."""
        return fit_cells(self.counts, self.counts[..., None] * self.means, Variances()).means

    @cached_property
    def classes(self) -> np.ndarray:
        """(classes, F) their effects, which add up to 0."""
        return self.additive.mean(0) - self.additive.mean((0, 1))

    @cached_property
    def axes(self) -> np.ndarray:
        """(F, R) the directions in which the classes differ."""
        return axes_of(self.classes)


def distances(z: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(N, M) squared, from each row to each mean."""
    return np.square(z).sum(1)[:, None] - 2 * z @ means.T + np.square(means).sum(1)
