"""Telling whether data is the same as before. Saved runs rely on this never changing."""

import hashlib
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from unbraid.data.dataset import Dataset
from unbraid.modalities.format import Format
from unbraid.modalities.registry import modality_named

_SAMPLED = 2048
_MIN_MATCHED = 8


def fingerprint(dataset: Dataset) -> str:
    """Of all that is known about the samples, and of an even spread of the samples themselves."""
    digest, rows, samples = hashlib.sha256(), dataset.rows, dataset.samples
    columns = (dataset.labels, dataset.styles)
    known: list[Any] = [rows, dataset.parts, dataset.factors and dataset.factors.values]
    known += [column and column.numbers for column in columns]
    known += [dataset.pairs and dataset.pairs.rows, dataset.pairs and dataset.pairs.changes]
    known += [dataset.subjects.numbers] if dataset.subjects else []
    known += [] if dataset.targets is None else [dataset.targets]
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


def sample_hashes(samples: Any, format_: Format, rows: np.ndarray) -> np.ndarray:
    """Eight bytes for each row, by which a run recognises the samples that it trained on."""
    contents = modality_named(format_.kind).contents(format_, samples, rows)
    digests = (hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(b"".join(digests), "<u8")


def recur_in(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether most of the (N, F) `old` rows are among the `new`, though slightly changed.

    A row then lies under half as far from one new row as from any other, as in Lowe's ratio test.
    """
    nearest = np.partition(cdist(old, new), 1, axis=1)
    matched = int((nearest[:, 0] < nearest[:, 1] / 2).sum())
    return old.shape[1] > 1 and matched >= max(_MIN_MATCHED, len(old) / 2)
