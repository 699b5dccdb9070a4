"""Giving limits to a harmoniser that was saved without the kinds of its columns."""

from dataclasses import replace

import numpy as np

from unbraid.harmonizing.harmonization import Harmonization
from unbraid.harmonizing.judging import are_summed
from unbraid.harmonizing.kinds import Kinds
from unbraid.harmonizing.missing_codes import USUAL_CODES, find_codes
from unbraid.harmonizing.model import Signal

_MAX_FACTOR = 10.0


def with_kinds(known: Harmonization, x: np.ndarray, limits: np.ndarray) -> Harmonization:
    """From the (N, F) rows at hand, and training's least and most values and whether it was whole.

    Where values spread over their own size, a shift becomes the factor that it gives their mean.
    """
    if known.knows_kinds:
        return known
    model, mean, found = known.model, known.combat.mean, find_codes(x)
    codes, x = np.union1d(x[found], USUAL_CODES), np.where(found, np.nan, x)
    ends = np.where(np.isin(limits[:2], codes), np.nan, limits[:2])
    low, high = np.fmin.reduce(both := np.vstack([ends, x])), np.fmax.reduce(both)
    whole, positive = limits[2] > 0, low >= 0
    summed = are_summed(x, positive, whole, high)
    top = np.where(positive & (high <= 1) & ~whole & ~summed, 1, np.inf)
    factors = positive & (mean > 0) & (summed | (2 * known.combat.spread > mean))
    names = np.where(summed & factors, "composition", np.where(factors, "positive", "real"))
    bounds = np.array([np.where(positive, 0, -np.inf), top])
    kinds = Kinds(
        names, bounds, model.kinds.piles, whole, summed, np.array([low, high]), codes, 0.0
    )
    sites = []
    for site in model.sites:
        logs = np.log(
            (1 + site.shift / np.where(factors, mean, 1)).clip(1 / _MAX_FACTOR, _MAX_FACTOR)
        )
        moved = site._replace(
            shift=np.where(factors, logs, site.shift), spread=site.spread**~factors
        )
        sites.append(moved)
    # The signal was measured on the old scale, so those columns must not be read for it.
    noise = replace(model.signal.noise, axes=model.signal.noise.axes * ~factors[:, None])
    signal = Signal(model.signal.loadings * ~factors, noise)
    return replace(known, model=replace(model, kinds=kinds, sites=tuple(sites), signal=signal))
