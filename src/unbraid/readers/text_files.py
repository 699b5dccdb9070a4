"""Opening text as people save it: in any usual encoding, gzipped or not."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from unbraid.core.errors import UnbraidError, warn

_MAX_LINE = 2**26
# Short files cannot tell more code pages apart: with cp1251 here, cp1252 files are misread.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_NAME_IT = "Save it as UTF-8, or name its encoding, as in --encoding cp1251."


def encoding_of(path: Path, max_bytes: int | None = None) -> str:
    """It holds the whole file in memory, since the first telling letter may come late."""
    with _readable(path), _unpacked(path) as file:
        content = file.read(max_bytes + 1 if max_bytes else -1)
    check_size(path, len(content), max_bytes)
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    )
    # They come best first, but it ranks cp1252 above sound UTF-8 that is rich in signs such as −.
    found = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if found is None:
        raise UnbraidError(f"Cannot tell how the text in {path} is encoded. {_NAME_IT}")
    if found.encoding != "utf_8" and not found.bom:
        warn(
            f"{path.name} is read as {found.encoding.replace('_', '-')}, which is a guess. If its "
            "letters come out wrong, name its encoding with --encoding."
        )
    return found.encoding


def lines_of(
    path: Path, max_bytes: int | None = None, encoding: str | None = None
) -> Iterator[str]:
    """Each line with its ending, read as a stream."""
    encoding, size = encoding or encoding_of(path, max_bytes), 0
    with _readable(path), io.TextIOWrapper(_unpacked(path), encoding, newline="") as file:
        while line := file.readline(_MAX_LINE):
            if len(line) == _MAX_LINE:
                raise UnbraidError(f"A line of {path} is past the limit of 64 MiB. Split it.")
            # Old Windows programs end a file with this mark, and newer ones begin with the other.
            yield (line if size else line.removeprefix("\ufeff")).rstrip("\x1a")
            check_size(path, size := size + len(line), max_bytes)


def read_text(path: Path) -> str:
    """A small file, whole."""
    return "".join(lines_of(path, _MAX_LINE))


def check_size(path: Path, size: int, max_bytes: int | None) -> None:
    """Refuses a file that is past the limit, if there is one, once it is unpacked."""
    if max_bytes and size > max_bytes:
        limit = f"{max_bytes / 2**30:.2g} GiB"
        raise UnbraidError(f"{path} is past the limit of {limit}, unpacked. Give a part of it.")


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise UnbraidError(f"Cannot read {path} ({error}). {_NAME_IT}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise UnbraidError(
            f"Cannot read {path} ({error}). Check the file, or save it again."
        ) from error


def _unpacked(path: Path) -> IO[Any]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")  # type: ignore[return-value]
