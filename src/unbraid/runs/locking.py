"""Taking a run folder for writing, so that the run in it stays whole until another is complete.

A replacement is written in a folder inside the run's. Renaming that folder is the one step at
which it becomes the run. Its files are then copied into place, and until that is done, or done
again after a kill, readers open the renamed folder.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from unbraid.core.errors import UnbraidError
from unbraid.core.files import atomic
from unbraid.core.locks import locked
from unbraid.core.processes import is_first, wait_for_all
from unbraid.runs.folder import RunFolder

_REMEDY = "Pass --resume to go on with it or --overwrite to replace it, or choose another --out."


@contextmanager
def held(folder: RunFolder) -> Iterator[None]:
    """Keeps other commands from writing the folder. Of several processes the first holds it."""
    with ExitStack() as stack:
        if is_first():
            stack.enter_context(locked(folder.path))
            _put_in_place(folder)
        yield


@contextmanager
def claimed(
    folder: RunFolder, resume: bool = False, overwrite: bool = False, remedy: str = _REMEDY
) -> Iterator[RunFolder]:
    """Yields the folder to write the run into. It replaces an older run if the block succeeds."""
    if resume and overwrite and not folder.replacement.holds_run:
        raise UnbraidError("--resume keeps the run and --overwrite replaces it. Pass only one.")
    if folder.path.is_file():
        raise UnbraidError(f"{folder.path} is a file, and a run is a folder. Choose another name.")
    with held(folder):
        wait_for_all()
        folder.require_writable(resume or overwrite, remedy)
        replaces = folder.holds_run and (overwrite or folder.replacement.holds_run)
        if replaces and is_first():
            with _replacing(folder):
                yield folder.replacement
        else:
            yield folder.replacement if replaces else folder


@contextmanager
def _replacing(folder: RunFolder) -> Iterator[None]:
    replacement = folder.replacement
    if fresh := not replacement.holds_run:  # or an early stop would resume the old run
        replacement.write_manifest("starting")
    try:
        yield
    except UnbraidError:
        if fresh and replacement.stage == "starting":  # a mistake in the command
            shutil.rmtree(replacement.path)
        raise
    replacement.path.rename(folder.successor.path)
    _put_in_place(folder)


def _put_in_place(folder: RunFolder) -> None:
    successor = folder.successor
    if successor.manifest.exists():
        folder.write_manifest("starting")
        for new, old in reversed(list(zip(successor.own_files, folder.own_files, strict=True))):
            if new.exists():
                with atomic(old) as scratch:
                    shutil.copyfile(new, scratch)
            else:
                old.unlink(missing_ok=True)
        folder.remove_scratch()
        successor.manifest.unlink()
    shutil.rmtree(successor.path, ignore_errors=True)
