"""Smooth drift within a site, as a function of the order in which its samples were run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import centred_by, numbered
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.evidence import evidence
from unbraid.sites.harmonizing.model import Drift, cosines, drift_of, unmeasured
from unbraid.sites.harmonizing.outliers import winsorised
from unbraid.sites.harmonizing.regression import basis_of
from unbraid.sites.harmonizing.rows import Rows
from unbraid.sites.harmonizing.shifts import noise_of, standard_errors
from unbraid.sites.harmonizing.shrinkage import shrunk_shift

# The fewest places in a site's order, the most cosines, and the quantiles by which the order is
# evened out, so that a night's pause takes no share of the curve. Chosen by judgement.
_MIN_PLACES, _MAX_TERMS, _KNOTS = 5, 12, 9
_CONTROL, _ROWS_A_TERM = 2, 4  # times the usual runs of a subject; rows for a class or a slope
_LIKELY = 0.9  # the probability from which a column has an effect
_MIN_SWING = 0.5  # a cosine's sum of squares, which is 2 for one row at each of its ends
_LEAST_NOISE = 1e-6  # of the variance, since a few values may lie exactly on a curve
_PRIOR_ROWS = 4  # a column's noise is drawn to the usual one, as if by so many rows


class _Trend(NamedTuple):
    """The (n, F) rows of one site, and (n, K) cosines made orthonormal by the (K, K) `mixing`.

    Both are centred on their `groups`. `free` is the degrees of freedom that this has left, and
    `shown` marks the terms that are to be fitted.
    """

    values: np.ndarray
    terms: np.ndarray
    mixing: np.ndarray
    groups: np.ndarray
    free: np.ndarray
    shown: np.ndarray

    def slopes(self, values: np.ndarray, term: int) -> tuple[np.ndarray, np.ndarray]:
        """Gives each column's slope on one term, and the weight behind it."""
        weights = np.square(self.terms[:, term]) @ ~np.isnan(values)
        return self.terms[:, term] @ np.nan_to_num(values) / weights.clip(1e-9), weights

    def less(self, values: np.ndarray, term: int, slopes: np.ndarray) -> np.ndarray:
        """Takes one term out of the values."""
        return centred_by(values - self.terms[:, [term]] * slopes, self.groups)

    @property
    def rest(self) -> np.ndarray:
        """Gives the rows without any of the terms, and with 0 for gaps."""
        values = self.values
        for term in range(self.terms.shape[1]):
            values = self.less(values, term, self.slopes(values, term)[0])
        return np.nan_to_num(values)


def fit_drifts(rows: Rows, order: np.ndarray, kinds: Kinds) -> tuple[Drift, ...]:
    """Fits a sum of cosines to each site and column, shrunk by empirical Bayes.

    It is first fitted to all rows, less the effects of the label and covariates. Then the subjects
    that were run several times, such as pooled controls, show what is left. They alone can tell
    drift from samples that were run in the order of something real.
    """
    rows, order = rows[timed := ~np.isnan(order)], order[timed]
    if not len(rows):
        return ()
    values = kinds.values(kinds.scaled(rows.x))
    values[unmeasured(kinds.without_codes(rows.x), rows.sites, kinds.whole)[rows.sites]] = np.nan
    values, drifts = winsorised(values, rows.sites), list(_flat(rows, order))
    if not drifts:
        return ()
    places = [np.flatnonzero(rows.sites == drift.site) for drift in drifts]
    bases = [
        cosines(order[at], d.knots, len(d.curves)) for d, at in zip(drifts, places, strict=True)
    ]
    each, variances = list(zip(drifts, places, bases, strict=True)), None
    repeats = rows.repeats
    runs = np.bincount(repeats)  # where all samples are run thrice in a row, those are no controls
    controls = numbered(rows.sites, (repeats + 1) * (runs > _CONTROL * np.median(runs))[repeats])
    values = values - _effects(values, rows, controls, places, bases)
    for groups in (controls, repeats):
        trends = [
            _trend(values[at] - basis @ d.curves, basis, groups[at], groups is controls)
            for d, at, basis in each
        ]
        curves, variances = _shrunk(trends, variances)
        for drift, more in zip(drifts, curves, strict=True):
            drift.curves[: len(more)] += more
    return tuple(drifts)


def without_drift(
    x: np.ndarray,
    sites: np.ndarray,
    order: np.ndarray | None,
    drifts: Sequence[Drift],
    kinds: Kinds,
) -> np.ndarray:
    """Gives the (N, F) rows in their own units, with the drift taken out."""
    if order is None or not drifts:
        return x
    return kinds.moved(x, kinds.scaled(x), -drift_of(drifts, sites, order))


def _flat(rows: Rows, order: np.ndarray) -> Iterator[Drift]:
    """Yields no drift for each site whose order could show some, with room for its terms."""
    for site in np.unique(rows.sites).tolist():
        if len(places := np.unique(order[rows.sites == site])) >= _MIN_PLACES:
            count = min(_MAX_TERMS, int(len(places) ** 0.5), len(places) // _MIN_PLACES)
            knots = np.quantile(places, np.linspace(0, 1, _KNOTS))
            yield Drift(site, knots, np.zeros((count, rows.x.shape[1])))


def _effects(
    values: np.ndarray,
    rows: Rows,
    groups: np.ndarray,
    places: Sequence[np.ndarray],
    bases: Sequence[np.ndarray],
) -> np.ndarray:
    """Gives the (N, F) effects of the label and covariates, as far as they show beside any drift.

    To allow for them in every column would write the drift's error between classes that were run
    one after the other.
    """
    blocks = [rows.classes, *rows.blocks[: len(rows.blocks) // 2]]
    blocks = [block for block in blocks if _ROWS_A_TERM * block.shape[1] <= len(rows)]
    if not (design := np.hstack([values[:, :0], *blocks])).std(0).any():
        return np.zeros(values.shape)
    left, rest = centred_by(design, groups), np.nan_to_num(centred_by(values, groups))
    for at, basis in zip(places, bases, strict=True):
        known = basis_of(left[at])
        beside = (x - known @ (known.T @ x) for x in (rest[at], basis))
        shown = np.flatnonzero(_trend(next(beside), next(beside), groups[at], True).shown)
        curves = basis_of(centred_by(basis[:, : 1 + shown.max(initial=0)], numbered(groups[at])))
        left[at], rest[at] = (x[at] - curves @ (curves.T @ x[at]) for x in (left, rest))
    ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
    found = evidence(rest, groups, rows.repeats, np.split(left, ends, 1))
    kept = np.repeat(found, [block.shape[1] for block in blocks], 0) > _LIKELY
    used, present = kept.any(1), (~np.isnan(values)).mean(0).clip(1e-9)
    slopes = np.linalg.lstsq(left[:, used], rest, 1e-6)[0] / present
    return design[:, used] @ (slopes * kept[used])


def _trend(values: np.ndarray, basis: np.ndarray, groups: np.ndarray, of_all: bool) -> _Trend:
    groups = numbered(groups)
    kept = np.bincount(groups)[groups] > 1
    if not kept.any():
        none, free = basis[:0, :0], np.zeros(values.shape[1])
        return _Trend(values[:0], none, none, groups[:0], free, kept[:0])
    groups = numbered(groups[kept])
    values, basis = (centred_by(x[kept], groups) for x in (values, basis))
    most = (len(groups) - groups.max()) // 2
    terms, triangle = np.linalg.qr(basis[:, :most])
    count = int(np.cumprod(np.square(np.diag(triangle)) >= _MIN_SWING).sum())
    present = np.eye(groups.max() + 1)[groups].T @ ~np.isnan(values)
    free = ((present - 1).clip(0).sum(0) - count).clip(0)
    mixing = np.linalg.inv(triangle[:count, :count])
    shown = np.ones(count, bool)
    if of_all:  # or a factor that all columns share would pass for fast drift
        found = evidence(values, groups, np.arange(len(groups)), list(terms.T[:count, :, None]))
        shown[1:] = [some.any() for some in found[1:]]
    return _Trend(values, terms[:, :count], mixing, groups, free, shown)


def _shrunk(
    trends: Sequence[_Trend], usual: np.ndarray | None
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Gives each site's (K, F) curves, and the (F,) noise, whose profile may be like `usual`."""
    free, rest = sum(trend.free for trend in trends), np.vstack([trend.rest for trend in trends])
    whole = sum(np.nansum(np.square(trend.values), 0) for trend in trends)
    squares = np.maximum(np.square(rest).sum(0), _LEAST_NOISE * whole) * (free > 0)
    if not (known := (squares > 0) & (free > 0) & (True if usual is None else usual > 0)).any():
        return [rest[:0] for _ in trends], usual
    variances = np.where(known, squares / np.maximum(free, 1), 0)
    if usual is not None:  # a few controls give a poor variance
        prior = usual * np.average(variances[known] / usual[known], weights=(free * known)[known])
        variances = (squares + _PRIOR_ROWS * prior) / (free + _PRIOR_ROWS)
    noise = noise_of(rest, len(rest) - int(np.max(free)))
    units = np.sqrt(np.where(variances > 0, variances, 1))
    left, found = [trend.values for trend in trends], [[rest[:0]] for _ in trends]
    for term in range(max(trend.terms.shape[1] for trend in trends)):
        having = [n for n, trend in enumerate(trends) if term < trend.terms.shape[1]]
        raw = {n: trends[n].slopes(left[n], term) for n in having}
        for n, (slopes, weights) in raw.items():
            if not trends[n].shown[term]:
                found[n].append(np.zeros((1, len(units))))
                continue
            # A column tends to drift at every site, and at every pace.
            others = np.vstack([*found[n], *(raw[other][0] for other in having if other != n)])
            others = np.stack([others, -others], 1).reshape(-1, len(units))
            errors = standard_errors(variances, weights * (variances > 0))
            slopes = shrunk_shift(slopes, errors, noise, units, others, np.ones(len(others)))
            left[n] = trends[n].less(left[n], term, slopes)
            found[n].append(slopes[None])
    return [t.mixing @ np.vstack(some) for t, some in zip(trends, found, strict=True)], variances
