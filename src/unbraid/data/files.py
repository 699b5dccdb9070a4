"""Samples that are files, on disk or in a zip."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from unbraid.core.cache import stamp
from unbraid.core.errors import UnbraidError

MAX_FILE_BYTES = 2**30


class Unreadable(UnbraidError):
    """An error for one file that cannot be decoded."""


class Held(str):
    """The name of a file that is held in memory, as a cell of a table may hold one."""

    content: bytes


@dataclass(frozen=True)
class Files:
    """A set of files, whose `names` are paths from `root`, a folder or a zip."""

    root: Path
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: np.ndarray) -> list[str]:
        return [self.names[row] for row in rows]

    @cached_property
    def _archive(self) -> zipfile.ZipFile | None:
        return zipfile.ZipFile(self.root) if self.root.is_file() else None

    def stamps(self) -> list[object]:
        """Gives a key that changes whenever a file does."""
        if isinstance(self.names[0], Held):
            return [hashlib.sha256(self.content(row)).hexdigest() for row in range(len(self))]
        if self._archive:
            return [stamp(self.root), *self.names]
        paths = (self.root / name for name in self.names)
        return [stamp(path) if path.exists() else str(path) for path in paths]

    def content(self, row: int) -> bytes:
        """Reads a file's bytes, or gives none if it cannot be read."""
        try:
            with self.open(self.names[row]) as file:
                return file.read()
        except (OSError, Unreadable, zipfile.BadZipFile, zlib.error):
            return b""

    def open(self, name: str) -> BinaryIO:
        """Opens one of the files for reading bytes."""
        if isinstance(name, Held):
            return io.BytesIO(name.content)
        if self._archive is None:
            # Given a path, Pillow maps a rotated TIFF with its sides mixed up.
            return (self.root / name).open("rb")
        if self._archive.getinfo(name).file_size > MAX_FILE_BYTES:
            raise Unreadable(f"{name} would inflate past the limit of 1 GiB a file")
        return io.BytesIO(self._archive.read(name))
