"""Fitting the default harmoniser to rows from several sites."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import centred_by, means_by, members, numbered
from unbraid.data.dataset import MISSING
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.crossing import from_others
from unbraid.sites.harmonizing.effects import Terms, fit_effects
from unbraid.sites.harmonizing.evidence import evidence
from unbraid.sites.harmonizing.mixtures import doubt_of_mixtures, mixtures, sizes_of
from unbraid.sites.harmonizing.model import (
    Corrections,
    Expectation,
    Signal,
    Site,
    site_means,
    unmeasured,
)
from unbraid.sites.harmonizing.outliers import cells_within, winsorised
from unbraid.sites.harmonizing.populations import find_populations
from unbraid.sites.harmonizing.rows import Rows, per_unit
from unbraid.sites.harmonizing.shifts import (
    Measured,
    about_mean,
    average_site,
    from_replicates,
    kept_off,
    noise_of,
    shift_units,
    shrunk_shifts,
    variances_of,
    within_visits,
)
from unbraid.sites.harmonizing.spreads import WILD, pooled_deviations, spread_of, within_parts
from unbraid.sites.whitening import Whitener

# The most directions of signal, the replicates from which a site's spread goes by them, and a floor
# under the noise. "Sensitivity" in benchmarks/RESULTS.md tries other values.
_SIGNAL_AXES, _MIN_REPLICATES = 48, 5
_MIN_MIXED = 4  # rows of a subject at a site, from which they may be of several populations
_LEAST_NOISE = 0.03  # of a column's spread, so that one which the class decides does not decide all


class Fit(NamedTuple):
    """A model, and what was found on the way.

    Attributes:
        shown: whether the table shows the label, and then each covariate.
        populations: (S, P) each site's rows in those that were told apart, and no label names.
        replicates: how many subjects were measured at several sites.
        doubts: each site's `doubt_of_mixtures`.
    """

    model: Corrections
    shown: list[bool]
    populations: np.ndarray
    replicates: int
    doubts: np.ndarray


def fit_model(rows: Rows, kinds: Kinds) -> Fit:
    """Fits the model to rows that all have a class, and whose site numbers leave none out."""
    sites, counts = rows.sites, kinds.counts
    absent = unmeasured(kinds.without_codes(rows.x), sites, kinds.whole)[sites]
    scaled, features = kinds.scaled(rows.x), kinds.features(rows.x)
    depths, zeros = kinds.depths(scaled), kinds.zeros_of(scaled)
    scaled[absent] = features[absent] = np.nan
    features = winsorised(features, sites)

    terms, populations, doubts = _terms(rows, features)
    label, *others = (bool(part.any()) for part in terms.probabilities[: 1 + len(rows.blocks)])
    groups = numbered(rows.y * label, populations)
    cells = cells_within(sites, groups)
    scaled = winsorised(scaled, cells, counts, depths)
    effects = fit_effects(scaled, counts, depths, terms)
    signal = effects.classes[rows.y] + terms.design @ effects.slopes
    measured = Measured(scaled, signal + counts * np.log(depths), counts, effects.dispersions)
    shifts, variances = _shifts(measured, rows, groups)
    if doubts.any():
        own = effects.slopes[rows.design.shape[1] :]
        shifts += doubts[:, None] * mixtures(own, populations, sites, counts)

    slopes, design = effects.slopes[: rows.design.shape[1]], rows.design - rows.design.mean(0)
    sizes = members(sites) @ (1.0 * ~np.isnan(scaled))
    features = kinds.features(kinds.moved(rows.x, scaled, -about_mean(shifts, sizes)[sites]), zeros)
    features = winsorised(features, cells)
    features = np.where(absent, np.nan, features - design @ slopes * ~counts)
    reader = _reader(rows, scaled, signal * ~counts, features, groups, counts)
    means, spreads, deviations, left = _spreads(np.where(counts, np.nan, scaled), reader, rows)

    added = np.zeros(shifts.shape)
    if rows.travelled.any():  # last, so that they meet whatever the spreads have done to them
        scaled += np.nan_to_num((1 / spreads[sites] - 1) * left)
        within, visits = groups, numbered(rows.subjects[rows.travelled], sites[rows.travelled])
        if np.median(np.bincount(visits)) < _MIN_MIXED:  # a row's population would only add error
            within, told = rows.y * label, rows.design.shape[1]
            expected = measured.expected - terms.design[:, told:] @ effects.slopes[told:]
            paired = measured._replace(expected=expected)
        else:
            paired = measured
        units = numbered(subjects := numbered(rows.subjects, within), sites)
        each_row = paired.residuals(shifts[sites])
        noise = within_visits(each_row, units, rows.travelled)
        noise = np.where(noise > 0, noise, variances)
        known = per_unit(sites, units), per_unit(subjects, units)
        so_far = shifts, per_unit(rows.levels, sites)
        shifts = shifts + from_replicates(each_row.pooled(units), *known, noise, counts, *so_far)
        added = _beside_replicates(measured, shifts, rows)
    centre = average_site(shifts, sizes, counts)
    shifts = (shifts - centre) * (sizes > 0)
    means = np.where(sizes > 0, np.nan_to_num(means), np.nan)
    expectation = Expectation(
        means_by(signal - design @ slopes, groups, groups.max() + 1) + centre,
        _filled_means(features, groups),
        zeros,
        np.where(label, per_unit(rows.y, groups), MISSING),
        slopes,
        rows.design.mean(0),
        np.linalg.qr(design / len(rows) ** 0.5).R,
        variances,
        effects.dispersions,
    )
    each = tuple(map(Site, np.bincount(sites).tolist(), shifts, spreads, means, added))
    shown = [label, *(any(both) for both in np.reshape(others, (2, -1)).T)]
    replicates = len(np.unique(rows.subjects[rows.travelled]))
    model = Corrections(kinds, each, reader, deviations, expectation)
    return Fit(model, shown, sizes_of(populations, sites), replicates, doubts)


def _terms(rows: Rows, features: np.ndarray) -> tuple[Terms, np.ndarray, np.ndarray]:
    """Finds what was told, as far as the table shows it, and then the populations in the rest.

    Last comes each site's `doubt_of_mixtures`.
    """
    sites, y, width = rows.sites, rows.y, features.shape[1]
    found = _evidence(rows, features)
    visits = numbered(rows.subjects, y, sites)
    terms = Terms(sites, y, rows.blocks, found, 1 / np.bincount(visits)[visits, None])
    told = fit_effects(features, np.zeros(width, bool), terms.weights, terms)
    rest = features - told.classes[y] - rows.design @ told.slopes
    populations = find_populations(rest, sites, rows.subjects)
    if populations.max() != MISSING:
        block = 1.0 * (populations[:, None] == np.arange(populations.max() + 1))
        terms = terms._replace(blocks=(*rows.blocks, block), probabilities=[*found, np.ones(width)])
    return terms, populations, doubt_of_mixtures(rest, populations, sites)


def _evidence(rows: Rows, features: np.ndarray) -> list[np.ndarray]:
    """Counts a subject once, or once for each value of a covariate that varies mostly within it.

    A control counts at each site, or a class that is only ever beside it could not show.
    """
    blocks = [rows.classes, *rows.blocks]
    units = numbered(rows.subjects, rows.y, rows.sites * rows.controls)
    found = evidence(features, rows.sites, units, blocks)
    within = [2 * centred_by(b, units).var(0).sum() > b.var(0).sum() + 1e-12 for b in blocks]
    if not any(within):
        return found
    finer = evidence(features, rows.sites, numbered(units, *compress(blocks, within)), blocks)
    return [finer[n] if is_within else found[n] for n, is_within in enumerate(within)]


def _shifts(measured: Measured, rows: Rows, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the sites' (S, F) shifts from what is expected, and the (F,) variance of a subject."""
    units = numbered(rows.subjects, groups, rows.sites)
    shifts, residuals = measured.means(rows.sites, units)
    weights = members(per_unit(rows.sites, units)) @ residuals.weights
    variances, apart = variances_of(residuals, (weights > 0).sum(0)), about_mean(shifts, weights)
    units = shift_units(variances, measured.counts)
    predicted = from_others(apart, per_unit(rows.levels, rows.sites), units)
    apart -= predicted * (weights > 0)
    if predicted.any():  # with one row for each combination, what the others leave is its noise
        variances = np.where(np.isnan(variances), (weights * np.square(apart)).mean(0), variances)
    left = apart - shrunk_shifts(
        apart, weights, residuals.noise(len(apart)), variances, measured.counts
    )
    return shifts - kept_off(rows, left) * (weights > 0), variances


def _beside_replicates(measured: Measured, shifts: np.ndarray, rows: Rows) -> np.ndarray:
    """Gives the (S, F) distance of the shifts from those of the subjects who stayed."""
    values, weights = measured.residuals(shifts[rows.sites])
    by_site, weights = members(rows.sites), weights * ~rows.travelled[:, None]
    left = by_site @ (weights * values) / (by_site @ weights).clip(1e-300)
    left[:, measured.counts] = np.log1p(left[:, measured.counts].clip(-0.99))
    return -left * (by_site @ (1.0 * rows.travelled) > 0)[:, None]


def _reader(
    rows: Rows,
    scaled: np.ndarray,
    signal: np.ndarray,
    features: np.ndarray,
    groups: np.ndarray,
    counts: np.ndarray,
) -> Signal:
    """Models the signal. Where sites have a few subjects in several rows, those are signal too.

    Or a site whose subjects happen to differ much would seem wide, and their difference shrink.
    """
    sites, visits = rows.sites, numbered(rows.subjects, rows.sites)
    few = np.median(np.bincount(per_unit(sites, visits))) < _MIN_REPLICATES
    if few and len(rows) >= 2 * (count := visits.max() + 1):
        own = means_by(centred_by(scaled - signal, sites), visits, count)[visits]
        signal, groups = signal + own * ~counts, numbered(groups, rows.subjects)
    return Signal(_loadings(signal, sites, scaled), _noise(features, groups, sites))


def _loadings(signal: np.ndarray, sites: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    unit = _unit(scaled)
    within = centred_by(signal, sites) / unit
    scores, axes = components(within, _SIGNAL_AXES)
    return np.sqrt(np.square(scores).mean(0))[:, None] * axes.T * unit


def _noise(features: np.ndarray, groups: np.ndarray, sites: np.ndarray) -> Whitener:
    rest = features - _filled_means(features, groups)[groups]
    rest = np.nan_to_num(centred_by(rest, sites))
    return noise_of(rest, sites.max() + 1 + groups.max(), _LEAST_NOISE * _unit(features))


def _spreads(scaled: np.ndarray, reader: Signal, rows: Rows) -> tuple[np.ndarray, ...]:
    """Gives each site's (S, F) mean and spread, the (F,) pooled deviations, and each row's noise.

    A site with enough replicates is judged by those, since its other subjects may really vary more.
    """
    sites, count = rows.sites, rows.sites.max() + 1
    first = np.unique(numbered(rows.subjects, sites), return_index=True)[1]
    enough = np.bincount(sites[first], rows.travelled[first]) >= _MIN_REPLICATES
    used = rows.travelled | ~enough[sites]
    means = site_means(scaled[used], sites[used])
    means = np.where(np.isnan(means), site_means(scaled, sites), means)
    left = reader.removed_from(scaled - means[sites])
    deviations = pooled_deviations(left[used], sites[used])
    each = (used & (sites == site) for site in range(count))
    noises = ((within_parts(left[at], rows.travelled[at]), rows.subjects[at]) for at in each)
    spreads = np.array([spread_of(noise, deviations, subjects) for noise, subjects in noises])
    # The average site has their geometric mean, so one noisy site does not make all the others so.
    sizes = members(sites[used]) @ (1.0 * ~np.isnan(left[used]))
    relative = np.exp(about_mean(np.log(spreads), sizes))
    deviations = deviations * np.exp((sizes * np.log(spreads)).sum(0) / sizes.sum(0).clip(1))
    limit = WILD * deviations * relative[sites]
    return means, relative, deviations, left.clip(-limit, limit)


def _unit(x: np.ndarray) -> np.ndarray:
    deviations = np.ma.masked_invalid(x).std(0).filled(0)
    return np.where(deviations > 0, deviations, 1)


def _filled_means(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    centre = means_by(x, 0 * groups, 1)
    return centre + means_by(x - centre, groups, groups.max() + 1)
