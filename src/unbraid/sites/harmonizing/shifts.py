"""Each site's shift: what is left of its mean once the signal is accounted for."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from unbraid.core.grouping import members
from unbraid.sites.harmonizing.crossing import from_others
from unbraid.sites.harmonizing.regression import basis_of, regress
from unbraid.sites.harmonizing.rows import Rows, per_unit
from unbraid.sites.harmonizing.shrinkage import shrunk_shift, unless_outlying
from unbraid.sites.whitening import Whitener

# The half count is the customary correction, and the noise's rows and axes are caps on time. The
# others were chosen by judgement. "Sensitivity" in benchmarks/RESULTS.md tries other values.
_HALF = 0.5  # of a count, so that a few zeros do not give a factor of 0
_MIN_FREE = 3  # degrees of freedom, for a variance
_PRIOR_FREE, _ALIKE = 10, 0.2  # degrees of freedom, and a share, by which subjects are as noisy
_NOISE_ROWS, _NOISE_AXES = 1500, 16
# Against noise: where site and label share a twentieth of their variance, half stays.
_BIAS_COST = 20


class Residuals(NamedTuple):
    """The (N, F) departures from a fit, and their weights. For counts they are shares of a mean."""

    values: np.ndarray
    weights: np.ndarray

    def pooled(self, units: np.ndarray) -> "Residuals":
        """Gives a row for each unit, which weighs as much as one of its rows."""
        if units.max() + 1 == len(units) and (np.diff(units) > 0).all():
            return self
        by_unit = members(units)
        totals = by_unit @ self.weights
        means = by_unit @ (self.weights * self.values) / totals.clip(1e-300)
        return Residuals(means, totals / (by_unit @ (1.0 * (self.weights > 0))).clip(1))

    def noise(self, fitted: int) -> Whitener:
        """Gives the residuals' covariance at a weight of 1, after so many `fitted` parameters."""
        return noise_of(self.values * np.sqrt(self.weights), fitted)


class Measured(NamedTuple):
    """Scaled (N, F) rows, with what their means would be at the average site.

    For the columns `counts` that is a logarithm, which includes the row's depth. A row may be the
    mean of several, whose `sizes` are then (N, F).
    """

    scaled: np.ndarray
    expected: np.ndarray
    counts: np.ndarray
    dispersions: np.ndarray
    sizes: np.ndarray | float = 1.0

    def residuals(self, shifts: np.ndarray) -> Residuals:
        """Gives the residuals that are left after each row's (N, F) shift."""
        fitted, known, counts = self.expected + shifts, ~np.isnan(self.scaled), self.counts
        values, weights, means = self.scaled - fitted, self.sizes * known, np.exp(fitted[:, counts])
        values[:, counts] = self.scaled[:, counts] / means - 1
        weights[:, counts] *= means / (1 + self.dispersions[counts] * means)
        return Residuals(np.where(known, values, 0), weights)

    def means(self, sites: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, Residuals]:
        """Gives the (S, F) shifts that fit best, and each unit's residuals about them."""
        by_site = members(per_unit(sites, units))
        shifts = np.zeros((by_site.shape[0], len(self.counts)))
        for _ in range(3 if self.counts.any() else 1):
            values, weights = self.residuals(shifts[sites]).pooled(units)
            sums, totals = by_site @ (weights * values), by_site @ weights
            factors = np.log1p((sums / (totals + _HALF))[:, self.counts].clip(-0.999))
            step = sums / totals.clip(1e-300)
            step[:, self.counts] = factors
            shifts += step
        return shifts, self.residuals(shifts[sites]).pooled(units)


def variances_of(residuals: Residuals, fitted: np.ndarray | float) -> np.ndarray:
    """Gives the (F,) variances at weight 1, or NaN where the `fitted` parameters leave too few."""
    free = (residuals.weights > 0).sum(0) - fitted
    squares = (residuals.weights * np.square(residuals.values)).sum(0)
    return np.where(free >= _MIN_FREE, squares / free.clip(1), np.nan)


def about_mean(shifts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centres (S, F) shifts on their weighted mean. One without weight becomes 0."""
    return (shifts - (weights * shifts).sum(0) / weights.sum(0).clip(1e-300)) * (weights > 0)


def average_site(shifts: np.ndarray, sizes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Gives the average site's (F,) shift, from the (S, F) shifts and the rows behind each."""
    shares = sizes / sizes.sum(0).clip(1e-300)
    # Factors have their arithmetic mean, so that counts keep their sums.
    factors = np.log((shares * np.exp(shifts * counts)).sum(0).clip(1e-300))
    return np.where(counts & sizes.any(0), factors, (shares * shifts).sum(0))


def standard_errors(variances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Gives the errors of shifts that rest on so much weight, or 0 where the noise is not known."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(weights > 0, np.sqrt(np.nan_to_num(variances) / weights), np.inf)


def shift_units(variances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Gives the (F,) units that shifts are judged in: standard deviations, or 1 for counts."""
    return np.sqrt(np.where(counts | ~(variances > 0), 1, variances))


def shrunk_shifts(
    shifts: np.ndarray,
    weights: np.ndarray,
    noise: Whitener,
    variances: np.ndarray,
    counts: np.ndarray,
    has_outliers: bool = False,
) -> np.ndarray:
    """Gives posterior means of (S, F) shifts from their mean, each resting on its weight."""
    # A site is part of the mean that it departs from.
    effective = weights / (1 - weights / weights.sum(0).clip(1e-300)).clip(1e-9)
    errors, units = standard_errors(variances, effective), shift_units(variances, counts)
    sizes, shrunk = weights.mean(1) + 1e-9, []
    for site, shift in enumerate(shifts):
        others = np.delete(shifts, site, 0), np.delete(sizes, site)
        one = shrunk_shift(shift, errors[site], noise, units, *others)
        shrunk.append(unless_outlying(one, shift, errors[site]) if has_outliers else one)
    return np.array(shrunk)


def noise_of(residuals: np.ndarray, fitted: int, least: np.ndarray | float = 0.0) -> Whitener:
    """Gives the covariance of (N, F) residuals, with only its leading directions."""
    few = residuals[:: -(-len(residuals) // _NOISE_ROWS)]
    return Whitener.fit(few, fitted * len(few) // len(residuals), least=least, most=_NOISE_AXES)


def kept_off(rows: Rows, left: np.ndarray) -> np.ndarray:
    """Gives the part that follows no design, of the (S, F) shifts that shrinking would leave in.

    The rest would bias the effect of a label or covariate that differs between the sites.
    """
    design, sites = np.hstack([rows.classes, *rows.blocks[: len(rows.blocks) // 2]]), rows.sites
    root = np.sqrt(np.bincount(sites))[:, None]
    overlap = members(sites) @ basis_of(design - design.mean(0)) / root
    return np.linalg.solve(np.eye(len(root)) + _BIAS_COST * overlap @ overlap.T, root * left) / root


def within_visits(residuals: Residuals, visits: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Gives the (F,) variance of a visit's mean, from the `used` rows' repeats, or else NaN."""
    values, weights = (part[used] for part in residuals)
    visits = np.unique(visits[used], return_inverse=True)[1]
    means, sizes = Residuals(values, weights).pooled(visits), np.bincount(visits)[visits, None]
    rest = Residuals(values - means.values[visits], weights / sizes)
    return variances_of(rest, (means.weights > 0).sum(0))


def _precisions(rest: Residuals, noise: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Weighs each row by how well its subject agrees with itself, or noisy ones would move all."""
    if not (used := noise > 1e-12 * np.nanmax(noise, initial=0)).any():
        return np.ones(len(subjects))
    values, weights, by_subject = rest.values[:, used], rest.weights[:, used], members(subjects)
    squares = by_subject @ (weights * np.square(values) / noise[used]).sum(1)
    free = (by_subject @ (1.0 * (weights > 0)) - 1).clip(0).sum(1)
    variances = (squares * free.sum() / squares.sum() + _PRIOR_FREE) / (free + _PRIOR_FREE)
    return 1 / (_ALIKE + (1 - _ALIKE) * variances)[subjects]


def from_replicates(
    residuals: Residuals,
    sites: np.ndarray,
    subjects: np.ndarray,
    variances: np.ndarray,
    counts: np.ndarray,
    first: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray:
    """Gives what to add to the (S, F) `first` shifts, by the subjects who were at several sites.

    The other subjects cannot tell a site from the people who live near it. `residuals` have a row
    for each subject at each site, and `variances` stand in where replicates are too few.
    """
    left = np.zeros((sites.max() + 1, len(counts)))
    if not (travel := np.bincount(subjects)[subjects] > 1).any():
        return left
    present, sites = np.unique(sites[travel], return_inverse=True)
    subjects = np.unique(subjects[travel], return_inverse=True)[1]
    values, weights = (part[travel] for part in residuals)
    values[:, counts] = np.log1p((values * weights / (weights + _HALF))[:, counts].clip(-0.999))
    by_site, by_subject = members(sites), members(subjects)
    # A value whose partners are all gaps says nothing.
    weights = weights * ((by_subject @ (1.0 * (weights > 0)))[subjects] > 1)
    fitted = ((by_subject @ weights) > 0).sum(0) + ((by_site @ weights) > 0).sum(0) - 1
    for is_last in (False, True):
        own, shifts, _ = regress(values, weights, subjects, sites, values[:, :0])
        rest = Residuals(values - own[subjects] - shifts[sites], weights)
        noise = variances_of(rest, fitted)
        weights = weights if is_last else weights * _precisions(rest, noise, subjects)[:, None]
    # Only differences between sites that share subjects are known.
    linked = connected_components(by_site @ by_subject.T @ by_subject @ by_site.T)[1]
    totals, by_link = by_site @ weights, members(linked)
    shifts, first = (
        x - (by_link @ (totals * x) / (by_link @ totals).clip(1e-300))[linked]
        for x in (shifts, first[present])
    )
    noise, shown = np.where(np.isnan(noise), variances, noise), totals > 0
    units = shift_units(noise, counts)
    # The prior keeps only the share of the first shifts that the replicates bear out.
    against, size = ((totals * x * first / units**2).sum() for x in (-shifts, first))
    prior = -np.clip(against / (size + 1e-300), 0, 1) * first * shown
    prior += from_others((shifts - prior) * shown, levels[present], units) * shown
    left[present] = prior + shrunk_shifts(
        shifts - prior, totals, rest.noise(len(shifts)), noise, counts, has_outliers=True
    )
    return left
