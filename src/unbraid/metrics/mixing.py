"""How well cells' batches mix and their types stay apart, scaled as in scIB (Luecken et al., 2022).

The local inverse Simpson index, LISI, is the effective number of categories among a cell's
neighbours (Korsunsky et al., 2019).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, softmax
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

from unbraid.core.grouping import numbered

NEIGHBOURS, _PERPLEXITY = 90, 30  # the customary ones. The first counts the cell itself
_HALVINGS, _RANGE = 30, 20.0  # of the search for the log of each kernel's sharpness


class Mixing(NamedTuple):
    """Scores from 0 to 1, of which higher is better. The last two need types.

    Attributes:
        ilisi: the batches' median LISI, from one batch to all.
        clisi: the types', from all types to one.
        silhouette: the types' mean silhouette width.
    """

    ilisi: float
    clisi: float | None
    silhouette: float | None


def mixing(z: np.ndarray, batches: np.ndarray, types: np.ndarray | None = None) -> Mixing:
    """Scores an (N, D) embedding of over `NEIGHBOURS` cells, from two batches or more."""
    distances, neighbours = NearestNeighbors(n_neighbors=NEIGHBOURS - 1).fit(z).kneighbors()
    weights = _kernel(distances / (distances.mean() or 1))

    def lisi(categories: np.ndarray) -> float:
        near = (categories := numbered(categories))[neighbours]
        shares = np.zeros((len(z), categories.max() + 1))
        np.add.at(shares, (np.arange(len(z))[:, None], near), weights)
        return float((np.median(1 / np.square(shares).sum(1)) - 1) / categories.max())

    if types is None or not 1 < len(set(types)) < len(z):
        return Mixing(lisi(batches), None, None)
    return Mixing(lisi(batches), 1 - lisi(types), float(silhouette_score(z, types) + 1) / 2)


def _kernel(distances: np.ndarray) -> np.ndarray:
    """Weighs each row's neighbours by exp(-β distance), with the β that gives the perplexity."""
    log_beta, step = np.zeros((len(distances), 1)), _RANGE
    for _ in range(_HALVINGS):
        weights, step = softmax(-np.exp(log_beta) * distances, 1), step / 2
        log_beta += step * np.sign(entr(weights).sum(1, keepdims=True) - np.log(_PERPLEXITY))
    return weights
