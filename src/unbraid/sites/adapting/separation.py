"""How far apart the classes lie for rows that did not train. The cells' own means overstate it."""

from typing import NamedTuple, Self

import numpy as np

from unbraid.core.grouping import centred_by, means_by, numbered
from unbraid.sites.effects import SiteEffects
from unbraid.splits.folds import row_folds

# The folds of cross-validation, and a floor under `Separation.slope`. "Sensitivity" in
# benchmarks/RESULTS.md tries other values.
_FOLDS = 4
_LEAST_SLOPE = 0.05


class Unseen(NamedTuple):
    """Rows as cells see them that were fitted without them.

    Attributes:
        along: (N, R) their places along the `effects.axes`.
        elsewhere: their `variances_elsewhere`, within their sites.
    """

    along: np.ndarray
    elsewhere: np.ndarray

    @classmethod
    def of(cls, effects: SiteEffects, x: np.ndarray, sites: np.ndarray) -> Self:
        """Places (N, F) rows that the cells were not fitted to."""
        z = effects.whitened(x) - effects.additive.mean((0, 1))
        return cls(z @ effects.axes, variances_elsewhere(effects, centred_by(z, sites)))


class Separation(NamedTuple):
    """The separation of the classes, measured in the directions in which their means differ.

    Attributes:
        slope: the share of the distances between those means that new rows show.
        deviation: of a new row about its cell's mean, in the units of whitened rows.
        widest: the largest variance that one class has at one site, in units of `deviation`.
        elsewhere: as in `Unseen`.
        logits: (K, K) the classifier's mean logits for each class.
    """

    slope: float
    deviation: float
    widest: float
    elsewhere: np.ndarray
    logits: np.ndarray

    @classmethod
    def of(
        cls,
        effects: SiteEffects,
        unseen: Unseen,
        y: np.ndarray,
        sites: np.ndarray,
        logits: np.ndarray,
    ) -> Self:
        """Measures it on unseen rows, with their classes, sites and the classifier's logits."""
        (along, elsewhere), expected = unseen, (effects.classes @ effects.axes)[y]
        cell = numbered(sites, y)
        # Differences within a site are the classes' own, where there are any.
        expected = centred_by(expected, sites if cell.max() >= len(set(sites)) else 0 * sites)
        slope = (expected * along).sum() / (np.square(expected).sum() + 1e-12)
        noise, free = centred_by(along, cell), len(y) - cell.max() - 1
        deviation = np.sqrt(np.square(noise).sum() / max(1, free * along.shape[1])) or 1.0
        widest = max(largest_variance(noise[y == k] / deviation) for k in np.unique(y))
        slope = max(_LEAST_SLOPE, float(slope))
        return cls(slope, float(deviation), max(1.0, widest), elsewhere, mean_logits(logits, y))

    def noisier(self, effects: SiteEffects, z: np.ndarray) -> float:
        """Gives the variance of one site's whitened rows over the usual one, and at least 1.

        Noise or a gain raises the median column and the mean alike.
        """
        ratios = variances_elsewhere(effects, z) / np.where(
            self.elsewhere > 1e-9, self.elsewhere, np.inf
        )
        return float(max(1, ratios.min()))

    def means(self, effects: SiteEffects) -> np.ndarray:
        """Gives the (sites, classes, F) means of new rows, in units of `deviation`."""
        return (effects.additive + (self.slope - 1) * effects.classes) / self.deviation


def cross_validated(
    effects: SiteEffects, x: np.ndarray, y: np.ndarray, sites: np.ndarray, subjects: np.ndarray
) -> Unseen:
    """Places each training row by cells that were fitted without it."""
    along, classes = np.zeros((len(y), effects.axes.shape[1])), effects.classes @ effects.axes
    elsewhere = np.zeros(2)
    for fit, test in row_folds(sites * len(classes) + y, subjects, _FOLDS, 0):
        other = SiteEffects.fit(x[fit], y[fit], sites[fit], effects.counts.shape)
        # Its axes are turned so that its classes lie on ours, as in Procrustes analysis.
        left, _, right = np.linalg.svd(
            (other.classes @ other.axes).T @ classes, full_matrices=False
        )
        found = Unseen.of(other, x[test], sites[test])
        along[test] = found.along @ left @ right
        elsewhere += found.elsewhere * len(test) / len(y)
    return Unseen(along, elsewhere)


def mean_logits(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Gives each class's mean logits, (K, K), without the shift that a row's logits share."""
    return means_by(logits - logits.mean(1, keepdims=True), y, logits.shape[1])


def variances_elsewhere(effects: SiteEffects, z: np.ndarray) -> np.ndarray:
    """Gives the median and the mean variance of whitened columns, off the classes' axes."""
    each = (z - z @ effects.axes @ effects.axes.T).var(0)
    return np.array([np.median(each), each.mean()])


def largest_variance(points: np.ndarray) -> float:
    """Gives the largest variance that the points have in any direction."""
    if len(points) < 2 or not points.size:
        return 0.0
    return float(np.linalg.norm(points - points.mean(0), 2) ** 2 / (len(points) - 1))
