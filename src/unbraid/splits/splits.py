"""Which rows train the model, and which are held out to score it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import MISSING, Dataset
from unbraid.splits import splitters
from unbraid.splits.splitters import Splitter

_MAX_HELD_VALUES = 2**26


class Split(NamedTuple):
    """The numbers of the rows that train, and of those that are held out."""

    train: np.ndarray
    held_out: np.ndarray


def default_splitter(dataset: Dataset, share: float, seed: int) -> Splitter:
    """Picks the data's own split where it has one, and otherwise a seeded one."""
    rows = dataset.rows
    if dataset.parts is not None and len(set(dataset.parts[rows])) > 1:
        return splitters.PredefinedParts(dataset.parts[rows])
    if dataset.parts is not None and len(set(dataset.parts)) > 1:
        warn("Only one part of the data's own split has usable samples, so a seeded split is made.")
    if dataset.subjects is None and dataset.pairs is not None:
        positions = rows.searchsorted(dataset.pairs.within(rows).rows)
        return splitters.PairHoldOut(positions, share, seed)
    if dataset.subjects is None and dataset.labels is None and dataset.factors is not None:
        return splitters.FactorDraws(seed)
    return splitters.StratifiedHoldOut(share, seed)


def units_of(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Numbers the rows, alike for those that no split may part: a subject's, or repeats."""
    if dataset.subjects is None:
        return rows if dataset.duplicate_of is None else dataset.duplicate_of[rows]
    subjects = dataset.subjects.numbers[rows]
    return np.where(subjects == MISSING, len(dataset.subjects.names) + rows, subjects)


def split_of(
    dataset: Dataset,
    share: float,
    seed: int,
    max_train: int | None,
    splitter: Splitter | None = None,
) -> Split:
    """Splits by the default splitter, or by a chosen one, whose split is never made again."""
    if width := len(getattr(dataset.samples, "sparse", ())):  # the run keeps those rows dense
        share = min(share, _MAX_HELD_VALUES / width / len(dataset.rows))
    train, held = split_rows(dataset, splitter or default_splitter(dataset, share, seed))
    split = Split(_fewer(dataset, train, max_train or len(train), seed), held)
    if dataset.labels and len(held) and not splitter:
        trained, scored = (set(dataset.labels[rows].present) for rows in split)
        if len(trained) > 1 and not trained & scored:
            warn(
                "No held-out sample has a class from training, so a share of the training part is "
                "held out."
            )
            rest = replace(dataset, parts=None).only(split.train)
            return split_rows(rest, default_splitter(rest, share, seed))
    return split


def apart_from(dataset: Dataset, rows: np.ndarray, split: Split) -> np.ndarray:
    """Gives those of some further rows that may train without spoiling the held-out scores."""
    if dataset.parts is not None:
        rows = rows[np.isin(dataset.parts[rows], dataset.parts[split.train])]
    return rows[~np.isin(units_of(dataset, rows), units_of(dataset, split.held_out))]


def _fewer(dataset: Dataset, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Draws up to `most` rows. In sequences partners are drawn together, or few would be left."""
    # A stored run of ready-made pairs must find its own split again, to resume.
    if not (dataset.pairs and dataset.pairs.from_sequences) or len(rows) <= most:
        return at_most(rows, most, seed)
    members = stream(seed, "fewer pairs").permutation(dataset.pairs.within(rows).rows).ravel()
    drawn = np.r_[members, rows]
    return np.sort(drawn[np.sort(np.unique(drawn, return_index=True)[1])[:most]])


def split_rows(dataset: Dataset, splitter: Splitter) -> Split:
    """Gives the splitter's first split. Its `groups` are the subjects."""
    rows, units = dataset.rows, units_of(dataset, dataset.rows)
    y = None if dataset.labels is None else dataset.labels.numbers[rows]
    if y is not None and dataset.subjects is None:  # repeats go by the class of their first
        _, firsts, unit = np.unique(units, return_index=True, return_inverse=True)
        y = y[firsts][unit]
    train, held = (rows[part] for part in next(splitter.split(rows, y, units)))
    if len(train) < 2:
        raise UnbraidError(f"{len(train)} sample(s) are left to train on. Give at least two.")
    known = np.isin(units_of(dataset, held), units_of(dataset, train))
    if dataset.subjects and known.any():
        warn(f"{known.sum():,} held-out samples are of a subject in training, and are not scored.")
        held = held[~known]
    first = dataset.duplicate_of if dataset.labels or not dataset.factors else None
    if first is not None and (known := np.isin(first[held], first[train])).any():
        warn(f"{known.sum():,} held-out texts repeat one from training, and are not scored.")
        held = held[~known]
    return Split(train, held)
