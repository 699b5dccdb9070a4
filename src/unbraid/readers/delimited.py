"""The rows of a CSV or the like. We search for its separator, and pandas parses it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas

from unbraid.core.errors import UnbraidError
from unbraid.readers.headers import without_ends
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.rows import SEARCHED_ROWS, Row
from unbraid.readers.text_files import lines_of

_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"  # no file holds it, so a comma is only a comma
_STRAY_QUOTE = re.compile(r'(^|\t)"(?!([^"\t]|"")*"(\t|\r?$))')
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|NA").fullmatch
_PARSED_CELLS, _MIN_PARSED_ROWS = 500_000, 250


class Delimited:
    """One file. A first line that is one of `names` heads a single column, and is no title."""

    def __init__(
        self, path: Path, options: ReadOptions, max_bytes: int | None, names: Collection[str]
    ) -> None:
        self._path, self._options, self._max_bytes = path, options, max_bytes
        first = list(islice(self._lines(), SEARCHED_ROWS))
        top = first[0].rstrip("\r\n") if first else ""
        self._declared = top[:4].lower() == "sep=" and len(top) == 5  # a line that Excel knows
        first = first[self._declared :]
        with _long_cells():
            stated = options.separator or (top[4] if self._declared else None)
            self.separator = stated or _separator(first, names, ".csv" in path.name.lower())
            self.bare_commas = self.separator == "," and not top.startswith('"')
            # Many programs write tabs and never quote. Then each line is a row, whatever it holds.
            tabs = {line.count("\t") for line in first if line.strip()}
            bare = self.separator == "\t" and len(tabs) == 1
            strays = bare and any(map(_STRAY_QUOTE.search, first))
            self._quoting: Any = csv.QUOTE_NONE if strays else csv.QUOTE_MINIMAL
            self._width = max(_widths(first, self.separator, self._quoting), default=0)

    def _lines(self) -> Iterator[str]:
        lines = lines_of(self._path, self._max_bytes, self._options.encoding)
        lines = without_ends(lines, self._options, str.strip)
        first = list(islice(lines, 1))
        if first and first[0].startswith("```"):  # pasted from Markdown
            return (line for line in lines if not line.startswith("```"))
        return chain(first, lines)

    def rows(self) -> Iterator[Row]:
        """Each row with as many cells as its line holds, from the start at every call."""
        given, width = 0, self._width
        while width:
            try:
                for row in islice(self._parsed(width), given, None):
                    given += 1
                    yield row
                return
            except (csv.Error, pandas.errors.ParserError) as error:
                if not (longer := re.search(r"fields in line \d+, saw (\d+)", str(error))):
                    raise UnbraidError(
                        f"Cannot read {self._path} ({error}). Check its quotation marks, or name "
                        "its separator with --sep."
                    ) from error
                # pandas must know the width ahead, and separators may trail a late row.
                width = max(2 * width, int(longer[1]))

    def _parsed(self, width: int) -> Iterator[Row]:
        lines: Iterator[str] = islice(self._lines(), self._declared, None)
        lines = map(_doubling_quotes, lines) if self.separator == " " else lines
        with _long_cells():
            frames = pandas.read_csv(
                _Stream(filter(None, lines)),
                sep=self.separator,
                quoting=self._quoting,
                skipinitialspace=True,
                header=None,
                names=range(width),
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                engine="python",  # the C engine joins the rows between two stray quotation marks
                chunksize=max(_MIN_PARSED_ROWS, _PARSED_CELLS // width),
            )
        while True:
            with _long_cells():
                if (frame := next(frames, None)) is None:
                    return
            cells = frame.to_numpy()
            for row, count in zip(cells, pandas.notna(cells).sum(1), strict=True):
                yield list(map(str.strip, row[:count]))


class _Stream(io.TextIOBase):
    """Lines as the file that pandas asks for."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return next(self._lines, "")


@contextmanager
def _long_cells() -> Iterator[None]:
    """A cell may hold a whole document. The limit is the process's, so it is put back."""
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


def _doubling_quotes(line: str) -> str:
    """R puts a backslash before a quotation mark within a cell."""
    return line.replace('\\"', '""')


def _has_spaces(lines: list[str]) -> bool:
    """Rows of equal width with quoted words or a column of numbers, as R's write.table makes."""
    body = [_doubling_quotes(line.strip()) for line in lines[1:] if line.strip()]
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


def _widths(lines: list[str], separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> Counter[int]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)
    return Counter(len(row) for row in rows if row)


def _regularity(lines: list[str], separator: str) -> tuple[float, int]:
    """The share of rows that have the commonest width, if that is above one, and the width."""
    widths = _widths(lines, separator)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return (count / widths.total(), width) if width > 1 else (0, 0)
