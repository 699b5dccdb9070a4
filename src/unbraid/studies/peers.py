"""What a user would try instead: logistic or ridge regression, with and without ComBat."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from unbraid.metrics.classification import recalls
from unbraid.sites.harmonizing.combat import ComBat
from unbraid.splits.folds import Fold

PENALTIES = (0.01, 0.1, 1.0)  # scikit-learn's C
_RIDGE_PENALTIES = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0)  # times the number of features


class Rows(NamedTuple):
    """A table's (N, F) features, with each row's class or target, and its site."""

    x: np.ndarray
    y: np.ndarray
    sites: np.ndarray

    def at(self, rows: np.ndarray) -> "Rows":
        """Gives the rows at these positions."""
        return Rows(*(part[rows] for part in self))


# From the training rows, the features and sites of new rows, and a setting, to predictions.
Peer = Callable[[Rows, np.ndarray, np.ndarray, Any], np.ndarray]


def logistic(train: Rows, x: np.ndarray, sites: np.ndarray, c: float) -> np.ndarray:
    """Predicts classes by logistic regression, with every class counting alike."""
    with warnings.catch_warnings(action="ignore"):  # of convergence
        model = LogisticRegression(C=c, class_weight="balanced", max_iter=200)
        return model.fit(train.x, train.y).predict(x)


def after_combat(train: Rows, x: np.ndarray, sites: np.ndarray, setting: Any) -> np.ndarray:
    """Classifies after ComBat. `setting` is C, and whether ComBat has the label as a covariate."""
    c, protects_label = setting
    labels = train.y[:, None] == np.unique(train.y)[1:] if protects_label else None
    combat = ComBat.fit(train.x, train.sites, labels)
    harmonised = train._replace(x=combat.transform(train.x, train.sites))
    return logistic(harmonised, combat.transform(x, sites), sites, c)


def _ridge(train: Rows, x: np.ndarray, sites: np.ndarray, penalty: float) -> np.ndarray:
    """Predicts numbers by ridge regression, on the features as they are."""
    return Ridge(penalty * x.shape[1]).fit(train.x, train.y).predict(x)


def _combat_ridge(train: Rows, x: np.ndarray, sites: np.ndarray, setting: Any) -> np.ndarray:
    """Predicts numbers by ridge regression after ComBat.

    `setting` is the penalty, whether the target is a covariate, and whether new sites are moved.
    Their targets are unknown, so moving them takes their mean target out with the site.
    """
    penalty, protects, moves = setting
    combat = ComBat.fit(train.x, train.sites, train.y[:, None] if protects else None)
    harmonised = train._replace(x=combat.transform(train.x, train.sites))
    return _ridge(harmonised, combat.transform(x, sites) if moves else x, sites, penalty)


PEERS: dict[str, tuple[Peer, Sequence[Any]]] = {
    "logistic": (logistic, PENALTIES),
    "combat": (after_combat, [(c, protects) for c in PENALTIES for protects in (False, True)]),
}
_WAYS = ((False, True), (True, True), (True, False))
REGRESSION_PEERS: dict[str, tuple[Peer, Sequence[Any]]] = {
    "ridge": (_ridge, _RIDGE_PENALTIES),
    "combat": (_combat_ridge, [(penalty, *way) for penalty in _RIDGE_PENALTIES for way in _WAYS]),
}


def tuned(
    peer: Peer, grid: Sequence[Any], train: Rows, folds: Sequence[Fold], regresses: bool = False
) -> Any:
    """Gives the setting with the best balanced accuracy, or absolute error, over these folds."""
    folds = [(fit, test) for fit, test in folds if regresses or len(set(train.y[fit])) > 1]
    if not folds:
        return grid[len(grid) // 2]
    truth = np.concatenate([train.y[test] for _, test in folds])

    def score(setting: Any) -> float:
        each = [peer(train.at(a), train.x[b], train.sites[b], setting) for a, b in folds]
        guesses = np.concatenate(each)
        return -np.abs(guesses - truth).sum() if regresses else recalls(guesses, truth).mean()

    return max(grid, key=score)
