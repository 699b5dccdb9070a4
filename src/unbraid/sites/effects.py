"""A model of the cells' means: the class's effect, plus the site's, plus a little of their own."""

from typing import NamedTuple

import numpy as np

_MIN_VARIANCE = 0.003


class Variances(NamedTuple):
    """Of each kind of effect in each direction, where the noise has 1."""

    classes: float = 1.0
    sites: float = 0.1
    cells: float = 0.02


class CellFit(NamedTuple):
    """(S, K, F) posterior means, and the (S, K, K) covariance of their errors in each direction.

    `classes` (K, F) and `sites` (S, F) are the effects that add up in the means.
    """

    means: np.ndarray
    errors: np.ndarray
    variances: Variances
    classes: np.ndarray
    sites: np.ndarray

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
    return CellFit(additive + own, errors, variances, effects[:classes], effects[classes:])
