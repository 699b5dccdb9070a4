"""What a pretrained model made of each sample, kept on disk so that it is computed once."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import numpy as np

from unbraid.core.cache import cache_path
from unbraid.core.errors import UnbraidError

_AT_ONCE = 500  # below SQLite's limit on parameters


def key_of(content: bytes) -> bytes:
    """Gives a sample's key in a `Store`."""
    return hashlib.blake2b(content, digest_size=16).digest()


class Store:
    """A cache of blobs by the hash of their sample, so any subset of the data finds them again.

    Only training writes: predictions on new data would make it grow without end.
    """

    def __init__(self, *identity: object, writes: bool, bfloat16: bool = False) -> None:
        identity += ("bfloat16",) * bfloat16
        self._path, self._writes = cache_path(*identity).with_suffix(".sqlite"), writes

    def fetch(
        self, keys: Sequence[bytes], compute: Callable[[np.ndarray], list[bytes]]
    ) -> list[bytes]:
        """Gives each key's blob. `compute` is given the places of the keys that are not there."""
        found = self._read(keys)
        lacking = {key: place for place, key in enumerate(keys) if key not in found}
        if lacking:
            fresh = dict(zip(lacking, compute(np.array(list(lacking.values()))), strict=True))
            found |= fresh
            if self._writes:
                self._write(fresh)
        return [found[key] for key in keys]

    def _read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        if self._path.exists():
            with suppress(sqlite3.Error), closing(sqlite3.connect(self._path, 60)) as store:
                for start in range(0, len(keys), _AT_ONCE):
                    few = keys[start : start + _AT_ONCE]
                    marks = ",".join("?" * len(few))
                    found |= store.execute(f"SELECT * FROM kept WHERE key IN ({marks})", few)
        return found

    def _write(self, blobs: dict[bytes, bytes]) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, 60)) as store, store:
                store.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, value BLOB)")
                store.executemany("INSERT OR IGNORE INTO kept VALUES (?, ?)", blobs.items())
        except (OSError, sqlite3.Error) as error:
            raise UnbraidError(
                f"Cannot write the cache {self._path} ({error}). Delete that file, free some "
                "space, or set UNBRAID_CACHE to a folder on another disk."
            ) from error
