"""ComBat (Johnson, Li and Rabinovic, 2007): each site's shift and scale, by empirical Bayes."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from unbraid.groups.shifts import means_by

_TOLERANCE, _MAX_ROUNDS, _TINY = 1e-8, 200, 1e-12


class Moments(NamedTuple):
    """Of each column at one site, without the covariates' effect. Gaps are not counted."""

    site: int
    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, site: int, rows: np.ndarray) -> "Moments":
        """From (N, F) rows."""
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
        """To (N, F) rows and their site numbers. What (N, K) `covariates` explain is no site's."""
        names, site = np.unique(sites, return_inverse=True)
        covariates = np.zeros((len(x), 0)) if covariates is None else covariates.astype(float)
        centred, known = covariates - covariates.mean(0), ~np.isnan(x)
        slopes, alike = np.zeros((centred.shape[1], x.shape[1])), dict[bytes, list[int]]()
        for column in range(x.shape[1] if centred.size else 0):
            alike.setdefault(np.packbits(known[:, column]).tobytes(), []).append(column)
        for columns in alike.values():  # those with the same gaps are solved together
            rows = known[:, columns[0]]
            # A covariate that only names the site shares its effect with it.
            design = np.hstack([np.eye(len(names))[site[rows]], covariates[rows]])
            slopes[:, columns] = np.linalg.lstsq(design, x[rows][:, columns])[0][len(names) :]
        rest = x - centred @ slopes
        each = tuple(Moments.of(int(name), rest[sites == name]) for name in names)
        variance = sum(one.counts * one.variances for one in each) / known.sum(0).clip(1)
        (mean,) = means_by(rest, 0 * site, 1)
        return cls(mean, _spread(variance, mean), slopes, covariates.mean(0), each)

    def with_site(self, site: int, x: np.ndarray, covariates: np.ndarray | None = None) -> Self:
        """With a new site's effects, estimated from these rows of it."""
        return replace(self, sites=(*self.sites, Moments.of(site, x - self._kept(covariates))))

    def transform(
        self,
        x: np.ndarray,
        sites: np.ndarray,
        covariates: np.ndarray | None = None,
        to: int | None = None,
    ) -> np.ndarray:
        """Without `covariates` every row has the mean ones. `to` is a reference site.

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
            result[rows] += (rest[rows] - mean - shift * spread) / scale + mean - rest[rows]
        return result

    def _kept(self, covariates: np.ndarray | None) -> np.ndarray | float:
        return 0.0 if covariates is None else (covariates - self.usual) @ self.slopes


def _spread(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """A column whose spread is mere rounding gets its mean's size, or 1."""
    spread = np.sqrt(variances)
    return np.where(spread > _TINY * np.abs(means), spread, np.where(means, np.abs(means), 1))


def _shrunk(
    counts: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One site's shift and scale. Each column's is drawn towards those of the other columns."""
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
