"""Metrics built on mutual information."""

from typing import Any

import numpy as np
from scipy.stats import entropy, iqr

from unbraid.core.errors import UnbraidError
from unbraid.metrics.explicitness import explicitness
from unbraid.metrics.few_rows import check_rows
from unbraid.metrics.neighbours import neighbour_information
from unbraid.metrics.points import BINS, Points, as_matrix, binned, checked, ratio, top_gap


def _entropies(levels: np.ndarray) -> np.ndarray:
    return np.array([entropy(np.bincount(column)) for column in levels.T])


def _binned_information(points: Points) -> np.ndarray:
    """Gives (D, K) plug-in mutual information, in nats, between binned dimensions and factors."""
    bins, own = binned(points.code), _entropies(points.levels)
    joint = np.stack([_entropies(points.levels * BINS + column[:, None]) for column in bins.T])
    information = _entropies(bins)[:, None] + own - joint
    return np.where(information > 1e-12, information, 0.0)


def mig(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Gives the mutual information gap (Chen et al., 2018): whether each factor has one dimension.

    For each factor, it is how much more the best dimension says of it than the second best.

    Args:
        code: (N, D), the code of each sample.
        factors: (N, K), its true factors.
        details: give a `Details` in place of the score.
        seed: of the choice of points, where there are over 10,000.

    Returns:
        A score from 0 to 1. The matrix of its details is mutual information over entropy.

    Examples:
        >>> import numpy as np
        >>> import unbraid
        >>> factors = np.indices((4, 5)).reshape(2, -1).T.repeat(10, axis=0)
        >>> round(unbraid.metrics.mig(factors, factors), 2)  # a dimension for each factor
        1.0
        >>> round(unbraid.metrics.mig(np.tile(factors, 2), factors), 2)  # two for each
        0.0
    """
    points = checked("MIG", code, factors, min_dimensions=2).standard_sample(seed)
    matrix = ratio(_binned_information(points), _entropies(points.levels))
    gaps = top_gap(matrix)
    check_rows("MIG", points, gaps.mean())
    return points.result(details, gaps.mean(), matrix, gaps)


def modularity(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Gives modularity (Ridgeway and Mozer, 2018): whether each dimension tells of one factor only.

    All dimensions count, unused ones too.

    Args:
        code: (N, D), the code of each sample.
        factors: (N, K), its true factors.
        details: give a `Details` in place of the score.
        seed: of the choice of points, where there are over 10,000.

    Returns:
        A score from 0 to 1. The matrix of its details is the mutual information, and a factor
        scores as its most informative dimension.
    """
    points = checked("Modularity", code, factors, min_factors=2).standard_sample(seed)
    matrix = _binned_information(points)
    best, rivals = np.square(matrix).max(1), matrix.shape[1] - 1
    scores = ratio(best * rivals - (np.square(matrix).sum(1) - best), best * rivals)
    return points.result(details, scores.mean(), matrix, scores[matrix.argmax(0)])


def infomec(code: Any, factors: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Gives InfoM (Hsu et al., 2023): whether each dimension in use tells of one factor only.

    Args:
        code: (N, D), the code of each sample.
        factors: (N, K), its true factors.
        details: give a `Details` in place of the score.
        seed: of the choice of points, where there are over 10,000.

    Returns:
        InfoM, from 0 to 1. The parts of its details are `info_m`, `info_e` (explicitness) and
        `info_c` (compactness). The matrix is mutual information over entropy, and a factor's score
        is its compactness.
    """
    points = checked("InfoMEC", code, factors, min_factors=2).standard_sample(seed)
    varies = np.ptp(points.code, axis=0) > 0
    standard = ratio(points.code - points.code.mean(0), points.code.std(0) * varies)
    columns = [neighbour_information(standard, factor, 10, seed) for factor in points.levels.T]
    matrix = ratio(np.stack(columns, 1), _entropies(points.levels))
    spread = iqr(points.code, axis=0)
    active = matrix[spread > 0.1 * spread.max()]
    info_m = _concentration(active).mean() if len(active) else 0.0
    if not details:
        return float(info_m)
    compactness = _concentration(active.T) if len(active) else np.zeros(matrix.shape[1])
    info_e = np.mean([explicitness(standard, factor) for factor in points.levels.T])
    check_rows("InfoMEC", points, float(info_e), chance=0)
    parts = {"info_m": info_m, "info_e": info_e, "info_c": compactness.mean()}
    return points.result(True, info_m, matrix, compactness, **parts)


def _concentration(matrix: np.ndarray) -> np.ndarray:
    """Gives the largest entry's share of each row, rescaled so that an even spread is 0."""
    even = 1 / matrix.shape[1]
    share = ratio(matrix.max(1), matrix.sum(1))
    return share if even == 1 else np.maximum(share - even, 0) / (1 - even)


def gmig(content: Any, style: Any, labels: Any, *, details: bool = False, seed: int = 0) -> Any:
    """Gives CLEAR's group MIG (Eq. 10): how much more the content says of the label than the style.

    It is the mean mutual information of a content dimension with the label, less that of a style
    dimension, over the label's entropy. Published figures use codes that are sampled from the
    posterior. Posterior means give much higher ones.

    Args:
        content: (N, C), the content code of each sample.
        style: (N, S), its style code.
        labels: (N,) classes.
        details: give a `Details` in place of the score.
        seed: of the noise that breaks ties between neighbours.

    Returns:
        A score from -1 to 1. The parts of its details are the two means, `content` and `style`.

    Examples:
        >>> import numpy as np
        >>> import unbraid
        >>> labels = np.arange(600) % 3
        >>> noise, style = np.random.default_rng(0).normal(size=(2, 600, 4))
        >>> round(unbraid.metrics.gmig(10 * labels[:, None] + noise, style, labels), 1)
        1.0
    """
    content, style = as_matrix(content, "content"), as_matrix(style, "style")
    classes = np.unique(np.asarray(labels).reshape(-1), return_inverse=True)[1]
    if not len(content) == len(style) == len(classes) or classes.max() == 0:
        raise UnbraidError(
            "gMIG needs content, style and labels of one length, with two or more classes."
        )
    code, column = np.hstack([content, style]), classes[:, None]
    shares = neighbour_information(code, classes, 3, seed) / _entropies(column)
    inside, outside = shares[: content.shape[1]].mean(), shares[content.shape[1] :].mean()
    points = Points(code, column, column, np.array([True]))
    gap = np.array([inside - outside])
    return points.result(details, gap[0], shares[:, None], gap, content=inside, style=outside)
