"""Which rows train the model, and which are held out to score it."""

from typing import NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError, log
from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import Dataset, Part

MAX_HELD_OUT = 10_000
FACTOR_DRAWS = 15_000  # the literature's 10,000 points to fit a metric and 5,000 to test it


class Split(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray


def split_rows(dataset: Dataset, share: float, seed: int, max_train: int | None = None) -> Split:
    """The data's own split where it has one, and otherwise a seeded one."""
    rows, rng = dataset.rows, stream(seed, "split")
    if dataset.parts is not None and len(set(dataset.parts[rows])) > 1:
        split = _given(rows, dataset.parts[rows])
    elif dataset.pairs is not None:
        pairs = dataset.pairs.within(rows).rows
        held = np.unique(pairs[_held_out(np.zeros(len(pairs)), share, rng)])
        train = np.setdiff1d(pairs, held)
        # Where pairs share their samples, holding out may leave no whole pair.
        whole = len(dataset.pairs.within(train).rows) >= len(pairs) / 3
        split = Split(train, held) if whole else Split(np.unique(pairs), rows[:0])
    elif dataset.labels is None and dataset.factors is not None:
        # The standard protocol trains on the whole grid, and scores uniform draws from it.
        split = Split(rows, rng.permutation(rows)[:FACTOR_DRAWS])
    else:
        classes = np.zeros(len(rows)) if dataset.labels is None else dataset.labels.numbers[rows]
        duplicate_of = rows if dataset.duplicate_of is None else dataset.duplicate_of[rows]
        _, firsts, family = np.unique(duplicate_of, return_index=True, return_inverse=True)
        held = _held_out(classes[firsts], share, rng)[family]
        split = Split(rows[~held], rows[held])
    if dataset.duplicate_of is not None and (dataset.labels or not dataset.factors):
        split = _without_repeats(split, dataset.duplicate_of)
    if len(split.train) < 2:
        raise UnbraidError(f"{len(split.train)} sample(s) are left to train on. Give at least two.")
    return Split(at_most(split.train, max_train or len(rows), seed), split.held_out)


def _without_repeats(split: Split, duplicate_of: np.ndarray) -> Split:
    """Where the data's own split parts a text from its repeat, only the training one stays."""
    known = np.isin(duplicate_of[split.held_out], duplicate_of[split.train])
    if known.any():
        log.info(f"{known.sum():,} held-out texts repeat one from training, and are not scored")
    return Split(split.train, split.held_out[~known])


def _given(rows: np.ndarray, parts: np.ndarray) -> Split:
    if Part.TRAIN not in parts:
        raise UnbraidError(
            "The data has a validation and a test part, but none to train on. Add it."
        )
    held = Part(parts.max())
    spare = " The validation part is not used." if len(set(parts)) == 3 else ""
    log.info(f"Using the data's own split, and holding out its {held.name.lower()} part.{spare}")
    return Split(rows[parts == Part.TRAIN], rows[parts == held])


def _held_out(classes: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Marks a share of each class: at least one of its samples, but never its last."""
    share = min(share, MAX_HELD_OUT / max(1, len(classes)))
    held = np.zeros(len(classes), bool)
    for value in np.unique(classes) if share else ():
        members = rng.permutation(np.flatnonzero(classes == value))
        held[members[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    return held
