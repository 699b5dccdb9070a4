"""ComBat (Johnson, Li and Rabinovic, 2007): each site's shift and scale, by empirical Bayes."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from unbraid.core.grouping import means_by

# Numerical: when the iteration stops, and guards against 0. The blocks only cap memory.
_TOLERANCE, _MAX_ROUNDS, _TINY = 1e-8, 200, 1e-12
_BLOCK_VALUES, _RIDGE = 2**22, 1e-8


class Moments(NamedTuple):
    """The moments of each column at one site, without the covariates' effect or the gaps."""

    site: int
    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, site: int, rows: np.ndarray) -> "Moments":
        """Computes the moments of a site's (N, F) rows."""
        (means,) = means_by(rows, one := np.zeros(len(rows), int), 1)
        return cls(site, (~np.isnan(rows)).sum(0), means, means_by((rows - means) ** 2, one, 1)[0])


@dataclass(frozen=True)
class ComBat:
    """Each column's overall `mean` and `spread`, and (K, F) `slopes` about the `usual` design."""

    mean: np.ndarray
    spread: np.ndarray
    slopes: np.ndarray
    usual: np.ndarray
    sites: tuple[Moments, ...]

    @classmethod
    def fit(cls, x: np.ndarray, sites: np.ndarray, covariates: np.ndarray | None = None) -> Self:
        """Fits ComBat to (N, F) rows and site numbers. What (N, K) `covariates` explain is kept.

        A covariate that is NaN counts as its mean.
        """
        names, site = np.unique(sites, return_inverse=True)
        covariates = np.zeros((len(x), 0)) if covariates is None else covariates.astype(float)
        (usual,) = means_by(covariates, 0 * site, 1)
        covariates = np.where(np.isnan(covariates), usual, covariates)
        design = sparse.csr_array(np.hstack([np.eye(len(names))[site], covariates]))
        blocks = np.array_split(x, 1 + x.size // _BLOCK_VALUES, 1)
        slopes = np.hstack([_regressed(block, design)[len(names) :] for block in blocks])
        each = tuple(
            Moments.of(int(name), x[at := sites == name] - (covariates[at] - usual) @ slopes)
            for name in names
        )
        total = np.maximum(sum(one.counts for one in each), 1)
        mean, variance = (sum(one.counts * one[part] for one in each) / total for part in (2, 3))
        return cls(mean, _spread(variance, mean), slopes, usual, each)

    def with_site(self, site: int, x: np.ndarray, covariates: np.ndarray | None = None) -> Self:
        """Gives a copy with a site's effects as these rows of it give them."""
        sites = {one.site: one for one in self.sites}
        sites[site] = Moments.of(site, x - self._kept(covariates))
        return replace(self, sites=tuple(sites.values()))

    def transform(
        self,
        x: np.ndarray,
        sites: np.ndarray,
        covariates: np.ndarray | None = None,
        to: int | None = None,
    ) -> np.ndarray:
        """Takes the sites' effects out of the rows. `to` is a reference site.

        Without `covariates` every row has the mean ones.

        A site that is not known is estimated from its rows here.
        """
        known, kept = {one.site: one for one in self.sites}, self._kept(covariates)
        mean, spread, rest = self.mean, self.spread, x - kept
        if to is not None:
            measured = known[to].counts > 1
            mean = np.where(measured, known[to].means, mean)
            spread = np.where(measured, _spread(known[to].variances, mean), spread)
        result = x.astype(float)
        for site in set(sites.tolist()) - {to}:
            rows = sites == site
            _, counts, means, variances = known.get(site) or Moments.of(site, rest[rows])
            shift, scale = _shrunk(counts, (means - mean) / spread, variances / spread**2)
            result[rows] += (rest[rows] - mean) * (1 / scale - 1) - shift * spread / scale
        return result

    def _kept(self, covariates: np.ndarray | None) -> np.ndarray | float:
        if covariates is None:
            return 0.0
        # Where it was fitted without the last of them, they have no slopes.
        return np.nan_to_num(covariates[:, : len(self.usual)] - self.usual) @ self.slopes


def _regressed(x: np.ndarray, design: sparse.csr_array) -> np.ndarray:
    """Solves least squares. A covariate that only names the site shares its effect with it."""
    known, alike = ~np.isnan(x), dict[bytes, list[int]]()
    for column, marks in enumerate(np.packbits(known, 0).T):
        alike.setdefault(marks.tobytes(), []).append(column)
    found = design.T @ np.where(known, x, 0)
    for columns in alike.values():  # those with the same gaps are solved together
        own = design[known[:, columns[0]]]
        gram = (own.T @ own).toarray() + _RIDGE * np.eye(len(found))
        found[:, columns] = np.linalg.solve(gram, found[:, columns])
    return found


def _spread(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Gives each column's spread. Where that is mere rounding, it is the mean's size, or 1."""
    spread = np.sqrt(variances)
    return np.where(spread > _TINY * np.abs(means), spread, np.where(means, np.abs(means), 1))


def _shrunk(
    counts: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives one site's shift and scale, each column's drawn towards those of the others."""
    used, shifts, scales = counts > 1, np.where(counts > 1, means, 0), np.ones_like(means)
    if used.sum() < 2:
        return shifts, scales
    count, means, squares = counts[used], means[used], (counts * variances)[used]
    variances = np.where(squares < _TINY, 1, squares / (count - 1))
    centre, width = means.mean(), means.var(ddof=1)  # of the normal prior on shifts
    usual, doubt = variances.mean(), variances.var(ddof=1) + _TINY
    shape, rate = 2 + usual**2 / doubt, usual + usual**3 / doubt  # of the inverse gamma prior
    for _ in range(_MAX_ROUNDS):
        before = variances
        shift = (width * count * means + variances * centre) / (width * count + variances)
        variances = (rate + (squares + count * (means - shift) ** 2) / 2) / (count / 2 + shape - 1)
        if np.abs(variances / before - 1).max() < _TOLERANCE:
            break
    shifts[used], scales[used] = shift, np.sqrt(variances)
    return shifts, scales
