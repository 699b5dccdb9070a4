"""scikit-learn's default GradientBoostingClassifier, compiled, on columns that are sorted once.

The estimator is part of DCI's definition, and other libraries' boosting shifts the score by up to
0.1. This is the same algorithm; only the tie-breaking between equal splits differs.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy.special import expit, softmax

from unbraid.core.seeds import stream

_ROUNDS, _DEPTH, _RATE = 100, 3, 0.1
_NODES = 2 ** (_DEPTH + 1)  # numbered from 1; node n has the children 2n and 2n + 1
_SAME_VALUE = 1e-7
_PURE = float(np.finfo(np.float64).eps)


class Boosted(NamedTuple):
    """Each dimension's importance, and the predicted factor for both sets of points."""

    importance: np.ndarray
    train_guesses: np.ndarray
    test_guesses: np.ndarray


def boost(code: np.ndarray, factor: np.ndarray, test_code: np.ndarray, seed: int) -> Boosted:
    """Fits the trees to one factor, from the (N, D) code."""
    values, classes = np.unique(factor, return_inverse=True)
    count, rng = len(factor), stream(seed, "boosting")
    columns = np.ascontiguousarray(np.vstack([code, test_code]).T, np.float32)  # dimension, point
    order = columns[:, :count].argsort(axis=1, kind="stable").astype(np.uint32)
    ordered = np.take_along_axis(columns, order, axis=1)
    targets = np.eye(len(values))[:, classes]  # class, point
    scores = np.log(targets.mean(1, keepdims=True)).repeat(columns.shape[1], axis=1)
    binary = len(values) == 2  # one logistic tree a round, for the second class
    rate = _RATE if binary else _RATE * (len(values) - 1) / len(values)
    importance = np.zeros(len(columns))
    for _ in range(_ROUNDS):
        known = scores[:, :count]
        shares = expit(known - known[0]) if binary else softmax(known, axis=0)
        for k in range(int(binary), len(values)):
            turns = rng.permutation(len(columns))
            target, share = targets[k], shares[k]
            _add_tree(columns, order, ordered, turns, target, share, rate, scores[k], importance)
    guesses = values[scores.argmax(0)]
    return Boosted(importance / (importance.sum() or 1), guesses[:count], guesses[count:])


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _add_tree(
    columns: np.ndarray,
    order: np.ndarray,
    ordered: np.ndarray,
    turns: np.ndarray,
    target: np.ndarray,
    share: np.ndarray,
    rate: float,
    scores: np.ndarray,
    importance: np.ndarray,
) -> None:
    """Fits one least-squares tree to the residual, a level at a time, and adds it to the scores."""
    residual = target - share
    node = np.ones(columns.shape[1], np.uint8)
    for level in range(_DEPTH):
        size, total, square = np.zeros(_NODES), np.zeros(_NODES), np.zeros(_NODES)
        for point in range(len(residual)):
            size[node[point]] += 1
            total[node[point]] += residual[point]
            square[node[point]] += residual[point] ** 2
        gain, dimension, cut = _best_splits(order, ordered, turns, residual, node, size, total)
        for n in range(2**level, 2 ** (level + 1)):
            if dimension[n] >= 0 and square[n] / size[n] - (total[n] / size[n]) ** 2 > _PURE:
                importance[dimension[n]] += gain[n]
            else:
                dimension[n] = -1
        for point in range(len(node)):  # an unsplit node passes all its points to the left
            n = node[point]
            node[point] = 2 * n + (dimension[n] >= 0 and columns[dimension[n], point] > cut[n])
    slope, curvature, size = np.zeros(_NODES), np.zeros(_NODES), np.zeros(_NODES)
    for point in range(len(residual)):
        slope[node[point]] += residual[point]
        curvature[node[point]] += share[point] * (1 - share[point])
        size[node[point]] += 1
    leaves = np.where(curvature > 1e-150 * size, rate * slope / curvature, 0.0)
    for point in range(len(node)):
        scores[point] += leaves[node[point]]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _best_splits(
    order: np.ndarray,
    ordered: np.ndarray,
    turns: np.ndarray,
    residual: np.ndarray,
    node: np.ndarray,
    size: np.ndarray,
    total: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every node at once, the cut that most lowers the squared error."""
    best, dimension, threshold = np.full(_NODES, -1.0), np.full(_NODES, -1), np.zeros(_NODES)
    mean = total / np.maximum(size, 1)
    for turn in turns:
        seen, excess, last = np.zeros(_NODES), np.zeros(_NODES), np.full(_NODES, np.inf)
        points, values = order[turn], ordered[turn]
        for place in range(len(points)):
            point, value = points[place], np.float64(values[place])
            n = node[point]
            left, ahead = seen[n], excess[n]
            # The gain is size * excess^2 / (left * right); multiplying out saves a division.
            sides = left * (size[n] - left)
            if ahead * ahead > best[n] * sides and value > last[n] + _SAME_VALUE:
                best[n], dimension[n] = ahead * ahead / sides, turn
                threshold[n] = (last[n] + value) / 2
            seen[n], excess[n], last[n] = left + 1, ahead + (residual[point] - mean[n]), value
    return best * size, dimension, threshold
