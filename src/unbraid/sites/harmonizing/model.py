"""The default way to harmonise: a shift and a spread for each site and column, and undoing them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from unbraid.core.grouping import means_by
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.spreads import WILD
from unbraid.sites.whitening import Whitener

# The shares of each site's spread and shift that are taken out, from the full correction to none.
STRENGTHS = ((1, 1.0), (0, 1.0), (0, 0.5), (0, 0.0))
# The fewest equal values that are no measurement. Chosen by judgement.
_MIN_CONSTANT = 3  # rows


class Site(NamedTuple):
    """The effect of one site on F columns, on their scales.

    Attributes:
        rows: how many it was estimated from.
        shift: is 0, and `spread` is 1, where the site did not measure a column.
        mean: of its rows, about which their noise is stretched. It is NaN for such a column.
        by_replicates: the part of the shift that replicates showed, and its other rows do not.
    """

    rows: int
    shift: np.ndarray
    spread: np.ndarray
    mean: np.ndarray
    by_replicates: np.ndarray


class Signal(NamedTuple):
    """A model of how rows differ within a site, so that only their noise is stretched.

    Attributes:
        loadings: (R, F), a square root of the signal's covariance.
        noise: the covariance of the rest.
    """

    loadings: np.ndarray
    noise: Whitener

    def removed_from(self, centred: np.ndarray) -> np.ndarray:
        """Takes their signal's posterior mean from (N, F) rows. No label or covariate is read."""
        white, limit = self.noise(self.loadings), 2 * WILD * self.deviations
        tame = self.noise(np.nan_to_num(centred).clip(-limit, limit))
        scores = np.linalg.solve(np.eye(len(white)) + white @ white.T, white @ tame.T)
        return centred - scores.T @ self.loadings

    @property
    def deviations(self) -> np.ndarray:
        """Gives the (F,) standard deviations of signal and noise together."""
        return np.sqrt(np.square(self.loadings).sum(0) + self.noise.spread**2)


class Expectation(NamedTuple):
    """A model of what the rows of a new site would be like at the average site.

    A group is a class, a population, or a pair of the two.

    Attributes:
        means: (G, F) of each group on the columns' scales, at the mean covariates.
        features: (G, F) its mean features, and `zeros` what stands for a zero among them.
        classes: (G,) the class of each.
        slopes: (Q, F) of the covariates' design, about its `usual` value.
        covariate_root: (Q, Q) a square root of the design's covariance.
        variances: (F,) of a subject about its mean.
        dispersions: (F,) of counts.
    """

    means: np.ndarray
    features: np.ndarray
    zeros: np.ndarray
    classes: np.ndarray
    slopes: np.ndarray
    usual: np.ndarray
    covariate_root: np.ndarray
    variances: np.ndarray
    dispersions: np.ndarray


@dataclass(frozen=True)
class Corrections:
    """The default harmoniser's corrections, with a shift and a spread for each site and column.

    Applying it takes a row and its site, so no label or covariate can be written into a row.

    `deviations` (F,) are those of the noise at a site whose spread is 1.
    """

    kinds: Kinds
    sites: tuple[Site, ...]
    signal: Signal
    deviations: np.ndarray
    expectation: Expectation

    def transform(self, x: np.ndarray, sites: np.ndarray, to: int | None = None) -> np.ndarray:
        """Gives (N, F) rows of these sites as they would be at the site `to`, or the average."""
        scaled, change = self.kinds.scaled(x), np.zeros(x.shape)
        shift, spread = (0, 1) if to is None else (self.sites[to].shift, self.sites[to].spread)
        for site in set(sites.tolist()) - {to}:
            own, rows = self.sites[site], sites == site
            change[rows] = np.where(np.isnan(own.mean), 0, shift - own.shift)
            if (stretch := spread / own.spread - 1).any():
                limit = WILD * self.deviations * own.spread
                noise = self.signal.removed_from(scaled[rows] - own.mean).clip(-limit, limit)
                change[rows] += stretch * np.nan_to_num(noise)
        return self.kinds.moved(x, scaled, change)

    def gentler(self, strength: int) -> Self:
        """Gives a copy with the correction at this place in `STRENGTHS`."""
        of_spread, of_shift = STRENGTHS[strength]
        sites = (
            s._replace(shift=of_shift * s.shift, spread=s.spread**of_spread) for s in self.sites
        )
        return replace(self, sites=tuple(sites))

    def with_site(self, number: int, site: Site) -> Self:
        """Gives a copy with this site in place of that number's, or after the others."""
        return replace(self, sites=(*self.sites[:number], site, *self.sites[number + 1 :]))


def site_means(scaled: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Gives the sites' (S, F) means, with NaN where a site has no value."""
    count = sites.max() + 1
    known = means_by(1.0 * ~np.isnan(scaled), sites, count) > 0
    return np.where(known, means_by(scaled, sites, count), np.nan)


def unmeasured(x: np.ndarray, sites: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Marks in (S, F) where a site has one value throughout, which is then no measurement.

    Whole numbers may agree by chance, so of them only 0 counts.
    """
    found = np.zeros((sites.max() + 1, x.shape[1]), bool)
    for site in np.unique(sites):
        own = x[sites == site]
        low, high, rows = np.fmin.reduce(own), np.fmax.reduce(own), (~np.isnan(own)).sum(0)
        found[site] = (low == high) & np.where(whole, low == 0, rows >= _MIN_CONSTANT)
    return found
