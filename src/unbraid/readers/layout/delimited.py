"""The rows of a CSV or the like. Its head shows the layout, and pyarrow parses the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute
import pyarrow.csv as arrow

from unbraid.core.errors import UnbraidError
from unbraid.data.cells import Grid
from unbraid.readers.layout.headers import without_ends
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.rows import SEARCHED_ROWS, Parts, Row
from unbraid.readers.text_files import in_blocks, lines_in, text_blocks

_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"  # no file holds it, so a comma is only a comma
_STRAY_QUOTE = re.compile(r'(^|\t)"(?!([^"\t]|"")*"(\t|\r?$))')
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|NA").fullmatch
_HEAD_SIZE, _LONG_LINE, _LONG_LINES = 2**17, 2**7, 15


class Delimited:
    """A delimited file. A first line that is one of `names` is a lone heading, and no title."""

    def __init__(
        self, path: Path, options: ReadOptions, max_bytes: int | None, names: Collection[str]
    ) -> None:
        first, rest = _head(_blocks(path, options, max_bytes))
        top = first[0].rstrip("\r\n") if first else ""
        declared = top[:4].lower() == "sep=" and len(top) == 5  # a line that Excel knows
        first, stated = first[declared:], options.separator or (top[4] if declared else None)
        with _long_cells():
            self.separator = stated or _separator(first, names, ".csv" in path.name.lower())
        self.bare_commas = self.separator == "," and not top.startswith('"')
        # Many programs write tabs and never quote. Then each line is a row, whatever it holds.
        bare = self.separator == "\t" and len({s.count("\t") for s in first if s.strip()}) == 1
        self._quotes = not (bare and any('"' in s and _STRAY_QUOTE.search(s) for s in first))
        self.again = lambda: Delimited(path, options, max_bytes, names).parts()
        self._path, self._blocks = path, chain(["".join(first).encode()], rest)

    def parts(self) -> Parts:
        """Yields the head's rows, each as wide as its line, then whole blocks where it can."""
        width, unread = 0, b""
        for block in self._blocks:
            # R puts a backslash before a quotation mark within a cell.
            block = unread + (block.replace(b'\\"', b'""') if self.separator == " " else block)
            if width and (grid := self._grid(block, width)) is not None:
                unread = b""
                yield from [grid] if len(grid) else []
            elif (rows := self._rows(block)) is not None:
                width, unread = len(next(filter(any, reversed(rows)), [])) or width, b""
                yield from rows
            else:  # it ends within a cell
                unread = block
        if unread:
            raise self._refusal("unexpected end of data")

    def _rows(self, block: bytes) -> list[Row] | None:
        quoting: Any = csv.QUOTE_MINIMAL if self._quotes else csv.QUOTE_NONE
        dialect: Any = {"delimiter": self.separator, "skipinitialspace": True, "strict": True}
        try:
            with _long_cells():
                rows = csv.reader(lines_in([block]), quoting=quoting, **dialect)
                return [list(map(str.strip, row)) for row in rows]
        except csv.Error as error:
            if "end of data" not in str(error):
                raise self._refusal(error) from error
            return None

    def _grid(self, block: bytes, width: int) -> Grid | None:
        """Parses a block, or gives None unless all rows have that width and keep to RFC 4180."""
        if not self.separator.isascii() or (self._quotes and _has_strays(block, self.separator)):
            return None
        if self.separator == " " and b"  " in block:
            return None
        names, quote = list(map(str, range(width))), '"' if self._quotes else False
        try:
            table = arrow.read_csv(
                pyarrow.py_buffer(block),
                arrow.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
                arrow.ParseOptions(
                    delimiter=self.separator, quote_char=quote, newlines_in_values=True
                ),
                arrow.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
            )
        except pyarrow.ArrowInvalid:
            return None
        text = pyarrow.concat_arrays([part for column in table.columns for part in column.chunks])
        # As signed bytes, all that may be white space lies below "!".
        spaced = np.frombuffer(text.buffers()[2], np.int8).min(initial=127) <= ord(" ")
        return Grid(pyarrow.compute.utf8_trim_whitespace(text) if spaced else text, width)

    def _refusal(self, reason: object) -> UnbraidError:
        return UnbraidError(
            f"Cannot read {self._path} ({reason}). Check its quotation marks, or name its "
            "separator with --sep."
        )


def _blocks(path: Path, options: ReadOptions, max_bytes: int | None) -> Iterator[bytes]:
    blocks = text_blocks(path, max_bytes, options.encoding)
    blocks = chain([first := next(blocks)], blocks)
    fenced = first.startswith(b"```")  # pasted from Markdown
    if not (fenced or options.skip_rows or options.skip_footer):
        return blocks
    lines = without_ends(lines_in(blocks), options, str.strip)
    return in_blocks((s.encode() for s in lines if not (fenced and s.startswith("```"))), path)


def _head(blocks: Iterator[bytes]) -> tuple[list[str], Iterator[bytes]]:
    """Gives the first lines, which are fewer where they are long, and the blocks after them."""
    lines, size, long = list[str](), 0, 0
    for block in blocks:
        end = 0
        for line in io.TextIOWrapper(io.BytesIO(block), "utf-8", newline=""):
            lines.append(line)
            end += len(line.encode())
            size, long = size + len(line), long + (len(line) > _LONG_LINE and line[0] not in "#!")
            if len(lines) == SEARCHED_ROWS or (size > _HEAD_SIZE and long >= _LONG_LINES):
                return lines, chain([block[end:]], blocks)
    return lines, blocks


def _has_strays(block: bytes, separator: str) -> bool:
    """Tells whether a quotation mark is not at a cell's edge. pyarrow would join rows there."""
    if b'"' not in block:
        return False
    text = np.frombuffer(b"\n" + block + b"\n", np.uint8)
    marks = np.flatnonzero(text == ord('"'))
    beside = text[np.r_[marks[::2] - 1, marks[1::2] + 1]]
    return bool(len(marks) % 2 or not np.isin(beside, list(f'{separator}"\r\n'.encode())).all())


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lets a cell hold a whole document. The limit is the process's, so it is put back."""
    before = csv.field_size_limit(2**26)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _separator(lines: list[str], names: Collection[str], is_csv: bool) -> str:
    found = {candidate: _regularity(lines, candidate) for candidate in _SEPARATORS}
    separator = max(found, key=found.__getitem__)
    (share, width), top = found[separator], lines[0].rstrip("\r\n") if lines else ""
    named = top.strip(' "').casefold() in {name.casefold() for name in names}
    may_be_spaced = top.startswith('"') or not (is_csv or separator in top)
    if not named and may_be_spaced and _has_spaces(lines):
        return " "
    if not width or named or (separator not in top and len(lines) > 20 and share < 0.75):
        return _ONE_COLUMN
    return separator


def _has_spaces(lines: list[str]) -> bool:
    """Looks for write.table's rows: equally wide, with quoted words or a column of numbers."""
    body = [line.strip().replace('\\"', '""') for line in lines[1:] if line.strip()]
    share, width = _regularity(body, " ")
    if share < 1 or not set(_widths([lines[0].strip()], " ")) <= {width - 1, width}:
        return False
    if lines[0].startswith('"'):
        return bool(re.fullmatch(r'"[^"]*"( +"[^"]*")+', lines[0].strip()))
    # Two words may be a name, such as "iPhone 12".
    columns = zip(*(line.split() for line in body[:20]), strict=False)
    has_ids = len({line.split()[0] for line in body}) == len(body)
    return (len(lines[0].split()) > 2 or (width > 2 and has_ids)) and any(
        all(map(_NUMBER, cells)) for cells in columns
    )


def _widths(lines: list[str], separator: str) -> Counter[int]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return Counter(len(row) for row in rows if row)


def _regularity(lines: list[str], separator: str) -> tuple[float, int]:
    """Gives the share of rows with the commonest width, if that is above one, and the width."""
    widths = _widths(lines, separator)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return (count / widths.total(), width) if width > 1 else (0, 0)
