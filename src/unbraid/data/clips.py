"""The pairs that sequences give, such as the frames of clips or repeated scans."""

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
    log.info(f"{(sequences.counts > 1).sum():,} sequences give {len(pairs):,} pairs")
    return replace(
        dataset, pairs=Pairs(pairs, from_sequences=True), subjects=dataset.subjects or sequences
    )
