"""Reading a table as people save it, a block at a time. Text stays exactly as it was spelled."""

import _csv
import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

from unbraid.core.errors import UnbraidError, some_of, suggestion
from unbraid.data import binary_tables
from unbraid.data.dataset import spelling
from unbraid.data.headers import Row, header_place, without_total, without_units
from unbraid.data.numbers import Cells, NumberReader, words
from unbraid.data.text_files import lines_of

MOST_BYTES = 2 * 2**30
_JSON_LINES = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xlsm", *_JSON_LINES)
_SEPARATORS = ",;\t|"
_SEARCHED_ROWS = 1000
_BLOCK_CELLS = 500_000
_ONE_COLUMN = "\x1f"  # no file holds it, so a comma is only a comma
_STRAY_QUOTE = re.compile(r'(^|\t)"(?!([^"\t]|"")*"(\t|\r?$))')


@dataclass(frozen=True)
class Table:
    """Some rows of a file, from the row `start` on."""

    columns: Mapping[str, Cells]
    numbers: NumberReader
    start: int = 0

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def words(self, name: str) -> list[str]:
        return list(words(self.columns[name]))

    def find(self, *names: str) -> str | None:
        """The first of these columns that is there, by its exact name or in another letter case."""
        for name in names:
            alike = [c for c in self.columns if c.casefold() == name.strip().casefold()]
            if name in self.columns or len(alike) == 1:
                return name if name in self.columns else alike[0]
        return None

    def named(self, name: str) -> str:
        if (found := self.find(name)) is None:
            hint = suggestion(name, self.columns)
            raise UnbraidError(f"The table has no column {name!r}. {hint}")
        return found


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    return path.is_file() and suffix_of(path) in SUFFIXES


def table_blocks(path: Path, whole: bool = False, names: Collection[str] = ()) -> Iterator[Table]:
    """A first line that is one of `names` heads a single column, and is no title."""
    suffix, most, separator = suffix_of(path), MOST_BYTES if whole else None, ""
    if suffix == ".parquet":
        blocks = binary_tables.parquet_blocks(path, most)
    elif suffix in (".xlsx", ".xlsm"):
        blocks = _blocks(binary_tables.sheet_rows(path, MOST_BYTES), path, whole)
    elif suffix in _JSON_LINES:
        blocks = _json_blocks(json_records(path, most), whole)
    else:
        separator, rows = _delimited_rows(lines_of(path, most), path, names)
        blocks = _blocks(rows, path, whole)
    numbers, start = NumberReader(separator), 0
    for columns in blocks:
        if not start:  # or the same cell might be read in two ways
            numbers.learn(columns)
        if columns and len(table := Table(columns, numbers, start)):
            yield table
            start += len(table)
    if not start:
        raise UnbraidError(f"{path} has no rows below a header. Give a row for each sample.")


def json_records(path: Path, most_bytes: int | None = None) -> Iterator[dict[str, Any]]:
    """From JSON Lines, or from one JSON array of objects."""
    lines = enumerate(lines_of(path, most_bytes), 1)
    for number, line in lines:
        is_array = line.lstrip().startswith("[")
        text = line + "".join(rest for _, rest in lines) if is_array else line
        try:
            parsed = json.loads(text) if text.strip() else {}
        except (ValueError, RecursionError):
            parsed = None
        for record in parsed if is_array and isinstance(parsed, list) else [parsed]:
            if not isinstance(record, dict):
                raise UnbraidError(
                    f"Line {number} of {path} is not a JSON object. Mend or remove it."
                )
            if record and all(
                isinstance(column, dict) and "0" in column for column in record.values()
            ):
                raise UnbraidError(f'{path} is laid out by column. Save it with orient="records".')
            if record:
                yield record


def _json_blocks(records: Iterator[dict[str, Any]], whole: bool) -> Iterator[dict[str, Cells]]:
    names: dict[str, None] = {}  # a key that one block lacks is a column of gaps there
    while block := [_flat(record) for record in islice(records, None if whole else 10_000)]:
        names |= dict.fromkeys(name for record in block for name in record)
        yield {name: [record.get(name, "") for record in block] for name in names}


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested objects and lists of numbers get a column for each entry."""
    cells: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, list) and all(isinstance(item, int | float) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{key}.")
        else:
            cells[f"{prefix}{key}".strip()] = spelling(value).strip()
    return cells


def _delimited_rows(
    lines: Iterator[str], path: Path, names: Collection[str]
) -> tuple[str, Iterator[Row]]:
    first = list(islice(lines, _SEARCHED_ROWS))
    if first and first[0].startswith("```"):  # pasted from Markdown
        lines = (line for line in chain(first, lines) if not line.startswith("```"))
        first = list(islice(lines, _SEARCHED_ROWS))
    csv.field_size_limit(max(csv.field_size_limit(), 2**26))  # a cell may hold a whole document
    top = first[0].rstrip("\r\n") if first else ""
    if top[:4].lower() == "sep=" and len(top) == 5:  # a line that Excel understands
        separator, first = top[4], first[1:]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(first, candidate))
        share, width = _regularity(first, separator)
        named = top.strip(' "').casefold() in {name.casefold() for name in names}
        if not width or named or (separator not in top and len(first) > 20 and share < 0.75):
            separator = _ONE_COLUMN
    # Many programs write tabs and never quote. Then each line is a row, whatever marks it holds.
    bare = separator == "\t" and len({line.count("\t") for line in first if line.strip()}) == 1
    quoting = not (bare and any(map(_STRAY_QUOTE.search, first)))

    def rows() -> Iterator[Row]:
        reader = _reader(chain(first, lines), separator, True, quoting)
        try:
            yield from reader
        except csv.Error as error:
            raise UnbraidError(
                f"Cannot read line {reader.line_num} of {path} ({error}). Check its quotation "
                "marks."
            ) from error

    return separator, rows()


def _reader(
    lines: Iterable[str], separator: str, strict: bool = False, quoting: bool = True
) -> "_csv.Reader":
    quotes: Any = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, skipinitialspace=True, strict=strict, quoting=quotes
    )


def _regularity(lines: list[str], separator: str) -> tuple[float, int]:
    """The share of rows that have the commonest width, if that is above one, and the width."""
    widths = Counter(len(row) for row in _reader(lines, separator) if row)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return (count / widths.total(), width) if width > 1 else (0, 0)


def _blocks(rows: Iterator[Row], path: Path, whole: bool) -> Iterator[dict[str, Cells]]:
    stripped = ([cell.strip() for cell in row] for row in rows)
    rows = (row for row in stripped if any(row) or len(row) == 1)  # "" is an empty sample
    if not (first := list(islice(dropwhile(lambda row: not any(row), rows), _SEARCHED_ROWS))):
        return
    start = header_place(first, path)
    header = first[start]
    body = chain(without_units(first[start + 1 :]), rows)
    kept = without_total(row for row in body if row != header and (any(row) or len(header) == 1))
    while block := list(islice(kept, None if whole else max(100, _BLOCK_CELLS // len(header)))):
        for row in block:
            if any(row[len(header) :]):
                raise UnbraidError(
                    f"In {path}, the row that starts {some_of(row, 3)} has more cells than the "
                    "header. Put quotation marks around cells that hold the separator."
                )
        yield {
            name: [row[place] if place < len(row) else "" for row in block]
            for place, name in enumerate(header)
            if name
        }
