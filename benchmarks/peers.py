"""The tools that people use now, for `real_data.py`. Each has a grid to be tuned over."""

import warnings

import numpy as np
import torch
from concept_erasure import LeaceEraser
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from unbraid.studies import peers
from unbraid.studies.peers import PENALTIES, Rows

_MAX_TREE_WIDTH = 300


def boosting(train: Rows, x: np.ndarray, sites: np.ndarray, depth: int) -> np.ndarray:
    """Gradient boosting. Embeddings and pixels are first cut to 64 principal components."""
    known = train.x
    if known.shape[1] > _MAX_TREE_WIDTH:
        axes = PCA(64, random_state=0).fit(known)
        known, x = axes.transform(known), axes.transform(x)
    trees = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=50, max_depth=depth, max_bins=32, l2_regularization=1.0
    )
    trees.set_params(max_features=0.3, class_weight="balanced", random_state=0)
    return trees.fit(known, train.y).predict(x)


def after_leace(train: Rows, x: np.ndarray, sites: np.ndarray, c: float) -> np.ndarray:
    """Logistic regression, once the site has been erased (Belrose et al., 2023)."""
    known, new = (torch.from_numpy(part).double() for part in (train.x, x))
    one_hot = torch.from_numpy(train.sites[:, None] == np.unique(train.sites)).double()
    erase = LeaceEraser.fit(known, one_hot)
    return peers.logistic(train._replace(x=erase(known).numpy()), erase(new).numpy(), sites, c)


def group_balanced(train: Rows, x: np.ndarray, sites: np.ndarray, c: float) -> np.ndarray:
    """DFR's linear layer (Kirichenko et al., 2023), by weights: every cell of a class counts alike.

    Subsampling to the smallest cell, as DFR does, would leave two rows of each on some sets.
    """
    cell = np.unique(np.c_[train.y, train.sites], axis=0, return_inverse=True)[1].ravel()
    weights = 1 / np.bincount(cell)[cell]
    weights /= np.bincount(train.y, weights)[train.y]
    with warnings.catch_warnings(action="ignore"):  # of convergence
        model = LogisticRegression(C=c, max_iter=200)
        return model.fit(train.x, train.y, weights / weights.mean()).predict(x)


PEERS = peers.PEERS | {
    "boosting": (boosting, (2, 5)),
    "leace": (after_leace, PENALTIES),
    "balanced": (group_balanced, PENALTIES),
}
