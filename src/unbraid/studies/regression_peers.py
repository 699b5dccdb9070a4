"""What a user would try to predict a number: ridge regression, with and without ComBat."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from unbraid.sites.harmonizing.combat import ComBat
from unbraid.splits.folds import Fold
from unbraid.studies.peers import Peer, Rows

_PENALTIES = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0)  # times the number of features


def ridge(train: Rows, x: np.ndarray, sites: np.ndarray, penalty: float) -> np.ndarray:
    """On the features as they are."""
    return Ridge(penalty * x.shape[1]).fit(train.x, train.y).predict(x)


def after_combat(train: Rows, x: np.ndarray, sites: np.ndarray, setting: Any) -> np.ndarray:
    """`setting` is the penalty, whether the target is a covariate, and whether new sites are moved.

    Their targets are unknown, so moving them takes their mean target out with the site.
    """
    penalty, protects, moves = setting
    combat = ComBat.fit(train.x, train.sites, train.y[:, None] if protects else None)
    harmonised = train._replace(x=combat.transform(train.x, train.sites))
    return ridge(harmonised, combat.transform(x, sites) if moves else x, sites, penalty)


_WAYS = ((False, True), (True, True), (True, False))
PEERS: dict[str, tuple[Peer, Sequence[Any]]] = {
    "ridge": (ridge, _PENALTIES),
    "combat": (after_combat, [(penalty, *way) for penalty in _PENALTIES for way in _WAYS]),
}


def tuned(peer: Peer, grid: Sequence[Any], train: Rows, folds: Sequence[Fold]) -> Any:
    """The setting with the least absolute error over these folds of the training rows."""

    def error(setting: Any) -> float:
        each = (
            peer(train.at(a), train.x[b], train.sites[b], setting) - train.y[b] for a, b in folds
        )
        return sum(np.abs(errors).sum() for errors in each)

    return min(grid, key=error) if folds else grid[len(grid) // 2]
