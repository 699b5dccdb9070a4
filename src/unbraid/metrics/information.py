"""Metrics built on mutual information."""

import warnings
from typing import Any

import numpy as np
from scipy.stats import entropy, iqr
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from unbraid.core.errors import UnbraidError
from unbraid.metrics.points import BINS, Points, as_matrix, binned, checked, ratio, top_gap


def _entropies(levels: np.ndarray) -> np.ndarray:
    return np.array([entropy(np.bincount(column)) for column in levels.T])


def _binned_information(points: Points) -> np.ndarray:
    """(D, K) plug-in mutual information, in nats, between binned dimensions and factors."""
    bins, own = binned(points.code), _entropies(points.levels)
    joint = np.stack([_entropies(points.levels * BINS + column[:, None]) for column in bins.T])
    information = _entropies(bins)[:, None] + own - joint
    return np.where(information > 1e-12, information, 0.0)


def mig(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Mutual information gap (Chen et al., 2018). The matrix is information over entropy."""
    points = checked("MIG", code, factors, min_dimensions=2).standard_sample(seed)
    matrix = ratio(_binned_information(points), _entropies(points.levels))
    gaps = top_gap(matrix)
    return points.result(details, gaps.mean(), matrix, gaps)


def modularity(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Modularity (Ridgeway and Mozer, 2018), over all dimensions, dead ones too.

    The matrix is the mutual information. A factor scores as its most informative dimension.
    """
    points = checked("Modularity", code, factors, min_factors=2).standard_sample(seed)
    matrix = _binned_information(points)
    best, rivals = np.square(matrix).max(1), matrix.shape[1] - 1
    scores = ratio(best * rivals - (np.square(matrix).sum(1) - best), best * rivals)
    return points.result(details, scores.mean(), matrix, scores[matrix.argmax(0)])


def infomec(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """InfoM (Hsu et al., 2023). The parts are `info_m`, `info_e` and `info_c`.

    The matrix is information over entropy, and a factor's score is its compactness.
    """
    points = checked("InfoMEC", code, factors, min_factors=2).standard_sample(seed)
    standard = ratio(
        points.code - points.code.mean(0), points.code.std(0) * (np.ptp(points.code, axis=0) > 0)
    )
    columns = [_neighbour_information(standard, factor, 10, seed) for factor in points.levels.T]
    matrix = ratio(np.stack(columns, 1), _entropies(points.levels))
    spread = iqr(points.code, axis=0)
    active = matrix[spread > 0.1 * spread.max()]
    info_m = _concentration(active).mean() if len(active) else 0.0
    if not details:
        return float(info_m)
    compactness = _concentration(active.T) if len(active) else np.zeros(matrix.shape[1])
    info_e = np.mean([_explicitness(standard, factor) for factor in points.levels.T])
    return points.result(
        True, info_m, matrix, compactness, info_m=info_m, info_e=info_e, info_c=compactness.mean()
    )


def _concentration(matrix: np.ndarray) -> np.ndarray:
    """The largest entry's share of each row, rescaled so that an even spread is 0."""
    even = 1 / matrix.shape[1]
    share = ratio(matrix.max(1), matrix.sum(1))
    return share if even == 1 else np.maximum(share - even, 0) / (1 - even)


def _explicitness(code: np.ndarray, factor: np.ndarray) -> float:
    classes = len(np.unique(factor))
    if classes < 2:
        return 0.0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # separable classes have no optimum
        model = LogisticRegression(C=np.inf, class_weight="balanced").fit(code, factor)
    # Given only zeros, a class-balanced model predicts every class alike.
    return float(1 - log_loss(factor, model.predict_proba(code)) / np.log(classes))


def _neighbour_information(
    code: np.ndarray, labels: np.ndarray, neighbours: int, seed: int
) -> np.ndarray:
    if np.bincount(labels).max() < 2:
        raise UnbraidError(
            "Mutual information needs classes with two or more samples. Give more samples."
        )
    found = mutual_info_classif(code, labels, n_neighbors=neighbours, random_state=seed % 2**32)
    return np.where(np.ptp(code, axis=0) > 0, found, 0.0)


def gmig(content: Any, style: Any, labels: Any, *, details: bool = False, seed: int = 0) -> Any:
    """CLEAR's group MIG (its Eq. 10): the label's information in content less that in style.

    Published figures use sampled codes. Posterior means give much higher ones.
    """
    content, style = as_matrix(content, "content"), as_matrix(style, "style")
    classes = np.unique(np.asarray(labels).reshape(-1), return_inverse=True)[1]
    if not len(content) == len(style) == len(classes) or classes.max() == 0:
        raise UnbraidError(
            "gMIG needs content, style and labels of one length, with two or more classes."
        )
    code, column = np.hstack([content, style]), classes[:, None]
    shares = _neighbour_information(code, classes, 3, seed) / _entropies(column)
    inside, outside = shares[: content.shape[1]].mean(), shares[content.shape[1] :].mean()
    points = Points(code, column, column, np.array([True]))
    gap = inside - outside
    return points.result(
        details, gap, shares[:, None], np.array([gap]), content=inside, style=outside
    )
