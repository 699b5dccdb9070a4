"""A model of the cells' means: the class's effect, plus the site's, plus a little of their own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbraid.core.seeds import stream
from unbraid.groups.shifts import means_by
from unbraid.groups.whitening import Whitener
from unbraid.metrics.classification import recalls

_SHRINKAGE = 0.1  # new sites vary in directions in which the training rows do not
_MIN_VARIANCE = 0.003


class Variances(NamedTuple):
    """Of each kind of effect in each direction, where the noise has 1."""

    classes: float = 1.0
    sites: float = 0.1
    cells: float = 0.02


class CellFit(NamedTuple):
    """(S, K, F) posterior means, and the (S, K, K) covariance of their errors in each direction."""

    means: np.ndarray
    errors: np.ndarray
    variances: Variances

    @property
    def doubt(self) -> np.ndarray:
        """(S, K), the variance of each mean's error."""
        return np.diagonal(self.errors, axis1=1, axis2=2)


def fit_cells(
    counts: np.ndarray, sums: np.ndarray, variances: Variances, rounds: int = 0
) -> CellFit:
    """From (S, K) counts and (S, K, F) sums of whitened rows. Each round refines the variances."""
    counts = counts + 1e-9
    (sites, classes), observed = counts.shape, sums / counts[..., None]
    weights = 1 / (variances.cells + 1 / counts)
    prior = np.r_[np.full(classes, variances.classes), np.full(sites, variances.sites)]
    precision = np.block([[np.diag(weights.sum(0)), weights.T], [weights, np.diag(weights.sum(1))]])
    covariance = np.linalg.inv(precision + np.diag(1 / prior))
    weighted = weights[..., None] * observed
    effects = covariance @ np.vstack([weighted.sum(0), weighted.sum(1)])
    additive = effects[:classes] + effects[classes:, None]
    across = covariance[classes:, :classes]
    errors = covariance[:classes, :classes] + across[:, None] + across[:, :, None]
    errors += np.diag(covariance)[classes:, None, None]
    kept = variances.cells * weights
    own = kept[..., None] * (observed - additive)
    if rounds:  # MacKay's updates
        free = 1 - np.diag(covariance) / prior
        of_cells = (kept * (1 - weights * np.diagonal(errors, axis1=1, axis2=2))).sum()
        parts = effects[:classes], effects[classes:], own
        found = (
            max(_MIN_VARIANCE, np.square(part).sum() / sums.shape[2] / max(count, 1e-9))
            for part, count in zip(
                parts, (free[:classes].sum(), free[classes:].sum(), of_cells), strict=True
            )
        )
        return fit_cells(counts, sums, Variances(*found), rounds - 1)
    errors *= (1 - kept)[:, None] * (1 - kept)[:, :, None]
    errors += variances.cells * (1 - kept)[:, None] * np.eye(classes)
    return CellFit(additive + own, errors, variances)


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
        noise = Whitener.fit(x - additive[groups, y], sum(shape), _SHRINKAGE)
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
