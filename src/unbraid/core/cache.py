"""Where source files live, and arrays that are computed once and then memory-mapped."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import platformdirs

from unbraid.core.errors import UnbraidError
from unbraid.core.files import atomic


def data_home() -> Path:
    """Gives the folder of the built-in data sets' source files."""
    home = os.environ.get("UNBRAID_DATA") or platformdirs.user_cache_dir("unbraid")
    return Path(home).expanduser()


def cache_path(*key: object) -> Path:
    """Gives a file's path from its key, under `$UNBRAID_CACHE` or in the data folder's `cache`."""
    folder = os.environ.get("UNBRAID_CACHE")
    if not folder:
        home = data_home()
        read_only = home.exists() and not os.access(home, os.W_OK)
        folder = str((platformdirs.user_cache_path("unbraid") if read_only else home) / "cache")
    return Path(folder) / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:24]}.npy"


def stamp(path: Path) -> tuple[str, int, int]:
    """Gives a key that changes whenever the file does."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def cached_array(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, blocks: Iterable[np.ndarray | bytes]
) -> np.ndarray:
    """Maps the file. If it is not there whole, it is first written from the blocks, in order."""
    size = int(np.prod(shape)) * dtype.itemsize
    if not (path.exists() and path.stat().st_size > size):
        with atomic(path) as scratch, scratch.open("wb") as file:
            if shutil.disk_usage(path.parent).free < size:
                raise UnbraidError(
                    f"The cache needs {size / 1e9:.1f} GB, more than is free in {path.parent}. "
                    "Free some space, or set UNBRAID_CACHE to a folder on another disk."
                )
            descr = np.lib.format.dtype_to_descr(dtype)
            header = {"descr": descr, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            if sum(file.write(block) for block in _as_bytes(blocks, dtype)) != size:
                raise UnbraidError("The data ends before its stated size. Fetch or save it again.")
    return np.load(path, mmap_mode="r")


def _as_bytes(blocks: Iterable[np.ndarray | bytes], dtype: np.dtype) -> Iterator[memoryview]:
    for block in blocks:
        whole = block if isinstance(block, bytes) else np.ascontiguousarray(block, dtype).data
        yield memoryview(whole)
