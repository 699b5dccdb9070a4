"""The effects of class and site: a row is their sum, plus its cell's own effect, plus noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unbraid.core.grouping import centred_by, contingency_table, means_by
from unbraid.sites.placement import axes_of
from unbraid.sites.whitening import Whitener, few_axes

# The floor under each fitted variance, where the noise has 1. "Sensitivity" in
# benchmarks/RESULTS.md tries other values.
_MIN_VARIANCE = 0.003


class Variances(NamedTuple):
    """The variance of each kind of effect in each direction, where the noise has 1."""

    classes: float = 1.0
    sites: float = 0.1
    cells: float = 0.02


class CellFit(NamedTuple):
    """The (S, K, F) posterior means, and their errors' (S, K, K) covariance in each direction.

    `classes` (K, F) and `sites` (S, F) are the effects that add up in the means.
    """

    means: np.ndarray
    errors: np.ndarray
    variances: Variances
    classes: np.ndarray
    sites: np.ndarray

    @property
    def error_variances(self) -> np.ndarray:
        """Gives the (S, K) variance of each mean's error."""
        return np.diagonal(self.errors, axis1=1, axis2=2)


def fit_cells(
    counts: np.ndarray, sums: np.ndarray, variances: Variances, rounds: int = 0
) -> CellFit:
    """Fits the cells' means to (S, K) counts and (S, K, F) sums of whitened rows.

    Each round refines the variances.
    """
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
        frees = free[:classes].sum(), free[classes:].sum(), of_cells
        found = (
            max(_MIN_VARIANCE, np.square(part).sum() / sums.shape[2] / max(count, 1e-9))
            for part, count in zip(parts, frees, strict=True)
        )
        return fit_cells(counts, sums, Variances(*found), rounds - 1)
    errors *= (1 - kept)[:, None] * (1 - kept)[:, :, None]
    errors += variances.cells * (1 - kept)[:, None] * np.eye(classes)
    return CellFit(additive + own, errors, variances, effects[:classes], effects[classes:])


# The noise's least spread, and the least shrinkage of its correlations. Both were chosen by
# judgement. The second rose from 0.1 when adapting was reworked to hold on other data.
_LEAST = 0.03  # of a column's spread, so that one which the class decides does not decide all
_SHRINKAGE = 0.3  # new sites vary in directions in which the training rows do not


@dataclass(frozen=True)
class SiteEffects:
    """The place of each class at each site. The classifier, the audit and adapting start here.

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
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray,
        shape: tuple[int, ...],
        isotropic: bool = False,
    ) -> Self:
        """Fits them to (N, F) vectors. The noise is what class and site, added up, leave over.

        If it is to be `isotropic`, it is what the cells leave over, and has one size everywhere.
        """
        x, cells = x - (centre := x.mean(0, np.float64)), groups * shape[1] + y
        counts = contingency_table(groups, y, (shape[0], shape[1]))
        means = means_by(x, cells, counts.size).reshape(*shape, -1)
        if isotropic:
            spread = np.full(len(centre), (x - means[groups, y]).std() or 1.0)
            noise = Whitener(spread, np.zeros((len(centre), 0)), np.ones(1))
            return cls(centre, noise, counts, means / spread)
        additive = fit_cells(counts, counts[..., None] * means, Variances(1e6, 1.0, 0.0)).means
        # A column that only names the site has no noise to measure its shifts by.
        least = np.where(centred_by(x, groups).std(0) < _LEAST * x.std(0), 1, _LEAST) * x.std(0)
        noise = Whitener.fit(x - additive[groups, y], sum(shape), _SHRINKAGE, least, few_axes(x))
        return cls(centre, noise, counts, noise(means))

    def whitened(self, x: np.ndarray) -> np.ndarray:
        """Turns (N, F) vectors into the units of `means`."""
        return self.noise(x - self.centre)

    @cached_property
    def fitted(self) -> CellFit:
        """Gives the fit of the cells, with a mean for the empty ones too."""
        return fit_cells(self.counts, self.counts[..., None] * self.means, Variances(), 6)

    @cached_property
    def additive(self) -> np.ndarray:
        """Gives the (groups, classes, F) means, with the classes' effects hardly shrunk."""
        return fit_cells(self.counts, self.counts[..., None] * self.means, Variances()).means

    @cached_property
    def classes(self) -> np.ndarray:
        """Gives the classes' (classes, F) effects, which add up to 0."""
        return self.additive.mean(0) - self.additive.mean((0, 1))

    @property
    def shifts(self) -> np.ndarray:
        """Gives the sites' (S, F) effects in the vectors' own units. They add up to 0."""
        return self.noise.inverse(self.fitted.sites - self.fitted.sites.mean(0))

    @property
    def class_means(self) -> np.ndarray:
        """Gives the classes' (K, F) means at the average site, in the vectors' own units."""
        if len(self.counts) == 1:
            return self.centre + self.noise.inverse(self.means[0])
        return self.centre + self.noise.inverse(self.fitted.classes + self.fitted.sites.mean(0))

    @property
    def site_squares(self) -> np.ndarray:
        """Gives the (F,) whitened sums of squares between the sites, within each class."""
        shares = self.counts / self.counts.sum(0).clip(1)
        apart = self.means - (shares[..., None] * self.means).sum(0)
        return np.tensordot(self.counts, np.square(apart))

    @cached_property
    def axes(self) -> np.ndarray:
        """Gives the (F, R) directions in which the classes differ."""
        return axes_of(self.classes)


def distances(z: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Gives the (N, M) squared distances from each row to each mean."""
    return np.square(z).sum(1)[:, None] - 2 * z @ means.T + np.square(means).sum(1)
