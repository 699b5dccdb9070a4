"""ComBat (Johnson, Li and Rabinovic, 2007): each site's shift and scale, by empirical Bayes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_TOLERANCE, _MAX_ROUNDS, _TINY = 1e-8, 200, 1e-12


@dataclass(frozen=True)
class ComBat:
    """Each feature's overall `mean` and `spread`, and in those units the sites' effects."""

    mean: np.ndarray
    spread: np.ndarray
    effects: dict[int, tuple[np.ndarray, np.ndarray]]

    @classmethod
    def fit(cls, x: np.ndarray, sites: np.ndarray, covariates: np.ndarray | None = None) -> Self:
        """To (N, F) rows and their site numbers. What (N, K) `covariates` explain is no site's."""
        names, site = np.unique(sites, return_inverse=True)
        covariates = np.zeros((len(x), 0)) if covariates is None else covariates
        design = np.hstack([np.eye(len(names))[site], covariates])
        slopes = np.linalg.lstsq(design, x, rcond=None)[0]
        mean, kept = slopes[site].mean(0), covariates @ slopes[len(names) :]
        spread = np.sqrt(np.square(x - design @ slopes).mean(0))
        spread[spread < 1e-9] = 1
        standard = (x - mean - kept) / spread
        effects = {int(name): _shrunk(standard[sites == name]) for name in names}
        return cls(mean + kept.mean(0), spread, effects)

    def transform(self, x: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """It needs no covariates. A new site's effects are estimated from its rows here."""
        standard = (x - self.mean) / self.spread
        for site in np.unique(sites).tolist():
            rows = standard[sites == site]
            shift, scale = self.effects.get(site) or _shrunk(rows)
            standard[sites == site] = (rows - shift) / scale
        return standard * self.spread + self.mean


def _shrunk(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One site's shift and scale. Each feature's is drawn towards those of the other features."""
    count, means = len(rows), rows.mean(0)
    if count < 2 or rows.shape[1] < 2:
        return means * (count > 1), np.ones_like(means)
    variances = rows.var(0, ddof=1)
    variances[variances < _TINY] = 1
    centre, width = means.mean(), means.var(ddof=1)  # of the normal prior on shifts
    usual, doubt = variances.mean(), variances.var(ddof=1) + _TINY
    shape, rate = 2 + usual**2 / doubt, usual + usual**3 / doubt  # of the inverse gamma prior
    shift, squares = means, rows.var(0) * count
    for _ in range(_MAX_ROUNDS):
        before = variances
        shift = (width * count * means + variances * centre) / (width * count + variances)
        variances = (rate + (squares + count * (means - shift) ** 2) / 2) / (count / 2 + shape - 1)
        if np.abs(variances / before - 1).max() < _TOLERANCE:
            break
    return shift, np.sqrt(variances)
