"""How far apart the classes lie for rows that did not train. The cells' own means overstate it."""

from typing import NamedTuple, Self

import numpy as np

from unbraid.adaptation.cells import Cells
from unbraid.groups.shifts import centred_by, means_by
from unbraid.splits.folds import row_folds

_FOLDS = 4
_LEAST_SLOPE = 0.05


class Separation(NamedTuple):
    """All of it is measured in the directions in which the classes' means differ.

    Attributes:
        slope: the share of the distances between those means that new rows show.
        deviation: of a new row about its cell's mean, in the units of whitened rows.
        widest: the largest variance that one class has at one site, in units of `deviation`.
        logits: (K, K) the classifier's mean logits for each class.
    """

    slope: float
    deviation: float
    widest: float
    logits: np.ndarray

    @classmethod
    def of(
        cls, cells: Cells, along: np.ndarray, y: np.ndarray, sites: np.ndarray, logits: np.ndarray
    ) -> Self:
        """From the places `along` the `cells.axes` of rows that the cells were not fitted to."""
        expected = (cells.classes @ cells.axes)[y]
        cell = np.unique(np.c_[sites, y], axis=0, return_inverse=True)[1].ravel()
        # Differences within a site are the classes' own, where there are any.
        expected = centred_by(expected, sites if cell.max() >= len(set(sites)) else 0 * sites)
        slope = (expected * along).sum() / (np.square(expected).sum() + 1e-12)
        noise, free = centred_by(along, cell), len(y) - cell.max() - 1
        deviation = np.sqrt(np.square(noise).sum() / max(1, free * along.shape[1])) or 1.0
        widest = max(largest_variance(noise[y == k] / deviation) for k in np.unique(y))
        usual = means_by(logits - logits.mean(1, keepdims=True), y, logits.shape[1])
        return cls(max(_LEAST_SLOPE, float(slope)), float(deviation), max(1.0, widest), usual)

    def means(self, cells: Cells) -> np.ndarray:
        """(sites, classes, F) where new rows lie, in units of `deviation`."""
        return (cells.additive + (self.slope - 1) * cells.classes) / self.deviation


def cross_validated(
    cells: Cells, x: np.ndarray, y: np.ndarray, sites: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    """Each row's place along the `cells.axes`, by cells that were fitted without it."""
    along, classes = np.zeros((len(y), cells.axes.shape[1])), cells.classes @ cells.axes
    for fit, test in row_folds(sites * len(classes) + y, subjects, _FOLDS, 0):
        other = Cells.fit(x[fit], y[fit], sites[fit], cells.counts.shape)
        # Its axes are turned so that its classes lie on ours, as in Procrustes analysis.
        axes = other.axes
        left, _, right = np.linalg.svd((other.classes @ axes).T @ classes, full_matrices=False)
        along[test] = (other.whitened(x[test]) - other.additive.mean((0, 1))) @ axes @ left @ right
    return along


def largest_variance(points: np.ndarray) -> float:
    """In any direction."""
    if len(points) < 2 or not points.size:
        return 0.0
    return float(np.linalg.norm(points - points.mean(0), 2) ** 2 / (len(points) - 1))
