"""Fitting mostly empty columns from their sums over all rows, by site and group (pseudo-bulk).

The rows that fit in memory together hardly show a rare gene. Its class means are then far off, and
every site's shift would make up for that.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from unbraid.core.grouping import members
from unbraid.sites.harmonizing.effects import Terms, fit_effects
from unbraid.sites.harmonizing.extending.new_sites import Placed
from unbraid.sites.harmonizing.model import Corrections
from unbraid.sites.harmonizing.rows import Rows
from unbraid.sites.harmonizing.shifts import (
    Measured,
    about_mean,
    average_site,
    kept_off,
    shrunk_shifts,
)

_BLOCK_VALUES = 2**21  # a cap on memory


class Sums:
    """The sums by site and group of a model's `columns`: its counts, and any that hold zeros."""

    def __init__(self, model: Corrections) -> None:
        kinds = model.kinds
        self.columns = (kinds.counts | (kinds.ranges[0] == 0)) & (kinds.names != "unchanged")
        self._counts, self._squares = kinds.counts, np.zeros(len(kinds.counts))
        # About the means that are known, so that the squares lose no precision.
        self._centre = np.where(kinds.counts, 0, model.expectation.means.mean(0))
        self._cells: dict[tuple[int, int], np.ndarray] = {}  # (2, F) totals and their weights
        self._sizes: Counter[tuple[int, int]] = Counter()

    @property
    def rows(self) -> int:
        """Counts the rows that were added."""
        return self._sizes.total()

    def add(self, site: int, rows: Placed) -> None:
        """Adds each of a site's rows to its likeliest group, without what its covariates do."""
        assert rows.covariates is not None
        known, counts, groups = ~np.isnan(rows.scaled), self._counts, rows.groups.argmax(1)
        values = np.where(known, rows.scaled - (rows.covariates + self._centre) * ~counts, 0)
        weights = known * np.where(counts, rows.depths * np.exp(rows.covariates * counts), 1)
        self._squares += np.square(values).sum(0)
        self._sizes.update((site, group) for group in groups.tolist())
        for group in np.unique(groups).tolist():
            sums = np.array([part[groups == group].sum(0) for part in (values, weights)], "f")
            self._cells[site, group] = self._cells.get((site, group), 0) + sums

    def refitted(self, model: Corrections, core: Rows, doubts: np.ndarray) -> Corrections:
        """Gives the model the means and shifts that the sums show, by the main fit's rules.

        `core` holds that fit's rows, and `doubts` its `doubt_of_mixtures`.
        """
        counts, fitted = self._counts, np.s_[: len(doubts)]
        means, shifts, weights, sizes, variances = self._fit(model)
        apart = about_mean(shifts, weights)
        left = apart - shrunk_shifts(apart, weights, model.signal.noise, variances, counts)
        left[fitted] = kept_off(core, left[fitted])
        shifts -= left
        shifts[fitted] += doubts[:, None] * self._mixtures(model, means)[fitted]
        earlier = np.array([site.shift for site in model.sites])
        # Of such a column the main fit saw too few values to judge its spread, or its replicates.
        rare = self.columns & (2 * sizes.sum(0) < self.rows)
        # Where replicates showed more than the other rows do, the sites keep their differences.
        paired = sizes * ~rare * np.array([[site.by_replicates.any()] for site in model.sites])
        shifts = np.where(paired > 0, shifts + about_mean(earlier - shifts, paired), shifts)
        centre = average_site(shifts, sizes, counts)
        shifts = np.where(self.columns, (shifts - centre) * (sizes > 0), earlier)
        sites = (
            site._replace(shift=shift, spread=np.where(rare, 1, site.spread))
            for site, shift in zip(model.sites, shifts, strict=True)
        )
        expectation = model.expectation._replace(means=means + centre)
        return replace(model, sites=tuple(sites), expectation=expectation)

    def _fit(self, model: Corrections) -> tuple[np.ndarray, ...]:
        """Fits (G, F) means, (S, F) shifts with their weights and rows, and (F,) variances."""
        known, (sites, groups) = model.expectation, np.array(list(self._cells)).T
        present, groups = np.unique(groups, return_inverse=True)
        means, variances, by_site = known.means.copy(), known.variances.copy(), members(sites)
        shifts, weights, sizes = np.zeros((3, len(model.sites), len(variances)))
        measures = ~np.isnan([site.mean for site in model.sites])
        columns = np.flatnonzero(self.columns)
        for at in np.array_split(columns, 1 + len(sites) * len(columns) // _BLOCK_VALUES):
            totals, rows = np.stack([cell[:, at] for cell in self._cells.values()], 1, dtype=float)
            x, counts = totals / np.where(rows > 0, rows, np.nan), self._counts[at]
            free = rows.sum(0) - (rows > 0).sum(0)
            within = (self._squares[at] - np.nansum(totals * x, 0)).clip(0) / free.clip(1)
            # Few rows make a rare gene seem to vary less than Poisson's law allows.
            variances[at] = np.where(counts, np.fmax(variances[at], 1), within)
            x, rows = np.where(measures[:, at][sites], x, np.nan), rows * measures[:, at][sites]
            terms = Terms(sites, groups, (), [np.ones(len(at))], rows)
            effects = fit_effects(x, counts, np.ones((len(x), 1)), terms).classes
            measured = Measured(x, effects[groups], counts, known.dispersions[at], rows)
            shifts[:, at], residuals = measured.means(sites, np.arange(len(x)))
            weights[:, at], sizes[:, at] = by_site @ residuals.weights, by_site @ rows
            means[np.ix_(present, at)] = effects + self._centre[at]
        return means, shifts, weights, sizes, variances

    def _mixtures(self, model: Corrections, means: np.ndarray) -> np.ndarray:
        """Gives the (S, F) effect of each site's own mixture of populations within its classes."""
        classes, own = model.expectation.classes, np.zeros((len(model.sites), len(means)))
        own[tuple(np.array(list(self._sizes)).T)] = list(self._sizes.values())
        alike = classes[:, None] == classes
        usual = own @ alike * own.sum(0) / (own.sum(0) @ alike).clip(1)
        rates = np.where(self._counts, np.exp(means * self._counts), means)
        found, expected = (sizes @ rates / own.sum(1, keepdims=True) for sizes in (own, usual))
        found[:, self._counts], expected[:, self._counts] = (
            np.log(part[:, self._counts]) for part in (found, expected)
        )
        return (found - expected) * self.columns
