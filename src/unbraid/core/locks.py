"""Letting one command at a time write a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from unbraid.core.errors import UnbraidError

_NAME = ".unbraid-lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks a folder for the block.

    The system frees the lock when its process dies. A folder made only for it goes with it.
    """
    made = [place for place in (folder, *folder.parents) if not place.exists()]
    lock = filelock.FileLock(folder / _NAME)
    try:
        lock.acquire(timeout=0.5)
    except (filelock.Timeout, FileNotFoundError) as error:  # the latter: it just removed the folder
        raise UnbraidError(
            f"Another command is writing {folder}. Wait until it ends, or choose another folder."
        ) from error
    except OSError as error:
        reason = error.strerror or error
        raise UnbraidError(f"Cannot write {folder}: {reason}. Choose another place.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows the library removes it
            (folder / _NAME).unlink()
        lock.release()
        with suppress(OSError):
            for place in made:
                place.rmdir()
