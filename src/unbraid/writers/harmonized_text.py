"""Writing a harmonised table as CSV or TSV. A cell that was not changed stays as it was spelled."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow

from unbraid.core.errors import UnbraidError
from unbraid.core.files import as_text_cell, write_csv
from unbraid.data.cells import Cells, words
from unbraid.readers.matrices import turned_back
from unbraid.readers.tables import UNNAMED
from unbraid.runs.harmonizing import Harmonized
from unbraid.writers.harmonized_parts import source_of

_SIGNS = re.compile(r"(?s)([$€£¥]?).*?(\s?[%$€£¥]|)")
# The cells are the user's own, and are joined on, so only what would really run is changed: a
# call, a link, a sum or the like, or a reference to a cell.
_RUNS = re.compile(
    r"(?s)=|(?![+-][\d.,]+[eE][+-]?\d+\Z)[+@-]"
    r'(.*([A-Za-z]\(|\||[\w)"] *[+*&^=!] *[\w($"])|(.*\W)?[A-Za-z]{1,3}\$?\d+\b)'
)
_SPELLED_AT_ONCE, _WITH_EXPONENT = 2**19, 1e10


def write_text_table(parts: Iterable[Harmonized], decimal: str | None, path: Path) -> None:
    """As the parts come."""
    first = next(parts := iter(parts))
    file = source_of(first.dataset).file
    # The other columns keep their decimal mark, so the new numbers and the separator must suit it.
    marks = {decimal, *map(file.numbers.mark_of, _changes(first))}
    mark = "," if "," in marks or ("." not in marks and file.numbers.separator == ";") else "."
    separator = ";" if file.numbers.separator == ";" else ","
    separator = "\t" if path.suffix.lower() == ".tsv" else separator
    names = list(file.columns)
    rows = chain.from_iterable(_rows(part, names, mark) for part in chain([first], parts))
    header = _as_text([name.partition(UNNAMED)[0] for name in names])
    write_csv(path, header, rows, separator, is_safe=True)


def _changes(part: Harmonized) -> dict[str, np.ndarray]:
    """By the file's own columns, with NaN where a cell stays."""
    names, source = part.columns, source_of(part.dataset)
    new = np.where(part.after == part.before, np.nan, part.after)
    changes = {name: new[:, place] for name, place in names.items()}
    return turned_back(source, changes) if source.samples else changes


def _rows(part: Harmonized, names: list[str], mark: str) -> Iterator[Sequence[str]]:
    (file, _, turned), changes = source_of(part.dataset), _changes(part)
    if late := [name.partition(UNNAMED)[0] for name in file.columns if name not in names]:
        called = f"The column {late[0]!r}" if late[0] else "A column without a heading"
        raise UnbraidError(
            f"{called} is first filled far down the table, after the header has been written. "
            "Name it in the first row, or write a .parquet file."
        )
    rows = np.arange(len(file)) if turned else part.dataset.rows
    step = max(100, _SPELLED_AT_ONCE // len(names))
    for few in (slice(start, start + step) for start in range(0, len(rows), step)):
        some, columns = file.taken(rows[few]).columns, []
        for name in names:
            cells = some.get(name, [""] * len(rows[few]))
            is_plain = not isinstance(file.columns.get(name, []), list)
            new = (
                respelled(cells, changes[name][few], mark, is_plain)
                if name in changes
                else words(cells)
            )
            columns.append(new if is_plain else _as_text(new))
        yield from zip(*columns, strict=True)


def respelled(cells: Cells, values: np.ndarray, mark: str, is_plain: bool = False) -> list[str]:
    """A column with these numbers, unless NaN, between its cells' signs such as % or $."""
    spelled, rows = np.array(words(cells), object), np.flatnonzero(~np.isnan(values))
    numbers = pyarrow.array(values[rows]).cast(pyarrow.string()).to_pylist()
    for place in np.flatnonzero(np.abs(values[rows]) >= _WITH_EXPONENT):  # counts have none
        numbers[place] = repr(values[rows[place]].item()).removesuffix(".0")
    numbers = numbers if mark == "." else [number.replace(".", mark) for number in numbers]
    if not is_plain:
        signs = (_SIGNS.fullmatch(cell).groups() for cell in spelled[rows])  # type: ignore[union-attr]
        numbers = list(map(str.join, numbers, signs))
    spelled[rows] = numbers
    return spelled.tolist()


def _as_text(cells: list[str]) -> list[str]:
    safe = {cell: str(as_text_cell(cell, _RUNS)) for cell in set(cells)}
    return list(map(safe.__getitem__, cells))
