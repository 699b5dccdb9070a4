"""Whether predictions depend on a column beyond what the truth explains.

It is a conditional permutation test (Berrett et al., 2020; for models, Spisak, 2022): predictions
change places only between samples with the same truth. A subject's samples move together. Where
the column varies within it, the sign of that difference is flipped, which holds however they nest.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm, rankdata

from unbraid.core.grouping import centred_by, contingency_table, means_by, members, numbered
from unbraid.core.seeds import stream
from unbraid.data.predictions import Predictions
from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.regression import basis_of
from unbraid.sites.leaning.shifts import log_odds, shared_shift
from unbraid.sites.leaning.suspects import spline_of

_NEIGHBOURS = 10  # subjects whose true numbers count as the same, once a curve is taken out
_TAIL = 0.02  # of the true numbers at each end, beyond that curve's outer knots
_MAX_AXES, _BATCH = 32, 2**22  # caps on time and memory
_PRIOR_ROWS = 5  # so that a class of a few samples does not decide the effect
_ENOUGH = 50  # permutations that match the data, after which more are idle (Besag and Clifford)


class Dependence(NamedTuple):
    """What the test found for one column. All is NaN where the truth leaves it nothing to vary by.

    Attributes:
        effect: the adjusted partial R²: the column's share of the variance that the truth leaves.
        least_p: the lowest p-value that so few subjects could have given.
        shift: as in `shared_shift`.
    """

    effect: float
    p: float
    least_p: float
    shift: float


def dependence(
    predictions: Predictions, design: np.ndarray, subjects: np.ndarray, permutations: int
) -> Dependence:
    """Tests a column's (N, Q) design. Subjects are numbered from 0, and no value is missing.

    The statistic is the column's main effect: a push towards the same answer whatever the truth.
    A site that is merely harder pushes each class another way, which cancels in the `effect`.
    """
    if not predictions.classes:  # the few most extreme have no neighbours to change places with
        low, high = np.quantile(predictions.truth, [_TAIL, 1 - _TAIL], method="nearest")
        inner = ((predictions.truth >= low) & (predictions.truth <= high)) | (low == high)
        predictions, design, subjects = predictions[inner], design[inner], numbered(subjects[inner])
    scores, truth, whole = predictions.scores, predictions.truth, design
    if predictions.classes:
        logs = log_odds(scores)
        if scores.shape[1] > _MAX_AXES:
            scores = components(scores - scores.mean(0), _MAX_AXES)[0]
        kinds = numbered(truth)
        shape = subjects.max() + 1, kinds.max() + 1
        strata, fitted = contingency_table(subjects, kinds, shape).argmax(1), shape[1]
        scores, logs, design = (centred_by(x, kinds) for x in (scores, logs, design))
    else:
        # Also of the ranks, or a long tail would leave the curve coarse where most samples are.
        ranks = norm.ppf(rankdata(truth) / (len(truth) + 1))
        curve = basis_of(np.c_[np.ones(len(truth)), spline_of(truth), spline_of(ranks)])
        kinds = 0 * subjects
        places = means_by(truth[:, None], subjects, subjects.max() + 1)[:, 0].argsort().argsort()
        strata, fitted = places * max(1, len(places) // _NEIGHBOURS) // len(places), curve.shape[1]
        scores, design = (x - curve @ (curve.T @ x) for x in (scores, design))
        logs = scores
    shift, design = shared_shift(logs, design, whole, kinds), basis_of(design)
    if not 0 < design.shape[1] < (free := len(design) - fitted):
        return Dependence(np.nan, np.nan, np.nan, np.nan)
    if not (total := np.square(scores).sum()) > 1e-20 * np.square(predictions.scores).sum():
        return Dependence(0.0, 1.0, 0.0, 0.0)  # the truth explains all
    # Once more with the classes counting alike, or the push on a large one would cancel nothing.
    masses = np.bincount(kinds, np.square(design).sum(1))
    alike = 1 / (masses + _PRIOR_ROWS * masses.sum() / len(kinds))
    both = design, design * (alike * masses.sum() / (alike @ masses))[kinds, None]
    explained = min(np.square(one.T @ scores).sum() for one in both) / total
    unexplained = (1 - explained) * free / (free - design.shape[1])
    strata = numbered(strata)
    scores, design = _units(scores, design, subjects, strata, numbered(subjects, kinds))
    return Dependence(
        float(np.clip(1 - unexplained, 0, 1)),
        *_p_values(scores, design, strata, subjects, permutations),
        shift,
    )


def _units(
    scores: np.ndarray,
    design: np.ndarray,
    subjects: np.ndarray,
    strata: np.ndarray,
    cells: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the scores and an orthonormal design of the subjects, and of any rows within them.

    Both are in units of their noise, or subjects with few rows would pass for an effect.
    """
    sizes, by_stratum = np.bincount(subjects), members(strata)
    means = [means_by(x, subjects, len(sizes)) for x in (scores, design)]
    rest = [centred_by(x, cells) for x in (scores, design)]
    within = np.square(rest[0]).sum() / max(1, len(cells) - cells.max() - 1)
    total = np.square(centred_by(means[0], strata)).sum(1).mean()
    weights = 1 / (max(total - np.mean(within / sizes), 0) + within / sizes + 1e-300)[:, None]
    top, weights = weights.max(), weights / weights.max()
    centres = (by_stratum @ (weights * x) / (by_stratum @ weights) for x in means)
    parts = [(x - centre[strata]) * weights**0.5 for x, centre in zip(means, centres, strict=True)]
    if within and np.abs(rest[1]).max() > 1e-9:
        scale = (within * top) ** -0.5
        parts = [np.vstack([x, y * scale]) for x, y in zip(parts, rest, strict=True)]
    return parts[0], basis_of(parts[1])


def _p_values(
    scores: np.ndarray, design: np.ndarray, strata: np.ndarray, subjects: np.ndarray, most: int
) -> tuple[float, float]:
    seen, null, rng = np.square(design.T @ scores).sum(), np.zeros(0), stream(0, "permutations")
    order, within = np.argsort(strata, kind="stable"), np.s_[len(strata) :]
    while len(null) < most and (null >= seen * (1 - 1e-9)).sum() < _ENOUGH:
        shape = min(most - len(null), 200, max(1, _BATCH // scores.size)), len(strata)
        products = design[order].T @ scores[np.argsort(strata + rng.random(shape), 1)]
        if len(scores) > len(strata):
            signs = rng.choice([-1, 1], shape)[:, subjects, None]
            products += design[within].T @ (signs * scores[within])
        null = np.r_[null, np.square(products).sum((1, 2))]
    limits = np.array([seen, max(seen, null.max())]) * (1 - 1e-9)
    p, least = (1 + (null[:, None] >= limits).sum(0)) / (1 + len(null))
    # A test that stopped early has not seen how rare the best arrangement is.
    return float(p), float(least if least * (1 + len(null)) > 2 else 0)


def holm(p: np.ndarray) -> np.ndarray:
    """Adjusts p-values for their number, by Holm's (1979) method. NaN does not count."""
    order = np.argsort(p)[: (~np.isnan(p)).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
