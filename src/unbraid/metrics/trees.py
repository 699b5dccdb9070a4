"""Least-squares trees of depth three, compiled, whose splits are those of a full search.

A histogram of the residuals bounds the gain of every cut inside a bin. So only the few bins that
could hold the best cut are searched point by point.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np

_DEPTH, _BINS = 3, 96
_LEAVES = 2**_DEPTH
_SAME_VALUE = 1e-7
_PURE = float(np.finfo(np.float64).eps)
_NEGATIVE, _POSITIVE, _COUNT = range(3)  # what a histogram sums in each bin
_F = TypeVar("_F", bound=Callable[..., Any])


def _compiled(function: _F) -> _F:
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles it again
        compiled.enable_caching()
    return cast(_F, compiled)


class SortedCode(NamedTuple):
    """A code of N training points, sorted once for all trees.

    Attributes:
        columns: (D, points), the training points and then those that are only predicted.
        order: (D, N), the training points from least to greatest; `ordered` has their values.
        edges: (D, bins + 1), the places in `order` where the bins begin. Ties share a bin.
        bins: (N, D), each point's bin.
    """

    columns: np.ndarray
    order: np.ndarray
    ordered: np.ndarray
    edges: np.ndarray
    bins: np.ndarray


def sorted_code(code: np.ndarray, test_code: np.ndarray) -> SortedCode:
    """Sorts (N, D) training points, and keeps others beside them to predict."""
    count, columns = len(code), np.ascontiguousarray(np.vstack([code, test_code]).T, np.float32)
    order = columns[:, :count].argsort(axis=1, kind="stable").astype(np.uint32)
    ordered = np.take_along_axis(columns, order, axis=1).astype(np.float64)
    edges, bins = np.empty((len(columns), _BINS + 1), np.int64), np.empty(code.shape, np.uint8)
    for dimension, values in enumerate(ordered):
        rises = np.flatnonzero(np.r_[True, values[1:] > values[:-1] + _SAME_VALUE, True])
        edges[dimension] = rises[rises.searchsorted(np.linspace(0, count, _BINS + 1))]
        bins[order[dimension], dimension] = np.arange(_BINS).repeat(np.diff(edges[dimension]))
    return SortedCode(columns, order, ordered, edges, bins)


@_compiled
def add_tree(
    code: SortedCode,
    turns: np.ndarray,
    target: np.ndarray,
    share: np.ndarray,
    rate: float,
    scores: np.ndarray,
    importance: np.ndarray,
) -> None:
    """Fits a tree to `target` less `share`, and adds its Newton step to `scores`.

    Of equal splits, that whose dimension comes first in `turns` wins. A split moves the smaller
    side to a new node, so that only those points need be counted again.
    """
    residual, node, nodes = target - share, np.zeros(len(scores), np.uint8), 1
    histograms, squares = np.zeros((_LEAVES, len(turns), _BINS, 3)), np.zeros(_LEAVES)
    root = histograms[0]
    root[:, :, _COUNT] = code.edges[:, 1:] - code.edges[:, :-1]
    for point in range(len(residual)):
        sign, value = np.uint8(target[point]), residual[point]
        squares[0] += value * value
        for dimension in range(len(turns)):
            root[dimension, code.bins[point, dimension], sign] += value
    is_leaf = np.zeros(_LEAVES, np.bool_)
    for level in range(_DEPTH):
        for old in range(nodes):
            if is_leaf[old]:
                continue
            gain, dimension, cut, few_above = _best_split(
                code, turns, residual, node, old, histograms[old], squares[old]
            )
            if dimension < 0:
                is_leaf[old] = True
                continue
            importance[dimension] += gain
            _move(code.columns[dimension], cut, few_above, node, np.uint8(old), np.uint8(nodes))
            if level < _DEPTH - 1:
                squares[nodes] = _count(code.bins, target, residual, node, nodes, histograms[nodes])
                squares[old] -= squares[nodes]
                histograms[old] -= histograms[nodes]
            nodes += 1
    slope, curvature = np.zeros(_LEAVES), np.zeros(_LEAVES)
    for point in range(len(residual)):
        slope[node[point]] += residual[point]
        curvature[node[point]] += share[point] * (1 - share[point])
    leaves = np.where(curvature > 1e-150, rate * slope / curvature, 0.0)
    for point in range(len(node)):
        scores[point] += leaves[node[point]]


@_compiled
def _move(
    column: np.ndarray, cut: float, above: bool, node: np.ndarray, old: np.uint8, new: np.uint8
) -> None:
    for point in range(len(node)):
        moves = (node[point] == old) & ((column[point] > cut) == above)
        node[point] = new if moves else node[point]


@_compiled
def _count(
    bins: np.ndarray,
    target: np.ndarray,
    residual: np.ndarray,
    node: np.ndarray,
    which: int,
    histogram: np.ndarray,
) -> float:
    """Fills a node's histogram, and gives the sum of its squared residuals."""
    square = 0.0
    for point in range(len(residual)):
        if node[point] == which:
            sign, value = np.uint8(target[point]), residual[point]
            square += value * value
            for dimension in range(len(histogram)):
                histogram[dimension, bins[point, dimension], sign] += value
                histogram[dimension, bins[point, dimension], _COUNT] += 1
    return square


@_compiled
def _best_split(
    code: SortedCode,
    turns: np.ndarray,
    residual: np.ndarray,
    node: np.ndarray,
    which: int,
    histogram: np.ndarray,
    square: float,
) -> tuple[float, int, float, bool]:
    """Gives the gain, the dimension (-1 for none), the cut, and whether fewer points lie above it.

    With `left` points below a cut, whose residuals exceed the node's mean by `excess` in all, the
    gain is size * excess^2 / (left * (size - left)).
    """
    size = histogram[0, :, _COUNT].sum()
    mean = histogram[0, :, :_COUNT].sum() / size
    if size < 2 or square / size - mean**2 <= _PURE:
        return 0.0, -1, 0.0, False
    lefts, excesses = np.zeros((2, len(turns), _BINS + 1))
    least = 0.0  # what some cut between two bins gains, so that the search can pass over most
    for turn in turns:
        left = excess = 0.0
        for b in range(_BINS):
            negative, positive, count = histogram[turn, b]
            left, excess = left + count, excess + (negative + positive - count * mean)
            lefts[turn, b + 1], excesses[turn, b + 1] = left, excess
            if excess * excess > least * left * (size - left) and 0 < left < size:
                least = excess * excess / (left * (size - left))
    best, dimension, first_above, below = least * (1 - 1e-6) - 1e-300, -1, 0, 0.0
    for turn in turns:
        points, values = code.order[turn], code.ordered[turn]
        for b in range(_BINS):
            negative, positive, count = histogram[turn, b]
            left, excess, drift = lefts[turn, b], excesses[turn, b], count * mean
            reach = max(excess + positive - min(drift, 0), max(drift, 0) - negative - excess)
            fewest, most = max(left, 1), min(left + count - 1, size - 1)
            if not count or reach * reach <= best * min(
                fewest * (size - fewest), most * (size - most)
            ):
                continue
            last = -np.inf
            for place in range(code.edges[turn, b], code.edges[turn, b + 1]):
                if node[points[place]] != which:
                    continue
                sides = left * (size - left)
                if excess * excess > best * sides and left and values[place] > last + _SAME_VALUE:
                    best, dimension, first_above, below = excess * excess / sides, turn, place, left
                left, excess = left + 1, excess + (residual[points[place]] - mean)
                last = values[place]
    if dimension < 0:
        return 0.0, -1, 0.0, False
    last_below = first_above - 1
    while node[code.order[dimension, last_below]] != which:
        last_below -= 1
    cut = (code.ordered[dimension, last_below] + code.ordered[dimension, first_above]) / 2
    return best * size, dimension, cut, 2 * below > size
