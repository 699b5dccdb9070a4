"""Opening text as people save it: in any usual encoding, gzipped or not."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import charset_normalizer

from unbraid.core.errors import UnbraidError, warn

_MAX_LINE, _BLOCK, _CHUNK = 2**26, 2**24, 2**18
# Short files cannot tell more code pages apart: with cp1251 here, cp1252 files are misread.
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NAME_IT = "Save it as UTF-8, or name its encoding, as in --encoding cp1251."


def text_blocks(path: Path, max_bytes: int | None, encoding: str | None) -> Iterator[bytes]:
    """Yields the file in UTF-8, in large blocks of whole lines."""
    try:
        yield from in_blocks(_chunks(path, max_bytes, encoding), path)
    except UnicodeError as error:
        raise UnbraidError(f"Cannot read {path} ({error}). {_NAME_IT}") from error
    except (OSError, EOFError, zlib.error) as error:
        raise UnbraidError(
            f"Cannot read {path} ({error}). Check the file, or save it again."
        ) from error


def in_blocks(pieces: Iterable[bytes], path: Path) -> Iterator[bytes]:
    """Joins pieces of text into large blocks of whole lines."""
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        if len(waiting) > _BLOCK:
            if end := (waiting.rfind(b"\n") + 1 or waiting.rfind(b"\r", 0, -1) + 1):
                yield bytes(memoryview(waiting)[:end])
                waiting = waiting[end:]
            elif len(waiting) > _MAX_LINE:
                raise UnbraidError(f"A line of {path} is past the limit of 64 MiB. Split it.")
    yield bytes(waiting).rstrip(b"\x1a")  # old Windows programs end a file with this mark


def lines_in(blocks: Iterable[bytes]) -> Iterator[str]:
    """Yields each line of the blocks, with its ending."""
    return map(bytes.decode, chain.from_iterable(block.splitlines(True) for block in blocks))


def lines_of(
    path: Path, max_bytes: int | None = None, encoding: str | None = None
) -> Iterator[str]:
    """Yields each line of a file with its ending, read as a stream."""
    return lines_in(text_blocks(path, max_bytes, encoding))


def read_text(path: Path) -> str:
    """Reads the whole of a small file."""
    return "".join(lines_of(path, _MAX_LINE))


def check_size(path: Path, size: int, max_bytes: int | None) -> None:
    """Refuses a file that is past the limit, if there is one, once it is unpacked."""
    if max_bytes and size > max_bytes:
        limit = f"{max_bytes / 2**30:.2g} GiB"
        raise UnbraidError(f"{path} is past the limit of {limit}, unpacked. Give a part of it.")


def _chunks(path: Path, max_bytes: int | None, encoding: str | None) -> Iterator[bytes]:
    """Yields UTF-8. ASCII fits every guess, so the first chunk that holds more is judged."""
    size, decoder = 0, None
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        while chunk := file.read(_CHUNK):
            if not decoder and (encoding or not chunk.isascii() or (not size and b"\0" in chunk)):
                decoder = codecs.getincrementaldecoder(encoding or _guess(chunk, path, size))()
            text = decoder.decode(chunk).encode() if decoder else chunk
            yield text if size else text.removeprefix(codecs.BOM_UTF8)
            check_size(path, size := size + len(chunk), max_bytes)
        yield decoder.decode(b"", final=True).encode() if decoder else b""


def _guess(chunk: bytes, path: Path, after: int) -> str:
    if len(chunk) == _CHUNK and b"\0" not in chunk:  # it may end within a letter
        chunk = chunk.rstrip(bytes(range(128, 256)))
    tried = _ENCODINGS[: 2 if after else None]
    matches = charset_normalizer.from_bytes(
        chunk, cp_isolation=tried, threshold=1.0, preemptive_behaviour=False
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
