"""Pairs of samples that differ in few factors. Each draw is a pure function of its generator."""

import math
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from unbraid.core.errors import UnbraidError, log
from unbraid.core.seeds import stream
from unbraid.core.settings import Settings
from unbraid.data.dataset import Dataset, Pairs

_MAX_SUBSETS = 64
_LISTED_PAIRS = 400_000


class PairSettings(Settings):
    """The settings that start with `pairs.`."""

    k: PositiveInt = Field(1, description="The most factors in which a pair differs.")
    count: Literal["at-most", "exactly"] = Field(
        "at-most", description="Each pair's count is uniform from 1 to k, or is k."
    )


class Drawn(NamedTuple):
    """A batch of pairs. `rows` is (B, 2). `changed` is (B, factors), where factors are known."""

    rows: np.ndarray
    changes: np.ndarray
    changed: np.ndarray | None


def pair_sampler(
    dataset: Dataset, rows: np.ndarray, settings: PairSettings, seed: int
) -> "GridPairs | ListedPairs":
    """Makes a sampler from ready-made pairs, from a complete grid of factors, or from a search."""
    if dataset.pairs is not None:
        return _ready_made(dataset.pairs.within(rows), settings)
    levels = factor_levels(dataset, rows)
    if settings.k >= levels.shape[1]:
        raise UnbraidError(
            f"pairs.k is {settings.k}, but only {levels.shape[1]} of the factors vary, so a pair "
            "might share nothing. Lower pairs.k, or use a method without pairs, such as beta-tcvae."
        )
    sizes = tuple(int(size) for size in levels.max(0) + 1)
    if math.prod(sizes) == len(rows):
        places = np.ravel_multi_index(tuple(levels.T), sizes)
        if len(np.unique(places)) == len(rows):
            return GridPairs(rows[places.argsort()].reshape(sizes), settings.count == "exactly")
    return _search(rows, levels, settings, seed)


def factor_levels(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Gives each value's rank among its factor's values, as (rows, factors that vary)."""
    if dataset.factors is None:
        raise UnbraidError("Drawing pairs needs factors. Add `factors`, or bring `x1` and `x2`.")
    columns = dataset.factors.values[rows].T
    levels = np.stack([np.unique(column, return_inverse=True)[1] for column in columns], axis=1)
    return levels[:, levels.max(0) > 0]


class GridPairs:
    """A sampler on a complete grid: any sample, and a partner with some factors set otherwise."""

    def __init__(self, grid: np.ndarray, exactly: bool) -> None:
        self._grid, self._exactly = grid, exactly

    def draw(self, size: int, max_changes: int, rng: np.random.Generator) -> Drawn:
        """Draws pairs that differ in up to `max_changes` factors."""
        sizes = np.array(self._grid.shape)
        shape = (size, len(sizes))
        changes = rng.integers(max_changes if self._exactly else 1, max_changes + 1, size)
        changed = rng.random(shape).argsort(1) < changes[:, None]
        first = rng.integers(0, sizes, shape)
        second = (first + changed * rng.integers(1, sizes, shape)) % sizes
        rows = np.stack([self._grid[tuple(first.T)], self._grid[tuple(second.T)]], axis=1)
        return Drawn(rows, changes, changed)


class ListedPairs:
    """A sampler that draws from a list of pairs, with replacement."""

    def __init__(self, listed: Drawn, exactly: bool) -> None:
        self._listed, self._exactly = listed, exactly
        self._order = listed.changes.argsort(kind="stable")
        self._sorted = listed.changes[self._order]

    def draw(self, size: int, max_changes: int, rng: np.random.Generator) -> Drawn:
        """Draws pairs with up to `max_changes`, or the fewest there are when none has so few."""
        end = np.searchsorted(self._sorted, max(max_changes, self._sorted[0]), side="right")
        start = np.searchsorted(self._sorted, self._sorted[end - 1]) if self._exactly else 0
        picked = self._order[rng.integers(start, end, size)]
        rows, changes, changed = self._listed
        return Drawn(rows[picked], changes[picked], None if changed is None else changed[picked])


def _ready_made(pairs: Pairs, settings: PairSettings) -> ListedPairs:
    if not len(pairs.rows):
        raise UnbraidError("No whole pair is left to train on. Give more pairs.")
    changes = pairs.changes
    if changes is None:
        if not pairs.from_sequences:
            log.info(f"No k came with the pairs. Taking {settings.k}; --set pairs.k=N changes it")
        changes = np.full(len(pairs.rows), settings.k)
    elif changes.min() > settings.k:
        raise UnbraidError(f"No pair has a k of at most pairs.k = {settings.k}. Raise pairs.k.")
    return ListedPairs(Drawn(pairs.rows, changes, None), settings.count == "exactly")


def _search(rows: np.ndarray, levels: np.ndarray, settings: PairSettings, seed: int) -> ListedPairs:
    """Lists pairs in data that is no complete grid, evenly over counts and sets of factors."""
    rng, exactly = stream(seed, "pair search"), settings.count == "exactly"
    found, counts = [], set()
    for count in range(1, settings.k + 1):
        subsets = _subsets(levels.shape[1], count, rng)
        quota = _LISTED_PAIRS // settings.k // len(subsets)
        for subset in subsets:
            if len(pairs := _differing_in(levels, subset, quota, rng)):
                found.append(pairs)
                counts.add(count)
    if not counts or (exactly and settings.k not in counts):
        raise UnbraidError(
            f"No two samples differ in {settings.count.replace('-', ' ')} {settings.k} of the "
            "factors and agree in the rest. Round continuous factors to a few values, raise "
            "pairs.k, or use a method without pairs, such as beta-tcvae."
        )
    listed = np.concatenate(found)
    partnered = len(np.unique(listed))
    log.info(f"The factors form no complete grid; {partnered:,} samples have a partner")
    changed = levels[listed[:, 0]] != levels[listed[:, 1]]
    return ListedPairs(Drawn(rows[listed], changed.sum(1), changed), exactly)


def _subsets(factors: int, count: int, rng: np.random.Generator) -> list[list[int]]:
    if math.comb(factors, count) <= _MAX_SUBSETS:
        return [list(subset) for subset in combinations(range(factors), count)]
    return [rng.choice(factors, count, replace=False).tolist() for _ in range(_MAX_SUBSETS)]


def _differing_in(
    levels: np.ndarray, subset: list[int], quota: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws `quota` pairs, or none, that differ in every factor of the subset and in no other."""
    rest = np.delete(levels, subset, axis=1)
    order = np.lexsort(rest.T)
    family = np.r_[0, np.diff(rest[order], axis=0).any(1).cumsum()]
    sizes = np.bincount(family)
    starts = sizes.cumsum() - sizes
    with_kin = np.flatnonzero(sizes[family] > 1)
    if not len(with_kin):
        return np.empty((0, 2), np.int64)
    first = rng.choice(with_kin, 4 * quota)
    second = starts[family[first]] + rng.integers(sizes[family[first]])
    pairs = np.stack([order[first], order[second]], axis=1)
    ends = levels[:, subset][pairs]  # pair, member, factor
    pairs = pairs[(ends[:, 0] != ends[:, 1]).all(1)]
    return pairs[np.arange(quota) % len(pairs)] if len(pairs) else pairs
