"""What a site does to the data, estimated from further rows, which need no labels."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2, norm

from unbraid.core.grouping import means_by
from unbraid.data.dataset import MISSING
from unbraid.sites.harmonizing.crossing import for_last
from unbraid.sites.harmonizing.model import Corrections, Site, site_means, unmeasured
from unbraid.sites.harmonizing.outliers import cells_within, winsorised
from unbraid.sites.harmonizing.shifts import Measured, shift_units, standard_errors
from unbraid.sites.harmonizing.shrinkage import shrunk_shift
from unbraid.sites.harmonizing.spreads import spread_of, within_parts
from unbraid.sites.placement import place

_LEVEL = 0.001  # of each test for drift: a customary strict level


class Placed(NamedTuple):
    """Rows of one site, set against a model.

    Attributes:
        scaled: (N, F) their values on the columns' scales, and `depths` (N, 1) those of counts.
        covariates: (N, F) what those add, or None where they are not known.
        groups: (N, G) how likely each row is to be of each group.
        absent: (F,) marks the columns that have one value throughout.
    """

    scaled: np.ndarray
    depths: np.ndarray
    covariates: np.ndarray | None
    groups: np.ndarray
    absent: np.ndarray


def placed(
    model: Corrections, x: np.ndarray, design: np.ndarray | None, shares: np.ndarray | None
) -> Placed:
    """Scales a site's (N, F) rows and finds their groups, from (N, K) class shares if known."""
    kinds, known, one = model.kinds, model.expectation, np.zeros(len(x), int)
    scaled, features = kinds.scaled(x), kinds.features(x, known.zeros)
    depths, (absent,) = kinds.depths(scaled), unmeasured(kinds.without_codes(x), one, kinds.whole)
    features[:, absent] = np.nan
    features = winsorised(features, one)
    covariates = None if design is None else (design - known.usual) @ known.slopes
    if covariates is not None:
        features -= covariates * ~kinds.counts
    groups = _groups(model, features, shares)
    scaled = winsorised(scaled, cells_within(one, groups.argmax(1)), kinds.counts, depths)
    return Placed(scaled, depths, covariates, groups, absent)


def estimate_site(
    model: Corrections,
    rows: Placed,
    earlier: Site | None = None,
    shrinks: bool = True,
    levels: np.ndarray | None = None,
    shared: np.ndarray | None = None,
) -> Site:
    """Estimates the shift and the spread of the site that these rows are from.

    Without covariates, a shift that looks like their effect is mostly left in. An `earlier`
    estimate of the site is given back, unless these rows show that it has drifted. One that is to
    be pooled with others must not shrink, or their noise would not average out. `levels` are
    those of the known sites' columns, and last of this one's. `shared` marks the rows of subjects
    that a known site has measured.
    """
    kinds, known, count = model.kinds, model.expectation, len(rows.scaled)
    scaled, one = np.where(rows.absent, np.nan, rows.scaled), np.zeros(count, int)
    expected = rows.groups @ known.means + kinds.counts * np.log(rows.depths)
    expected += 0 if rows.covariates is None else rows.covariates
    measured = Measured(scaled, expected, kinds.counts, known.dispersions)
    (shift,), residuals = measured.means(one, np.arange(count))
    errors = standard_errors(known.variances, residuals.weights.sum(0))
    doubt = known.covariate_root @ known.slopes if rows.covariates is None else None
    shifts = np.array([site.shift for site in model.sites])
    sizes = np.array([site.rows for site in model.sites])
    units = shift_units(known.variances, kinds.counts)
    if earlier and not _has_drifted(model, shift, errors, earlier, count, doubt):
        return earlier
    if shrinks:
        prior = 0 if levels is None else for_last(shifts, levels, units) * np.isfinite(errors)
        noise = model.signal.noise
        shift = prior + shrunk_shift(shift - prior, errors, noise, units, shifts, sizes, doubt)
    (mean,) = site_means(scaled, one)
    rest = np.where(kinds.counts, np.nan, model.signal.removed_from(scaled - mean))
    rest = rest if shared is None else within_parts(rest, shared)
    added = earlier.by_replicates if earlier else np.zeros(len(shift))
    spread = spread_of(rest, model.deviations, np.arange(count))
    return Site(count, shift + added, spread, mean, added)


def _groups(model: Corrections, features: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
    """Gives the (N, G) probabilities of each row's group. A row of `shares` may be NaN."""
    known, noise = model.expectation, model.signal.noise
    if len(known.means) == 1:
        return np.ones((len(features), 1))
    centre = known.features.mean(0)
    features = features - centre
    (mean,) = means_by(features, np.zeros(len(features), int), 1)
    white = noise(np.where(np.isnan(features), mean, features)), noise(known.features - centre)
    usual = np.square(noise(np.array([site.shift for site in model.sites]))).mean()
    found = place(*white, float(usual)).posterior + 1e-300
    if shares is None or known.classes[0] == MISSING:
        return found
    shares = np.pad(shares, ((0, 0), (0, 1)))  # for the class of replicates without a label
    told = shares[:, known.classes] * found / (found @ (known.classes[:, None] == known.classes))
    return np.where((totals := told.sum(1, keepdims=True)) > 0, told / totals.clip(1e-300), found)


def _has_drifted(
    model: Corrections,
    shift: np.ndarray,
    errors: np.ndarray,
    earlier: Site,
    rows: int,
    doubt: np.ndarray | None,
) -> bool:
    """Tells whether the earlier shift is further off than the two estimates' errors explain."""
    if not (used := (errors > 0) & np.isfinite(errors)).any():
        return True
    errors = np.where(used, errors * earlier.spread * np.sqrt(1 + rows / earlier.rows), np.inf)
    z, noise = (shift - earlier.shift + earlier.by_replicates) / errors, model.signal.noise
    # Without labels the mix of classes is unsure too, so a step from one to another is no drift.
    mixes = model.expectation.means - model.expectation.means.mean(0)
    further = (mixes if doubt is None else np.vstack([doubt, mixes])) / errors
    white, whites = noise(z * noise.spread), noise(further * noise.spread)
    inside = whites @ white
    squares = white @ white - inside @ np.linalg.solve(
        np.eye(len(inside)) + whites @ whites.T, inside
    )
    # Up to twice its variance, a drift costs less than the new estimate's noise would.
    together = squares > max(2 * used.sum(), chi2.isf(_LEVEL, used.sum()))
    alone = np.abs(z) / np.sqrt(1 + np.square(further).sum(0)) > norm.isf(_LEVEL / used.sum() / 2)
    return bool(together or alone.any())


def pooled(estimates: list[Site]) -> Site:
    """Pools estimates that rest on different rows of one site."""
    if len(estimates) == 1:
        return estimates[0]
    rows, shifts, spreads, means, added = (np.array(part) for part in zip(*estimates, strict=True))
    weights = rows[:, None] * ~np.isnan(means)
    weights = weights / weights.sum(0).clip(1)
    mean = np.where(weights.any(0), np.nansum(weights * means, 0), np.nan)
    spread = np.exp((weights * np.log(spreads)).sum(0))
    return Site(int(rows.sum()), (weights * shifts).sum(0), spread, mean, added[0])


def nearest_sites(model: Corrections, x: np.ndarray) -> np.ndarray:
    """Finds for each row the site that moves some group's mean nearest to it."""
    known, noise = model.expectation, model.signal.noise
    centre = known.features.mean(0)
    white = noise(np.nan_to_num(model.kinds.features(x, known.zeros) - centre))
    means = (noise(known.features + site.shift - centre) for site in model.sites)
    return np.argmax([(white @ m.T - np.square(m).sum(1) / 2).max(1) for m in means], 0)
