"""Predicting a number: a mixture of ridge regressions, and then a curve that straightens it."""

from typing import NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.core.grouping import means_by
from unbraid.core.seeds import at_most
from unbraid.sites.predicting.candidates import Scorer
from unbraid.splits.folds import Fold, row_folds, site_folds

# The grids that cross-validation chooses from, its folds, the most candidates to mix, and a cap on
# its time. The whole block was chosen by judgement. Only the penalties have changed: their grid
# was widened at both ends.
_PENALTIES = (1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)  # times the number of features
_SITE_VARIANCES = (0.0, 0.3)  # of a site's own intercept, where the noise has 1
_FOLDS, _MIXED, _MAX_ROWS = 5, 3, 10_000
_MARGIN = 1.1  # a candidate with this much more error than the best stays out of the mixture
# The quantiles at which the curve may bend, its penalty for each row, and the share of the straight
# line's error that it must get under.
BENDS = (0.25, 0.5, 0.75, 0.9)
_STIFFNESS, _WORTH_BENDING = 0.003, 0.98


class Regression(NamedTuple):
    """The scorer, and for the rows at some `places`, the `numbers` of fits that left them out."""

    scorer: Scorer
    places: np.ndarray
    numbers: np.ndarray


def fit_regression(
    x: np.ndarray, y: np.ndarray, sites: np.ndarray, subjects: np.ndarray, seed: int
) -> Regression:
    """Fits to (N, F) features of about unit variance. With three sites or more, folds are sites."""
    x, centre, unit = x.astype(float), y.mean(), y.std() or 1.0
    y, sites = (y - centre) / unit, np.unique(sites, return_inverse=True)[1]
    few = at_most(np.arange(len(y)), _MAX_ROWS, seed)

    def cross_validated(folds: list[Fold]) -> np.ndarray:
        guesses = np.zeros((len(few), len(_PENALTIES) * len(_SITE_VARIANCES)))
        for fit, test in folds:
            weights = _ridges(x[few[fit]], y[few[fit]], sites[few[fit]])
            guesses[test] = x[few[test]] @ weights[:-1] + weights[-1]
        return guesses

    by_row = cross_validated(folds := row_folds(sites[few], subjects[few], _FOLDS, seed))
    if not folds:
        raise UnbraidError(
            "The rows come from too few subjects to cross-validate on. Add others, or leave the "
            "subject out."
        )
    by_site = site_folds(sites[few], subjects[few], _FOLDS) if sites.max() > 1 else []
    guesses = cross_validated(by_site) if by_site else by_row
    errors = np.square(guesses - y[few, None]).mean(0)
    best = errors.argsort(kind="stable")[:_MIXED]
    best = best[errors[best] <= _MARGIN * errors.min()]
    weight, score = _ridges(x, y, sites)[:, best].mean(1), guesses[:, best].mean(1)
    bends, (level, slope, *turns) = _curve(score, y[few])
    scorer = Scorer(
        unit * slope * weight[:-1, None],
        np.array([centre + unit * (level + slope * weight[-1])]),
        np.tile(weight[:-1, None], len(bends)),
        weight[-1] - bends,
        unit * np.array(turns)[:, None],
    )
    score = by_row[:, best].mean(1)
    bent = level + slope * score + (score[:, None] - bends).clip(0) @ turns
    return Regression(scorer, few, centre + unit * bent)


def _ridges(x: np.ndarray, y: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Gives every candidate's ridge weights as (F + 1, candidates), the intercept last.

    With an intercept for each site drawn at random, a difference between sites counts for less
    than one within a site. That is generalised least squares.
    """
    sizes, columns, found = np.bincount(sites), np.c_[x, np.ones(len(y)), y], []
    means = means_by(columns, sites, len(sizes))
    for variance in _SITE_VARIANCES:
        rows = columns - ((1 - (1 + sizes * variance) ** -0.5)[:, None] * means)[sites]
        level = rows[:, -2] @ rows / (rows[:, -2] @ rows[:, -2])  # the intercept has no penalty
        rows = rows - rows[:, -2:-1] * level
        moments, axes = np.linalg.eigh(rows[:, :-2].T @ rows[:, :-2])
        along = axes.T @ (rows[:, :-2].T @ rows[:, -1])
        for penalty in _PENALTIES:
            weight = axes @ (along / (moments.clip(0) + penalty * x.shape[1]))
            found.append(np.r_[weight, level[-1] - level[:-2] @ weight])
    return np.array(found).T


def _curve(score: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits a broken line from the out-of-fold scores to the target, if that is clearly better.

    A skewed target, such as age among mostly young adults, bends away from any linear score.
    """
    bends = np.quantile(score, BENDS)
    basis = np.c_[np.ones(len(y)), score, (score[:, None] - bends).clip(0)]
    straight = np.r_[0.0, 1.0, np.zeros(len(bends))]
    penalty = np.diag(np.r_[0, np.ones(len(bends) + 1)]) * (_STIFFNESS * len(y) + 1) * score.var()
    inverse = np.linalg.pinv(basis.T @ basis + penalty)
    bent = straight + inverse @ basis.T @ (y - score)
    leverage = ((basis @ inverse) * basis).sum(1).clip(0, 0.9)
    plain = np.square(y - score).mean()
    error = np.square((y - basis @ bent) / (1 - leverage)).mean()
    # Where nothing can be predicted, folds give a falling line, which no new data would follow.
    rising = (np.cumsum(bent[1:]) > -0.1).all()
    return bends, bent if rising and error < _WORTH_BENDING * plain else straight
