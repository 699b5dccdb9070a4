"""Writing a harmonised table as CSV or TSV. A cell that was not changed stays as it was spelled."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.compute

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
    """Writes a harmonised table as CSV or TSV, as its parts come."""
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
    """Gives the new values by the file's own columns, with NaN where a cell stays."""
    names, source = part.columns, source_of(part.dataset)
    new = np.where(part.after == part.before, np.nan, part.after)
    changes = {name: new[:, place] for name, place in names.items()}
    return turned_back(source, changes) if source.samples else changes


def _rows(part: Harmonized, names: list[str], mark: str) -> Iterator[Sequence[str]]:
    (file, _, turned), changes = source_of(part.dataset), _changes(part)
    if late := [name.partition(UNNAMED)[0] for name in sorted(file.columns.keys() - names)]:
        called = f"The column {late[0]!r}" if late[0] else "A column without a heading"
        raise UnbraidError(
            f"{called} is first filled far down the table, after the header has been written. "
            "Name it in the first row, or write a .parquet file."
        )
    rows = np.arange(len(file)) if turned else part.dataset.rows
    step = max(100, _SPELLED_AT_ONCE // len(names))
    for few in (slice(start, start + step) for start in range(0, len(rows), step)):
        values = np.array([column[few] for column in changes.values()]).reshape(
            len(changes), len(rows[few])
        )
        numbers = dict(zip(changes, _spelled(values, mark), strict=True))
        whole, columns = set(compress(changes, ~np.isnan(values).any(1))), []
        for name in names:
            is_plain = not isinstance(cells := file.columns.get(name, []), list)
            if is_plain and name in whole:  # so that its old cells need not be read
                columns.append(numbers[name])
                continue
            new = words(cells, rows[few]) if name in file.columns else [""] * len(rows[few])
            if name in changes:
                new = respelled(new, changes[name][few], mark, is_plain)
            columns.append(new if is_plain else _as_text(new))
        yield from zip(*columns, strict=True)


def _spelled(values: np.ndarray, mark: str) -> list[list[str]]:
    """Spells a matrix of numbers, with nothing for NaN."""
    text = pyarrow.array(values.ravel(), from_pandas=True).cast(pyarrow.string()).fill_null("")
    text = pyarrow.compute.replace_substring(text, ".", mark).to_numpy(zero_copy_only=False)
    for place in np.flatnonzero(np.abs(values) >= _WITH_EXPONENT):  # counts have none
        text[place] = repr(values.flat[place].item()).removesuffix(".0").replace(".", mark)
    return text.reshape(values.shape).tolist()


def respelled(cells: Cells, values: np.ndarray, mark: str, is_plain: bool = False) -> list[str]:
    """Puts these numbers, unless NaN, between the cells' signs such as % or $."""
    spelled, (numbers,) = words(cells), _spelled(values[None], mark)
    for row in np.flatnonzero(~np.isnan(values)).tolist():
        signs = None if is_plain else _SIGNS.fullmatch(spelled[row])
        spelled[row] = numbers[row].join(signs.groups()) if signs else numbers[row]
    return spelled


def _as_text(cells: list[str]) -> list[str]:
    safe = {cell: str(as_text_cell(cell, _RUNS)) for cell in set(cells)}
    return list(map(safe.__getitem__, cells))
