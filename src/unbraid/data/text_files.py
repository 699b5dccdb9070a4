"""Opening text as people save it: in any usual encoding, gzipped or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from unbraid.core.errors import UnbraidError, log

_BLOCK = 2**20
_MOST_LINE = 2**26
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def lines_of(path: Path, most_bytes: int | None = None) -> Iterator[str]:
    """Each line with its ending, read as a stream."""
    with _readable(path):
        encoding = _encoding(path, most_bytes)
        with io.TextIOWrapper(_unpacked(path), encoding, newline="") as file:
            while line := file.readline(_MOST_LINE):
                if len(line) == _MOST_LINE:
                    raise UnbraidError(f"A line of {path} is past the limit of 64 MiB. Split it.")
                yield line.rstrip("\x1a")  # the end-of-file mark of old Windows programs


def read_text(path: Path) -> str:
    return "".join(lines_of(path, _MOST_LINE))


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise UnbraidError(f"Cannot read {path} ({error}). Save it again as UTF-8 text.") from error


def _unpacked(path: Path) -> IO[Any]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")  # type: ignore[return-value]


def _encoding(path: Path, most_bytes: int | None) -> str:
    """Reads the whole file, since the first letter that is not UTF-8 may come late."""
    decoder, utf8, size = codecs.getincrementaldecoder("utf-8")(), True, 0
    with _unpacked(path) as file:
        start = block = file.read(_BLOCK)
        while block:
            size += len(block)
            if most_bytes and size > most_bytes:
                raise UnbraidError(
                    f"{path} is past the limit of {most_bytes / 2**30:.2g} GiB. Give a part of it."
                )
            following = file.read(_BLOCK)
            try:
                decoder.decode(block if utf8 else b"", final=not following)
            except UnicodeDecodeError:
                decoder.reset()
                utf8 = False
            block = following
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    if 4 * start[:200].count(0) > len(start[:200]):
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    if not utf8:
        log.info(f"{path.name} is not UTF-8. Reading it as Windows-1252")
    return "utf-8-sig" if utf8 else "cp1252"
