"""Telling whether data is the same as before. Saved runs rely on this never changing."""

import hashlib
from typing import Any

import numpy as np

from unbraid.data.dataset import Dataset
from unbraid.groups.shifts import centred_by
from unbraid.modalities.format import Format
from unbraid.modalities.registry import modality_named

_SAMPLED = 2048
_SAME, _MIN_FREE = 0.8, 10  # a correlation, and the rows that it must rest on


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


def are_same_rows(old: np.ndarray, new: np.ndarray, known: np.ndarray) -> bool:
    """Whether two (N, F) tables hold the same samples, though their columns were shifted or scaled.

    Rows that agree in `known`, such as class and site, are centred first. Other samples would then
    not correlate at all.
    """
    cells = np.unique(known, axis=0, return_inverse=True)[1].ravel()
    old, new = (centred_by(part, cells) for part in (old, new))
    agreement = (old * new).sum() / (np.linalg.norm(old) * np.linalg.norm(new) + 1e-12)
    return bool(len(old) - cells.max() > _MIN_FREE and agreement > _SAME)
