"""Writing files so that a kill or a full disk never leaves half of one."""

import csv
import gzip
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

from unbraid.core.errors import UnbraidError, warn

# A sign before nothing but words and numbers, as in "-1" or "+ve", can call nothing.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\w ./-]*\Z)")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which takes the place of `path` once it is whole."""
    scratch = path.with_name(f".partial-{uuid4().hex[:8]}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise UnbraidError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "place; what was saved before is untouched."
        ) from error
    finally:
        if scratch.exists():
            scratch.unlink()


def remove_partial(paths: Iterable[Path]) -> None:
    """Removes what a kill in the writing of these files has left beside them."""
    names = set(paths)
    for folder in {path.parent for path in names}:
        for scratch in folder.glob(".partial-*-*"):
            if folder / scratch.name.split("-", 2)[2] in names:
                scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    """Writes the whole file, or leaves the old one."""
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Writes the whole text in UTF-8, or leaves the old file."""
    # File names that are not valid Unicode reach us as lone surrogates.
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    """Writes JSON as `write_bytes` does, gzipped if the name says so. NaN is refused."""
    if path.suffix == ".gz":
        write_bytes(path, gzip.compress(json.dumps(content, allow_nan=False).encode(), 2, mtime=0))
        return
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def as_text_cell(cell: object, formula: re.Pattern[str] = _FORMULA) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not (isinstance(cell, str) and formula.match(cell)):
        return cell
    warn("Text that a spreadsheet would run as a formula is written with an apostrophe in front.")
    return f"'{cell}"


def write_csv(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    separator: str = ",",
    is_safe: bool = False,
) -> None:
    """Streams the rows, and keeps any cell from running as a formula, unless that is done."""
    with (
        atomic(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file, delimiter=separator)
        for row in chain([header], rows):
            # Joining is several times faster, and gives the same where nothing needs quoting.
            line = separator.join(cast(Sequence[str], row)) if is_safe else ""
            if line and line.count(separator) < len(row) and not any(c in line for c in '"\r\n'):
                file.write(line + "\r\n")
            else:
                writer.writerow(row if is_safe else map(as_text_cell, row))


def require_suffix(path: Path, *suffixes: str) -> str:
    """Gives the path's suffix in lower case, which must be one of these."""
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise UnbraidError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    return suffix


@contextmanager
def damaged(path: Path) -> Iterator[None]:
    """Turns any failure to read one of our own files into a message that names it."""
    try:
        yield
    except (UnbraidError, MemoryError):
        raise
    except Exception as error:
        state = "damaged" if path.exists() else "missing"
        raise UnbraidError(f"{path} is {state}. Restore it from a copy, or train again.") from error
