"""Reading the members of an .npz: nothing is unpickled, and large ones are memory-mapped."""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import numpy as np

from unbraid.core.cache import cache_path, cached_array, stamp
from unbraid.core.errors import UnbraidError, log
from unbraid.core.progress import progress

MAX_BYTES = 64 * 2**30
IN_MEMORY_BYTES = 2**28
_BLOCK = 2**24


class Npz:
    """An archive whose members are read when they are asked for, as from a dict."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._archive() as archive:
            self.keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]

    def __contains__(self, key: str) -> bool:
        return key in self.keys

    def shape(self, key: str) -> tuple[int, ...]:
        """Gives a member's shape, without reading it."""
        with self._archive() as archive, archive.open(f"{key}.npy") as member:
            return _header(member)[0]

    def __getitem__(self, key: str) -> np.ndarray:
        with self._archive() as archive, archive.open(f"{key}.npy") as member:
            shape, fortran_order, dtype = _header(member)
            size = math.prod(shape) * dtype.itemsize
            if dtype.hasobject:
                raise UnbraidError(
                    f"{key!r} in {self.path} holds pickled objects, which are never loaded. Save "
                    "it as a plain array, such as np.array(values, dtype=str)."
                )
            if size > MAX_BYTES:
                raise UnbraidError(
                    f"{key!r} in {self.path} would inflate to {size / 2**30:,.0f} GiB, past the "
                    f"limit of {MAX_BYTES // 2**30} GiB. Save a part of it."
                )
            entry = archive.getinfo(f"{key}.npy")
            if size > _BLOCK and entry.compress_type == zipfile.ZIP_STORED:
                start = self._start_of(entry) + member.tell()
                if member.tell() + size == entry.file_size:
                    order: Literal["F", "C"] = "F" if fortran_order else "C"
                    return np.memmap(self.path, dtype, "r", start, shape, order)
            if size <= IN_MEMORY_BYTES:
                member.seek(0)
                return np.lib.format.read_array(member, allow_pickle=False)
            place = cache_path("npz", stamp(self.path), key)
            stored = shape[::-1] if fortran_order else shape
            array = cached_array(place, stored, dtype, self._blocks(member, size, place))
            return array.T if fortran_order else array

    def _start_of(self, entry: zipfile.ZipInfo) -> int:
        """Finds the end of a member's local header, from the lengths of its name and its extras."""
        with self.path.open("rb") as file:
            file.seek(entry.header_offset + 26)
            return entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))

    def get(self, key: str) -> np.ndarray | None:
        """Reads a member, or gives None if there is none of that name."""
        return self[key] if key in self.keys else None

    def _blocks(self, member: IO[bytes], size: int, place: Path) -> Iterator[bytes]:
        log.info(f"Unpacking {self.path.name} once, into {place} ({size / 1e9:.1f} GB)")
        with progress("Unpacking, in MB", size // 2**20) as advance:
            while size > 0 and (block := member.read(min(_BLOCK, size))):
                size -= len(block)
                yield block
                advance(len(block) // 2**20)

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except UnbraidError:
            raise
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise UnbraidError(
                f"Cannot read {self.path} as an .npz ({error}). If it is cut short or is a saved "
                "web page, fetch or save it again."
            ) from error


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(member) == (1, 0):
        return np.lib.format.read_array_header_1_0(member)
    return np.lib.format.read_array_header_2_0(member)
