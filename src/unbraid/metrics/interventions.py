"""Metrics that hold one factor fixed and watch the code."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from unbraid.core.seeds import stream
from unbraid.metrics.few_rows import check_rows
from unbraid.metrics.points import TEST_POINTS, TRAIN_POINTS, Points, binned, checked, ratio

_BATCH = 64
_MIN_DEVIATION = 0.05
_IRS_OF_NOISE = 0.27
_VOTES_AT_ONCE = 500
_VOTES = TRAIN_POINTS + TEST_POINTS


def irs(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Gives interventional robustness (Suter et al., 2019): how little a held factor's code moves.

    Moves are taken at their 0.99 quantile. Noise scores about 0.27.

    Args:
        code: (N, D), the code of each sample.
        factors: (N, K), its true factors.
        details: give a `Details` in place of the score.
        seed: of the choice of points, where there are over 10,000.

    Returns:
        A score of at most 1. In its details a factor scores as its most robust dimension, and
        constant dimensions have rows of 0.
    """
    points = checked("IRS", code, factors).standard_sample(seed)
    code = points.code
    reach = np.abs(code - code.mean(0)).max(0) * (np.ptp(code, axis=0) > 0)
    columns = []
    for bins in binned(points.values).T:
        members = (code[bins == value] for value in np.unique(bins))
        moves = [np.quantile(np.abs(part - part.mean(0)), 0.99, axis=0) for part in members]
        columns.append(ratio(reach - np.mean(moves, axis=0), reach))
    matrix = np.stack(columns, 1)
    score = float(ratio(reach @ matrix.max(1), reach.sum()))
    check_rows("IRS", points, score, _IRS_OF_NOISE)
    return points.result(details, score, matrix, matrix.max(0))


def factor_vae(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Gives the FactorVAE score (Kim and Mnih, 2018).

    In a batch whose samples share one factor, the dimension that varies least votes for that
    factor. The score is how often such votes are right.

    Args:
        code: (N, D), the code of each sample.
        factors: (N, K), its true factors.
        details: give a `Details` in place of the score.
        seed: of the batches.

    Returns:
        An accuracy. The matrix of its details counts the training votes.
    """
    points = checked("The FactorVAE score", code, factors, min_factors=2)
    rng, shape = stream(seed, "factor-vae"), (points.code.shape[1], points.levels.shape[1])
    variance = points.code[rng.integers(len(points), size=TRAIN_POINTS)].var(0, ddof=1)
    kept = np.flatnonzero(variance >= _MIN_DEVIATION**2)
    votes = np.zeros(shape)
    if not len(kept):
        return points.result(details, 0, votes, votes[0], train_accuracy=0, active_dimensions=0)
    live = points.code[:, kept]

    def steadiest(kin: _Kin, count: int) -> np.ndarray:
        rows = kin.of(rng.integers(len(points), size=(count, 1)).repeat(_BATCH, 1), rng)
        return kept[(live[rows].var(1, ddof=1) / variance[kept]).argmin(1)]

    dimension, factor = _votes(points, steadiest, rng)
    np.add.at(votes, (dimension[:TRAIN_POINTS], factor[:TRAIN_POINTS]), 1)
    score, per_factor, trained = _accuracy(votes.argmax(1)[dimension] == factor, factor)
    check_rows("The FactorVAE score", points, score, 1 / len(points.levels.T))
    parts = {"train_accuracy": trained, "active_dimensions": len(kept)}
    return points.result(details, score, votes, per_factor, **parts)


def beta_vae(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Gives the BetaVAE score (Higgins et al., 2017).

    A linear classifier sees how far each dimension moves between samples that share one factor.
    The score is how often it tells which factor that is.

    Args:
        code: (N, D), the code of each sample.
        factors: (N, K), its true factors.
        details: give a `Details` in place of the score.
        seed: of the batches.

    Returns:
        An accuracy. The matrix of its details is each dimension's mean absolute change while a
        factor is held fixed.
    """
    points = checked("The BetaVAE score", code, factors, min_factors=2)
    rng = stream(seed, "beta-vae")

    def change(kin: _Kin, count: int) -> np.ndarray:
        rows = rng.integers(len(points), size=(count, _BATCH))
        return np.abs(points.code[rows] - points.code[kin.of(rows, rng)]).mean(1)

    changes, factor = _votes(points, change, rng)
    # The limit on iterations is part of the metric.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression().fit(changes[:TRAIN_POINTS], factor[:TRAIN_POINTS])
    matrix = np.stack([changes[factor == j].mean(0) for j in range(points.levels.shape[1])], 1)
    score, per_factor, trained = _accuracy(model.predict(changes) == factor, factor)
    check_rows("The BetaVAE score", points, score, 1 / len(points.levels.T))
    return points.result(details, score, matrix, per_factor, train_accuracy=trained)


class _Kin:
    """A sampler of rows that share one factor's value with given rows."""

    def __init__(self, levels: np.ndarray) -> None:
        self._levels, self._order = levels, levels.argsort(kind="stable")
        self._sizes = np.bincount(levels)
        self._starts = self._sizes.cumsum() - self._sizes

    def of(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        level = self._levels[rows]
        return self._order[self._starts[level] + rng.integers(self._sizes[level])]


def _votes(
    points: Points, measure: Callable[[_Kin, int], np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Gives a measurement and its fixed factor for each training vote, then for each test vote."""
    factor = rng.integers(points.levels.shape[1], size=_VOTES)
    measured = []
    for levels, count in zip(points.levels.T, np.bincount(factor), strict=True):
        kin, starts = _Kin(levels), range(0, count, _VOTES_AT_ONCE)
        measured += [measure(kin, min(_VOTES_AT_ONCE, count - start)) for start in starts]
    return np.concatenate(measured)[factor.argsort(kind="stable").argsort()], factor


def _accuracy(right: np.ndarray, factor: np.ndarray) -> tuple[float, np.ndarray, float]:
    """Gives the accuracy on the test votes, on those of each factor, and on the training votes."""
    tested, asked = right[TRAIN_POINTS:], factor[TRAIN_POINTS:]
    per_factor = ratio(np.bincount(asked, tested), np.bincount(asked))
    return tested.mean(), per_factor, right[:TRAIN_POINTS].mean()
