"""Giving limits to a harmoniser that was saved without the kinds of its columns."""

from dataclasses import replace

import numpy as np

from unbraid.sites.harmonizing.columns.compositions import find_sums
from unbraid.sites.harmonizing.columns.missing_codes import USUAL_CODES, find_codes, lie_apart
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.harmonizing.model import Signal

_MAX_FACTOR, _NEAR_100 = 10.0, 80
_TOTALS = (1, 100, 1e6)


def without_codes(known: Harmonization, x: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Gives the rows with NaN for the codes that such a harmoniser would take for measurements."""
    if known.knows_kinds:
        return x
    usual = np.isin(x, USUAL_CODES) & (
        lie_apart(x, limits[0], limits[1]) | (x == limits[0]) & (x < 0)
    )
    return np.where(usual | find_codes(x), np.nan, x)


def with_kinds(known: Harmonization, x: np.ndarray, limits: np.ndarray) -> Harmonization:
    """Gives kinds of column to a harmoniser that lacks them, from the (N, F) rows at hand.

    `limits` are training's least and most values, and whether it was whole.

    Where values spread over their own size, a shift becomes the factor that it gives their mean.
    """
    if known.knows_kinds:
        return known
    model, mean, measured = known.model, known.combat.mean, without_codes(known, x, limits)
    codes = np.union1d(x[np.isnan(measured) & ~np.isnan(x)], USUAL_CODES)
    both = np.vstack([np.where(np.isin(limits[:2], codes), np.nan, limits[:2]), measured])
    low, high = np.fmin.reduce(both), np.fmax.reduce(both)
    whole, positive = limits[2] > 0, low >= 0
    sums = find_sums(measured, positive)
    if not sums.any() and np.isclose(mean[positive].sum(), _TOTALS, 0.005).any():  # too few rows
        sums = 1 * positive
    percent = (high <= 100) & ((high > _NEAR_100) | (_NEAR_100 < high.max() <= 100))
    top = np.select([~positive | whole | (sums > 0), high <= 1, percent], [np.inf, 1, 100], np.inf)
    factors = positive & (mean > 0) & (mean < top) & ((sums > 0) | (2 * known.combat.spread > mean))
    bent = np.select(
        [sums > 0, top == 1, top == 100], ["composition", "fraction", "percentage"], "positive"
    )
    kinds = replace(
        model.kinds,
        names=np.where(factors, bent, "real"),
        bounds=np.array([np.where(positive, 0, -np.inf), top]),
        whole=whole,
        summed=sums,
        ranges=np.array([low, high]),
        codes=codes,
    )
    sites = []
    for site in model.sites:
        with np.errstate(all="ignore"):  # in the columns that take no factor
            odds = ((mean + site.shift) / (1 - (mean + site.shift) / top).clip(1e-9)) / (
                mean / (1 - mean / top)
            )
        logs = np.log(odds.clip(1 / _MAX_FACTOR, _MAX_FACTOR))
        shift, spread = np.where(factors, logs, site.shift), np.where(factors, 1, site.spread)
        sites.append(site._replace(shift=shift, spread=spread))
    # The signal was measured on the old scale, so those columns must not be read for it.
    noise = replace(model.signal.noise, axes=model.signal.noise.axes * ~factors[:, None])
    signal = Signal(model.signal.loadings * ~factors, noise)
    return replace(known, model=replace(model, kinds=kinds, sites=tuple(sites), signal=signal))
