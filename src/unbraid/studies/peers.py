"""What a user would try instead: logistic regression, with and without ComBat before it."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from unbraid.metrics.classification import recalls
from unbraid.sites.harmonizing.combat import ComBat
from unbraid.splits.folds import Fold

PENALTIES = (0.01, 0.1, 1.0)  # scikit-learn's C


class Rows(NamedTuple):
    """(N, F) features, with each row's class and site."""

    x: np.ndarray
    y: np.ndarray
    sites: np.ndarray

    def at(self, rows: np.ndarray) -> "Rows":
        """Those at these positions."""
        return Rows(*(part[rows] for part in self))


# From the training rows, the features and sites of new rows, and a setting, to predicted classes.
Peer = Callable[[Rows, np.ndarray, np.ndarray, Any], np.ndarray]


def logistic(train: Rows, x: np.ndarray, sites: np.ndarray, c: float) -> np.ndarray:
    """With every class counting alike."""
    with warnings.catch_warnings(action="ignore"):  # of convergence
        model = LogisticRegression(C=c, class_weight="balanced", max_iter=200)
        return model.fit(train.x, train.y).predict(x)


def after_combat(train: Rows, x: np.ndarray, sites: np.ndarray, setting: Any) -> np.ndarray:
    """`setting` is C, and whether the label is a covariate while ComBat is fitted."""
    c, protects_label = setting
    labels = train.y[:, None] == np.unique(train.y)[1:] if protects_label else None
    combat = ComBat.fit(train.x, train.sites, labels)
    harmonised = train._replace(x=combat.transform(train.x, train.sites))
    return logistic(harmonised, combat.transform(x, sites), sites, c)


PEERS: dict[str, tuple[Peer, Sequence[Any]]] = {
    "logistic": (logistic, PENALTIES),
    "combat": (after_combat, [(c, protects) for c in PENALTIES for protects in (False, True)]),
}


def tuned(peer: Peer, grid: Sequence[Any], train: Rows, folds: Sequence[Fold]) -> Any:
    """The setting with the best balanced accuracy over these folds of the training rows."""
    folds = [(fit, test) for fit, test in folds if len(set(train.y[fit])) > 1]
    if not folds:
        return grid[len(grid) // 2]
    truth = np.concatenate([train.y[test] for _, test in folds])

    def score(setting: Any) -> float:
        each = [peer(train.at(a), train.x[b], train.sites[b], setting) for a, b in folds]
        return float(recalls(np.concatenate(each), truth).mean())

    return max(grid, key=score)
