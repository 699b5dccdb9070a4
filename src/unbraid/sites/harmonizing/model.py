"""The default way to harmonise: what each site does to each column, and undoing it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from unbraid.core.grouping import means_by
from unbraid.data.dataset import MISSING
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.spreads import WILD
from unbraid.sites.whitening import Whitener

# The shares of each site's spread and shift that are taken out, from the full correction to none.
STRENGTHS = ((1, 1.0), (0, 1.0), (0, 0.5), (0, 0.0))
# The fewest equal values that are no measurement. Chosen by judgement.
_MIN_CONSTANT = 3  # rows
MAX_READ = 6.0  # standard deviations, or one wild value would move its whole row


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


class Drift(NamedTuple):
    """A site's drift on the columns' scales: `cosines` of the run order, times (K, F) `curves`."""

    site: int
    knots: np.ndarray
    curves: np.ndarray


def cosines(order: np.ndarray, knots: np.ndarray, count: int) -> np.ndarray:
    """Gives (N, count) ever faster cosines over the `knots`, and 0 at gaps."""
    angles = np.interp(order, knots, np.linspace(0, np.pi, len(knots)))
    return np.nan_to_num(np.cos(angles[:, None] * np.arange(1, count + 1)))


def drift_of(drifts: Sequence[Drift], sites: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Gives the (N, F) drift of rows of these sites at these places in their order, or (N, 1) 0."""
    found = np.zeros((len(sites), drifts[0].curves.shape[1] if drifts else 1))
    for site, knots, curves in drifts:
        found[sites == site] = cosines(order[sites == site], knots, len(curves)) @ curves
    return found


class Map(NamedTuple):
    """A linear map of low rank for the rows of a site, or of every site if that is `MISSING`.

    It reads rows in `deviations` about the `centre`, and multiplies by (F, K) `reader` and `axes`.
    """

    site: int
    centre: np.ndarray
    deviations: np.ndarray
    reader: np.ndarray
    axes: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Maps (N, F) rows, whose gaps say nothing."""
        z = np.nan_to_num((values - self.centre) / self.deviations)
        return z.clip(-MAX_READ, MAX_READ) @ self.reader @ self.axes


class References(NamedTuple):
    """The corrected (n, F) `values` of subjects that a new site may share, by hashed names.

    `design` (n, Q) has the covariates at which they were measured, or NaN.
    """

    keys: np.ndarray
    values: np.ndarray
    design: np.ndarray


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

    Applying it takes a row, its site and its place in the run order, so no label or covariate can
    be written into a row.

    Attributes:
        deviations: (F,) those of the noise at a site whose spread is 1.
        maps: what to take from the rows once shift and spread are out, in turn.
    """

    kinds: Kinds
    sites: tuple[Site, ...]
    signal: Signal
    deviations: np.ndarray
    expectation: Expectation
    drifts: tuple[Drift, ...] = ()
    maps: tuple[Map, ...] = ()

    def transform(
        self,
        x: np.ndarray,
        sites: np.ndarray,
        to: int | None = None,
        order: np.ndarray | None = None,
    ) -> np.ndarray:
        """Gives (N, F) rows of these sites as they would be at the site `to`, or the average."""
        scaled = self.kinds.scaled(x)
        drift = np.zeros(x.shape[1]) if order is None else drift_of(self.drifts, sites, order)
        change = self._by_column(scaled - drift * ~self.kinds.counts, sites, to) - drift
        if self.maps:
            change += self._by_maps(scaled, drift, sites, to)
        return self.kinds.moved(x, scaled, change)

    def corrected(self, x: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """Gives the `Kinds.values` of rows without drift, once shift and spread are taken out."""
        return self._corrected(self.kinds.scaled(x), np.zeros(x.shape[1]), sites)

    def _corrected(self, scaled: np.ndarray, drift: np.ndarray, sites: np.ndarray) -> np.ndarray:
        change = self._by_column(scaled - drift * ~self.kinds.counts, sites, None) - drift
        return np.where(self._absent[sites], np.nan, self.kinds.values(scaled, change))

    @property
    def _absent(self) -> np.ndarray:
        return np.isnan([site.mean for site in self.sites])

    def _by_column(self, scaled: np.ndarray, sites: np.ndarray, to: int | None) -> np.ndarray:
        change = np.zeros(scaled.shape)
        shift, spread = (0, 1) if to is None else (self.sites[to].shift, self.sites[to].spread)
        for site in set(sites.tolist()) - {to}:
            own, rows = self.sites[site], sites == site
            change[rows] = np.where(np.isnan(own.mean), 0, shift - own.shift)
            if (stretch := spread / own.spread - 1).any():
                limit = WILD * self.deviations * own.spread
                noise = self.signal.removed_from(scaled[rows] - own.mean).clip(-limit, limit)
                change[rows] += stretch * np.nan_to_num(noise)
        return change

    def _by_maps(
        self, scaled: np.ndarray, drift: np.ndarray, sites: np.ndarray, to: int | None
    ) -> np.ndarray:
        values, change = self._corrected(scaled, drift, sites), np.zeros(scaled.shape)
        for one in self.maps:
            rows = (sites == one.site) | (one.site == MISSING)
            change[rows] -= one((values + change)[rows])
        for one in self.maps:
            change += one(values + change) if one.site == to else 0
        return change * ~(self._absent[sites] | (sites == to)[:, None])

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

    def without_own(self, number: int) -> Self:
        """Gives a copy without that site's drift and its own map."""
        drifts = tuple(one for one in self.drifts if one.site != number)
        return replace(self, drifts=drifts, maps=tuple(m for m in self.maps if m.site != number))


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
