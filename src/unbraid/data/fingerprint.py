"""Telling whether data is the same as before. Saved runs rely on this never changing."""

import hashlib
from typing import Any

import numpy as np

from unbraid.data.dataset import Dataset

_SAMPLED = 2048


def fingerprint(dataset: Dataset) -> str:
    """Hashes all that is known about the samples, and an even spread of the samples themselves."""
    digest, rows, samples = hashlib.sha256(), dataset.rows, dataset.samples
    columns = (dataset.labels, dataset.styles)
    known: list[Any] = [rows, dataset.parts, dataset.factors and dataset.factors.values]
    known += [column and column.numbers for column in columns]
    known += [dataset.pairs and dataset.pairs.rows, dataset.pairs and dataset.pairs.changes]
    known += [dataset.subjects.numbers] if dataset.subjects else []
    known += [] if dataset.targets is None else [dataset.targets]
    known += [] if dataset.order is None else [dataset.order]
    for name, values in dataset.covariates.items():
        digest.update(ascii([name, values.tolist()]).encode())
    digest.update(ascii([column and column.names for column in columns]).encode())
    for array in known:
        digest.update(b"none" if array is None else np.asarray(array, "<f8").tobytes())
    for row in rows[:: -(-len(rows) // _SAMPLED)]:
        if hasattr(samples, "content"):
            digest.update(samples.content(row))
        else:
            with np.errstate(over="ignore"):  # such values are named later
                digest.update(np.asarray(samples[np.array([row])], "<f4").tobytes())
    return digest.hexdigest()
