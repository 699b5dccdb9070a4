"""Telling whether data is the same as before. Saved runs rely on this never changing."""

import hashlib
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from unbraid.modalities.format import Format
from unbraid.modalities.registry import modality_named

_MIN_MATCHED = 8


def sample_hashes(samples: Any, format_: Format, rows: np.ndarray) -> np.ndarray:
    """Gives eight bytes for each row, by which a run recognises the samples that it trained on."""
    contents = modality_named(format_.kind).contents(format_, samples, rows)
    digests = (hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(b"".join(digests), "<u8")


def recur_in(old: np.ndarray, new: np.ndarray) -> bool:
    """Tells whether most of the (N, F) `old` rows are among the `new`, though slightly changed.

    A row then lies under half as far from one new row as from any other, as in Lowe's ratio test.
    """
    nearest = np.partition(cdist(old, new), 1, axis=1)
    matched = int((nearest[:, 0] < nearest[:, 1] / 2).sum())
    return old.shape[1] > 1 and matched >= max(_MIN_MATCHED, len(old) / 2)
