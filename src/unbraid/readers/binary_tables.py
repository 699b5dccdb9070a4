"""Parquet files and Excel workbooks."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.data.cells import Cells
from unbraid.readers.headers import require_distinct
from unbraid.readers.numbers import cell_of
from unbraid.readers.text_files import check_size

_BLOCK_ROWS = 10_000


@contextmanager
def readable(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever a library raises on a damaged file into a message."""
    try:
        yield
    except (UnbraidError, MemoryError):
        raise
    except Exception as error:  # the libraries raise many types on damaged files
        raise UnbraidError(
            f"Cannot read {path} as {kind} ({error}). Save it again, without a password, or as CSV."
        ) from error


def sheet_rows(path: Path, max_bytes: int) -> Iterator[list[str]]:
    """Of the visible sheet with the most cells. A formula gives its last computed value."""
    import openpyxl

    with readable(path, "an Excel workbook"):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(part.file_size for part in archive.infolist()), max_bytes)
        with warnings.catch_warnings(action="ignore"):  # remarks on styles and extensions
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(book):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheet = max(sheets, key=_filled_cells)
            if others := [other.title for other in sheets if other is not sheet]:
                warn(
                    f"Reading the largest sheet, {sheet.title!r}, and not {some_of(others)}. To "
                    "use another, save it as a file of its own."
                )
            width = 2  # a row of one empty cell would count as an empty sample
            for row in sheet.iter_rows(values_only=True):
                width = max(width, len(row))
                yield [*map(_spelled, row), *[""] * (width - len(row))]


def _filled_cells(sheet: Any) -> int:
    sheet.reset_dimensions()  # some programs state them wrongly, or not at all
    rows = islice(sheet.iter_rows(values_only=True), _BLOCK_ROWS // 5)
    return sum(cell is not None for row in rows for cell in row)


def _spelled(cell: Any) -> str:
    at_midnight = isinstance(cell, datetime.datetime) and cell.time() == datetime.time()
    return cell_of(cell.date() if at_midnight else cell)


def parquet_blocks(
    path: Path, max_bytes: int | None, index: str = ""
) -> Iterator[dict[str, Cells]]:
    """With `max_bytes`, as one block. An unnamed index of pandas is kept only as `index`."""
    import pyarrow.parquet

    with readable(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups), max_bytes)
        names = file.schema_arrow.names
        require_distinct(names, path)
        for block in [file.read()] if max_bytes else file.iter_batches(_BLOCK_ROWS):
            columns: dict[str, Cells] = {}
            for name, column in zip(names, block.columns, strict=True):
                if not name.startswith("__index_level_"):
                    columns |= _parquet_columns(name.strip(), column)
                elif index and name == "__index_level_0__":
                    columns = _parquet_columns(index, column) | columns
            yield columns


def _parquet_columns(name: str, column: Any) -> dict[str, Cells]:
    from pyarrow import compute, types

    def is_number(kind: Any) -> bool:
        return bool(types.is_integer(kind) or types.is_floating(kind))

    kind = column.type
    if is_number(kind):
        return {name: column.to_numpy(zero_copy_only=False)}
    listed = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    if listed and is_number(kind.value_type):
        lengths = compute.list_value_length(column).drop_null().unique().to_pylist()
        if len(lengths) == 1:  # an embedding in each row
            values = np.full((len(column), lengths[0]), np.nan, np.float32)
            filled = column.is_valid().to_numpy(zero_copy_only=False)
            flat = compute.list_flatten(column).to_numpy(zero_copy_only=False)
            values[filled] = flat.reshape(filled.sum(), lengths[0])
            return {f"{name}.{place}": part for place, part in enumerate(values.T)}
    return {name: [_spelled(cell) for cell in column.to_pylist()]}
