"""Reading a table as people save it, a block at a time. Text stays exactly as it was spelled."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from unbraid.core.errors import UnbraidError, some_of
from unbraid.data.cells import Cells, Grid, words
from unbraid.data.table import InputSpec, Table
from unbraid.readers import binary_tables, h5ad, statistics_files
from unbraid.readers.arrow_tables import has_lists, parquet_blocks, shards_in
from unbraid.readers.decimal_marks import NumberReader
from unbraid.readers.layout.delimited import Delimited
from unbraid.readers.layout.grids import columns_of, grid_of
from unbraid.readers.layout.headers import ROW_NAMES, header_and_body, without_ends
from unbraid.readers.numbers import cell_of
from unbraid.readers.read_options import FILE_OPTIONS, ReadOptions
from unbraid.readers.rows import UNNAMED, Row
from unbraid.readers.text_files import lines_of

MAX_BYTES = 2 * 2**30
_DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".gct", ".data")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm")
SUFFIXES = (*_DELIMITED, *_JSON_LINES, *_WORKBOOKS, *statistics_files.READERS, ".parquet", ".h5ad")
_BLOCK_CELLS, _MIN_BLOCK_ROWS = 500_000, 100


def suffix_of(path: Path) -> str:
    """Gives a path's suffix in lower case, and before any ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_table(path: Path) -> bool:
    """Tells whether a path is one that `table_blocks` reads."""
    is_file = path.is_file() and suffix_of(path) in SUFFIXES
    return is_file or h5ad.is_anndata(path) or bool(shards_in(path))


def has_fixed_columns(path: Path) -> bool:
    """Tells whether all blocks have the same columns. Keys and lists' lengths may change late."""
    return suffix_of(path) not in _JSON_LINES and not any(map(has_lists, shards_in(path)[:1]))


def table_blocks(
    path: Path,
    whole: bool = False,
    names: Collection[str] = (),
    options: ReadOptions | None = None,
    expected: InputSpec | None = None,
) -> Iterator[Table]:
    """Yields a file's rows as tables, a block at a time or `whole`.

    A first line that is one of `names` heads a single column, and is no title.
    Columns without a heading are kept, as `UNNAMED` and their place.
    """
    suffix, max_bytes, separator = suffix_of(path), MAX_BYTES if whole else None, ""
    options = options or ReadOptions()
    if h5ad.is_anndata(path):
        options.refuse_file_options(path, but=("layer",))
        yield h5ad.anndata_table(h5ad.read_anndata(path), options, expected)
        return
    blocks: Iterable[dict[str, Cells]]
    if shards := shards_in(path):
        options.refuse_file_options(path, but=("decimal",))
        blocks = parquet_blocks(shards, max_bytes)
    elif suffix in statistics_files.READERS:
        options.refuse_file_options(path, but=("decimal",))
        blocks = [statistics_files.statistics_columns(path, suffix)]
    elif suffix in _WORKBOOKS:
        options.refuse_file_options(path, but=("decimal", "skip_rows", "skip_footer", "no_header"))
        blocks = _sheet_blocks(path, options)
    elif suffix in _JSON_LINES:
        options.refuse_file_options(path, but=("decimal", "encoding"))
        blocks = _json_blocks(json_records(path, max_bytes, options.encoding), whole)
    else:
        options.refuse_file_options(path, but=FILE_OPTIONS)
        file = Delimited(path, options, max_bytes, names)
        separator, blocks = file.separator, _delimited_blocks(file, path, options, whole)
    numbers, start = NumberReader(separator, options.decimal), 0
    for columns in blocks:
        if not start:  # or the same cell might be read in two ways
            numbers.learn(columns)
        table = Table(columns, numbers, start)
        if any(UNNAMED not in name for name in columns) and len(table):
            yield replace(table, row_names=ROW_NAMES) if ROW_NAMES in columns else table
            start += len(table)
    if not start:
        skipped = options.skip_rows or options.skip_footer
        remedy = "Lower --skip-rows or --skip-footer" if skipped else "Give a row for each sample"
        raise UnbraidError(f"{path} has no rows below a header. {remedy}.")


def json_records(
    path: Path, max_bytes: int | None = None, encoding: str | None = None
) -> Iterator[dict[str, Any]]:
    """Yields the objects of JSON Lines, or of one JSON array."""
    lines = enumerate(lines_of(path, max_bytes, encoding), 1)
    for number, line in lines:
        is_array = line.lstrip().startswith("[")
        text = line + "".join(rest for _, rest in lines) if is_array else line
        try:
            parsed = json.loads(text) if text.strip() else {}
        except (ValueError, RecursionError):
            parsed = None
        for record in parsed if is_array and isinstance(parsed, list) else [parsed]:
            if not isinstance(record, dict):
                raise UnbraidError(f"Line {number} of {path} is not a JSON object. Mend it.")
            if record and all(isinstance(part, dict) and "0" in part for part in record.values()):
                raise UnbraidError(f'{path} is laid out by column. Save it with orient="records".')
            if record:
                yield record


def _json_blocks(records: Iterator[dict[str, Any]], whole: bool) -> Iterator[dict[str, Cells]]:
    names: dict[str, None] = {}  # a key that one block lacks is a column of gaps there
    while block := [_flat(record) for record in islice(records, None if whole else 10_000)]:
        names |= dict.fromkeys(name for record in block for name in record)
        yield {name: [record.get(name, "") for record in block] for name in names}


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Flattens a record, with a column for each entry of nested objects and lists of numbers."""
    cells: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, list) and all(isinstance(item, int | float) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{key}.")
        else:
            cells[f"{prefix}{key}".strip()] = cell_of(value)
    return cells


def _sheet_blocks(path: Path, options: ReadOptions) -> Iterator[dict[str, Cells]]:
    """Yields a workbook as one block. Cells stay Python's, so that stored numbers stay marked."""
    rows = list(without_ends(binary_tables.sheet_rows(path, MAX_BYTES), options, any))
    header, body = header_and_body(iter(rows), rows.__iter__, path, options, False)
    samples = [_fitted(row, header, path) for row in body if isinstance(row, list)]
    if samples:
        yield _named(header, list(map(list, zip(*samples, strict=True))))


def _delimited_blocks(
    file: Delimited, path: Path, options: ReadOptions, whole: bool
) -> Iterator[dict[str, Cells]]:
    header, body = header_and_body(file.parts(), file.again, path, options, file.bare_commas)
    grids, size = list[Grid](), max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // max(1, len(header)))
    for is_grid, parts in groupby(body, lambda part: isinstance(part, Grid)):
        while few := list[Any](islice(parts, 1 if is_grid else size)):
            grids += few if is_grid else [grid_of([_fitted(row, header, path) for row in few])]
            if not whole and sum(map(len, grids)) >= size:
                yield _named(header, columns_of(tuple(grids)))
                grids = []
    if grids:
        yield _named(header, columns_of(tuple(grids)))


def _fitted(row: Row, header: Row, path: Path) -> Row:
    if any(row[len(header) :]):
        raise UnbraidError(
            f"In {path}, the row that starts {some_of(row, 3)} has more cells than the header. Put "
            "quotation marks around cells that hold the separator, or say how the file is laid "
            "out with --sep, --skip-rows or --skip-footer. If the header lacks the first column, "
            "as R writes it, pass --id row.names."
        )
    return row[: len(header)] + [""] * (len(header) - len(row))


def _named(header: Row, columns: list[Cells]) -> dict[str, Cells]:
    return {
        str(name.replace(UNNAMED, "") or f"{UNNAMED}{place}"): cells
        for place, (name, cells) in enumerate(zip(header, columns, strict=True))
        if name or any(words(cells))
    }
