"""Mutual information between single dimensions and a class, from nearest neighbours (Ross, 2014).

The values are those of scikit-learn's `mutual_info_classif`. On a line the neighbours come from
sorting, which is many times faster than its trees.
"""

import numpy as np
from scipy.special import digamma
from sklearn.feature_selection import mutual_info_classif

from unbraid.core.errors import UnbraidError


def neighbour_information(
    code: np.ndarray, labels: np.ndarray, neighbours: int, seed: int
) -> np.ndarray:
    """Gives the (D,) mutual information in nats, from an (N, D) code and (N,) class numbers."""
    sizes = np.bincount(labels)[labels]
    if not (kept := sizes > 1).any():
        raise UnbraidError(
            "Mutual information needs classes with two or more samples. Give more samples."
        )
    varies = np.ptp(code, axis=0) > 0
    if sizes[kept].min() <= 2 * neighbours + 1:
        # scikit-learn rounds the distances in so small a class otherwise, which shifts its values.
        found = mutual_info_classif(code, labels, n_neighbors=neighbours, random_state=seed % 2**32)
        return np.where(varies, found, 0.0)
    code = code / np.where(varies, code.std(0), 1)
    noise = np.random.RandomState(seed % 2**32).standard_normal(code.shape)  # it breaks ties
    code = code + 1e-10 * np.maximum(1, np.abs(code).mean(0)) * noise
    nearer = [digamma(_nearer(values, labels[kept], neighbours)).mean() for values in code[kept].T]
    information = digamma(kept.sum()) + digamma(neighbours) - digamma(sizes[kept]).mean() - nearer
    return np.where(varies, np.maximum(information, 0), 0.0)


def _nearer(values: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Counts the points nearer to each than the `count`-th of its own class, itself included."""
    order = values.argsort()
    line, order = values[order], order[labels[order].argsort(kind="stable")]
    values, labels = values[order], labels[order]
    radius, windows = np.full(len(values), np.inf), len(values) - count
    firsts = np.where(labels[:windows] == labels[count:], values[:windows], -np.inf)
    # The nearest neighbours of a point lie in a row with it, some before and the rest after.
    for before in range(count + 1):
        own = slice(before, before + windows)
        reach = np.maximum(values[own] - firsts, values[count:] - values[own])
        radius[own] = np.minimum(radius[own], reach)
    start, stop = line.searchsorted(values - radius), line.searchsorted(values + radius, "right")
    on_edge = (values - line[start] >= radius).astype(int) + (line[stop - 1] - values >= radius)
    return np.maximum(stop - start - on_edge, 1)
