"""Recognising the samples that a run trained on. Their codes have learned their labels."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from unbraid.data.texts import Texts, gist
from unbraid.modalities.formats import Format
from unbraid.readers.picture_files import PictureFiles

_AT_ONCE = 256


def hashes_of(samples: Any, format_: Format, rows: np.ndarray) -> np.ndarray:
    """Eight bytes for each row. Saved runs rely on this never changing."""
    digests = (
        hashlib.blake2b(content, digest_size=8).digest()
        for content in _contents(samples, format_, rows)
    )
    return np.frombuffer(b"".join(digests), "<u8")


def _contents(samples: Any, format_: Format, rows: np.ndarray) -> Iterator[bytes]:
    if format_.kind == "table":  # as the network sees them, so that no spelling or order matters
        for x in format_.inputs(samples).chunks(rows):
            yield from (row.tobytes() for row in (x.half() + 0).numpy().astype("<f2"))
    elif isinstance(samples, PictureFiles):
        yield from map(samples.content, rows)
    elif isinstance(samples, Texts):
        yield from (gist(text).encode() for text in samples[rows])
    else:
        for start in range(0, len(rows), _AT_ONCE):
            yield from (x.tobytes() for x in samples[rows[start : start + _AT_ONCE]])
