"""Ways to hold rows out, with scikit-learn's interface. Its own splitters can take their place."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from unbraid.core.errors import UnbraidError, log
from unbraid.core.seeds import stream
from unbraid.data.dataset import Part

MAX_HELD_OUT = 10_000
FACTOR_DRAWS = 15_000  # the literature's 10,000 points to fit a metric and 5,000 to test it
Positions = Iterator[tuple[np.ndarray, np.ndarray]]


class Splitter(Protocol):
    """A way to hold rows out. A subclass that makes several splits says how many."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Positions:
        """Yields for each split the positions in X that train and those that are held out."""

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Counts the splits that `split` gives."""
        return 1


@dataclass(frozen=True)
class StratifiedHoldOut(Splitter):
    """A hold-out of a share of each class. Groups stay whole, and mixed ones are one stratum."""

    share: float = 0.2
    seed: int = 0

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Positions:
        classes = np.zeros(len(X), int) if y is None else np.unique(y, return_inverse=True)[1]
        groups = np.arange(len(X)) if groups is None else groups
        _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
        strata = classes[firsts]
        strata[group[classes != strata[group]]] = -1
        held = _held_out(strata, self.share, self.seed)[group]
        yield np.flatnonzero(~held), np.flatnonzero(held)


@dataclass(frozen=True)
class PredefinedParts(Splitter):
    """The data's own split: `parts` has a `Part` for each sample."""

    parts: np.ndarray

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Positions:
        if Part.TRAIN not in self.parts:
            raise UnbraidError(
                "The data has a validation and a test part, but none to train on. Add it."
            )
        held = Part(self.parts.max())
        spare = " The validation part is not used." if len(set(self.parts)) == 3 else ""
        name = held.name.lower()
        log.info(f"Using the data's own split, and holding out its {name} part.{spare}")
        yield np.flatnonzero(self.parts == Part.TRAIN), np.flatnonzero(self.parts == held)


@dataclass(frozen=True)
class PairHoldOut(Splitter):
    """A hold-out of a share of the (P, 2) `pairs` of positions."""

    pairs: np.ndarray
    share: float = 0.2
    seed: int = 0

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Positions:
        pairs = self.pairs
        held = np.unique(pairs[_held_out(np.zeros(len(pairs)), self.share, self.seed)])
        train = np.setdiff1d(pairs, held)
        # Where pairs share their samples, holding out may leave no whole pair.
        whole = np.isin(pairs, train).all(1).sum() >= len(pairs) / 3
        yield (train, held) if whole else (np.unique(pairs), held[:0])


@dataclass(frozen=True)
class FactorDraws(Splitter):
    """The standard protocol for factors: train on the whole grid, and score draws from it."""

    seed: int = 0

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Positions:
        yield np.arange(len(X)), stream(self.seed, "split").permutation(len(X))[:FACTOR_DRAWS]


def _held_out(classes: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Marks a share of each class: at least one of its samples, but never its last."""
    share, rng = min(share, MAX_HELD_OUT / max(1, len(classes))), stream(seed, "split")
    held = np.zeros(len(classes), bool)
    for value in np.unique(classes) if share else ():
        members = rng.permutation(np.flatnonzero(classes == value))
        held[members[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    return held
