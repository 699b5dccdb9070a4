"""A linear head on a model's features, whose answers do not move with the suspects.

It mixes the model's own scores with those of a ridge regression that is told the suspects. From
each it first subtracts as much of a linear reading of the suspects as cancels their effect among
samples with the same truth. The amounts are set on rows that the regressions did not see.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax, softmax
from sklearn.utils.extmath import randomized_svd

from unbraid.core.errors import UnbraidError
from unbraid.core.grouping import numbered
from unbraid.core.progress import progress
from unbraid.data.predictions import Predictions
from unbraid.sites.harmonizing.regression import basis_of
from unbraid.sites.leaning.suspects import Suspect, truth_design
from unbraid.splits.folds import Fold, row_folds

_PENALTIES = 10.0 ** np.arange(-3, 3)  # times a row's mean squared length
_SMALL_CELL = 10  # rows, added to a cell's count so that a tiny cell weighs less
_FOLDS, _MAX_AXES = 5, 512  # caps on time


class Head(NamedTuple):
    """Logits, or a number: `features @ weight + share * the model's own + bias`."""

    weight: np.ndarray
    share: float
    bias: np.ndarray

    def __call__(self, features: Any, own: np.ndarray) -> np.ndarray:
        return np.asarray(features @ self.weight + self.share * own + self.bias)


@dataclass(frozen=True)
class _Rows:
    """The features `x`, the model's `own` scores, and the suspects' `design`, of some samples.

    `cells` numbers the combinations of a class and a level of the first suspect.
    """

    x: np.ndarray
    own: np.ndarray
    design: np.ndarray
    cells: np.ndarray
    predictions: Predictions
    subjects: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Rows":
        return _Rows(*(part[rows] for part in vars(self).values()))

    def folds(self) -> list[Fold]:
        """Spreads the rare combinations of class and suspect over the folds."""
        if not (folds := row_folds(self.cells, self.subjects, _FOLDS, 0)):
            raise UnbraidError("A head needs samples of three subjects or more. Add some.")
        return folds


def fit_head(
    features: Any,
    own: np.ndarray,
    suspects: Sequence[Suspect],
    predictions: Predictions,
    subjects: np.ndarray,
) -> tuple[Head, Predictions]:
    """Gives the head, and each row's answer from a head that did not see its subject."""
    design = np.hstack([one.design for one in suspects])
    cells = numbered(predictions.truth * bool(predictions.classes), suspects[0].levels.numbers)
    axes = randomized_svd(features, min(*features.shape, _MAX_AXES), random_state=0)[2].T
    data = _Rows(features @ axes, own, design, cells, predictions, subjects)
    scores = np.full(own.shape, np.nan)
    with progress("Cross-validating", len(folds := data.folds())) as advance:
        for train, test in folds:
            scores[test] = _fitted(data[train])(data.x[test], own[test])
            advance(1)
    head = _fitted(data)
    scores = softmax(scores, 1) if predictions.classes else scores
    return head._replace(weight=axes @ head.weight), replace(
        predictions, scores=scores, decisions=None
    )


def _fitted(data: _Rows) -> Head:
    classes, truth, folds = data.predictions.classes, data.predictions.truth, data.folds()
    target = np.eye(len(classes))[truth] if classes else truth[:, None]
    suspects, known = basis_of(data.design - data.design.mean(0)), truth_design(data.predictions)
    to_truth, anew = _ridge(data.x, target, suspects, folds)
    to_suspects, read = _ridge(data.x, suspects, suspects[:, :0], folds)
    known = basis_of(np.c_[np.ones(len(known)), known])
    within, noise = (x - known @ (known.T @ x) for x in (suspects, read))
    moved = (within := basis_of(within)).T @ read
    # The second term is the error of `moved`. It holds back a reading that is mostly noise.
    inverse = np.linalg.pinv(moved.T @ moved + len(moved) * noise.T @ noise / len(noise))
    amounts = [inverse @ moved.T @ within.T @ scores for scores in (data.own, anew)]
    parts = np.array([data.own - read @ amounts[0], anew - read @ amounts[1]])
    weights = 1 / (np.bincount(data.cells)[data.cells] + _SMALL_CELL)
    shares, bias = _for_classes(parts, target, weights) if classes else _for_numbers(parts, target)
    weight = shares[1] * to_truth - to_suspects @ np.tensordot(shares, amounts, 1)
    return Head(weight, shares[0], bias - data.x.mean(0) @ weight)


def _ridge(
    x: np.ndarray, target: np.ndarray, told: np.ndarray, folds: list[Fold]
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the weights with the best penalty, and their centred out-of-fold scores.

    The columns that it is `told` have no penalty, and no part in the scores.
    """
    x, told = x - x.mean(0), np.c_[np.ones(len(x)), told]
    penalties = _PENALTIES[:, None, None] * (np.square(x).sum(1).mean() or 1)

    def weights(rows: np.ndarray) -> np.ndarray:
        basis = basis_of(told[rows])
        rest = x[rows] - basis @ (basis.T @ x[rows])
        moments, axes = np.linalg.eigh(rest.T @ rest)
        return axes @ (axes.T @ (rest.T @ target[rows]) / (moments[:, None] + penalties))

    scores = np.zeros((len(penalties), *target.shape))
    for train, test in folds:
        scores[:, test] = x[test] @ weights(train)
    errors, basis = target - scores, basis_of(told)
    best = np.square(errors - basis @ (basis.T @ errors)).sum((1, 2)).argmin()
    return weights(np.arange(len(x)))[best], scores[best]


def _for_numbers(parts: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centres = parts.mean(1)
    shares = nnls((parts - centres[:, None])[..., 0].T, target[:, 0] - target.mean())[0]
    return shares, target.mean(0) - shares @ centres


def _for_classes(
    parts: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Finds the parts' shares and a bias by their likelihood, with all classes counting alike."""
    weights = weights / (target @ (weights @ target)) / target.shape[1]
    centres, spreads = parts.mean(1), parts.std(1).mean(1) + 1e-12
    parts = (parts - centres[:, None]) / spreads[:, None, None]
    decay = 0.1 / len(target)  # so that a few rows without a mistake do not make it certain

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(free[:2], parts, 1) + free[2:], 1)
        errors = weights[:, None] * (np.exp(logs) - target)
        gradient = np.r_[np.tensordot(parts, errors), errors.sum(0)] + decay * free
        return decay * free @ free / 2 - weights @ (target * logs).sum(1), gradient

    bounds = [(0, None)] * 2 + [(None, None)] * target.shape[1]
    found = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return found[:2] / spreads, found[2:] - found[:2] / spreads @ centres
