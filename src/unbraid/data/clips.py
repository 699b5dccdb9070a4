"""The pairs that sequences give, such as the frames of clips or repeated scans."""

from collections import Counter
from dataclasses import replace

import numpy as np

from unbraid.core.errors import UnbraidError, log, warn
from unbraid.data.dataset import MISSING, Categories, Dataset, Pairs


def with_sequences(
    dataset: Dataset, sequences: Categories, order: np.ndarray | None = None
) -> Dataset:
    """Pairs each sample with those 1, 2, 4 and so on places later in its sequence.

    Neighbours differ in few things, and only far ones show what never changes. The places are those
    of the rows, or of `order`. Without subjects, the sequences are what no split may part.
    """
    if dataset.pairs:
        raise UnbraidError("The data has both pairs and sequences. Give only one of them.")
    subjects = sequences
    if dataset.subjects:
        sequences, subjects = _within_subjects(sequences, dataset.subjects)
    rows = np.arange(len(dataset)) if order is None else order
    rows = rows[sequences.numbers[rows].argsort(kind="stable")]
    rows = rows[sequences.numbers[rows] != MISSING]
    if (longest := int(sequences.counts.max(initial=0))) < 2:
        raise UnbraidError(
            "No two samples are of one sequence, so there are no pairs. Name what the samples of a "
            "clip or a series share, and not each sample's own id."
        )
    lags = 2 ** np.arange((longest - 1).bit_length())
    pairs = np.concatenate([np.c_[rows[:-lag], rows[lag:]] for lag in lags])
    pairs = pairs[np.equal(*sequences.numbers[pairs.T])]
    if alone := len(dataset) - len(np.unique(pairs)):
        warn(f"{alone:,} of the samples have no other in their sequence, so they are in no pair.")
    taken = ", each in the order of its rows" * (order is None)
    log.info(f"Made {len(pairs):,} pairs from {(sequences.counts > 1).sum():,} sequence(s){taken}")
    return replace(dataset, pairs=Pairs(pairs, from_sequences=True), subjects=subjects)


def _within_subjects(sequences: Categories, subjects: Categories) -> tuple[Categories, Categories]:
    """Parts the sequences that only share a name, such as "visit 1", and fills in their subjects.

    A sequence whose subject is not known is a subject of its own.
    """
    rows = list(zip(sequences.spelled().tolist(), subjects.spelled().tolist(), strict=True))
    known = {(name, subject) for name, subject in rows if name and subject}
    counts = Counter(name for name, _ in known)
    only = {name: subject for name, subject in known if counts[name] == 1}
    owners = [subject or only.get(name, name and f"sequence {name}") for name, subject in rows]
    names = (name and f"{owner} / {name}" for (name, _), owner in zip(rows, owners, strict=True))
    return Categories.of(names), Categories.of(owners)
