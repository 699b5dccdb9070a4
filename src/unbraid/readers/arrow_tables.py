"""Parquet files and other Arrow tables, whose cells may hold embeddings or pictures."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import compute, types

from unbraid.core.errors import warn
from unbraid.data.cells import Cells, Levels
from unbraid.readers.binary_tables import readable, spelled
from unbraid.readers.headers import require_distinct
from unbraid.readers.pictures.listings import held_pictures, lists_pictures
from unbraid.readers.text_files import check_size

_BLOCK_ROWS = 10_000


def parquet_blocks(
    path: Path, max_bytes: int | None, index: str = ""
) -> Iterator[dict[str, Cells]]:
    """With `max_bytes`, as one block. An unnamed index of pandas is kept only as `index`."""
    import pyarrow.parquet

    # Without a buffer of its own, each column would be read to the end of its row group.
    with (
        readable(path, "Parquet"),
        pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file,
    ):
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups), max_bytes)
        require_distinct((schema := file.schema_arrow).names, path)
        start = 0
        for block in (
            [file.read()] if max_bytes else file.iter_batches(_BLOCK_ROWS, use_threads=False)
        ):
            columns = _as_declared(columns_in(block, start), schema)
            own = columns.get("__index_level_0__")
            first = {index: own} if index and own is not None else {}
            yield first | {n: c for n, c in columns.items() if not n.startswith("__index_level_")}
            start += len(block)


def columns_in(table: Any, start: int = 0) -> dict[str, Cells]:
    """Of an Arrow table, whose first row has this number."""
    columns: dict[str, Cells] = {}
    for name, column in zip(table.schema.names, table.columns, strict=True):
        columns |= _columns(name.strip(), column, start)
    return columns


def _as_declared(columns: dict[str, Cells], schema: Any) -> dict[str, Cells]:
    """pandas notes which numbers are categories, and Hugging Face what its pictures' are called."""
    for noted in (schema.pandas_metadata or {}).get("columns", ()):
        cells = columns.get(name := str(noted["name"]).strip())
        if noted["pandas_type"] == "categorical" and isinstance(cells, np.ndarray):
            columns[name] = Levels(map(spelled, cells))
    if any(isinstance(cells, list) and lists_pictures(cells) for cells in columns.values()):
        info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
        for name, feature in info.get("features", {}).items():
            if (
                name in columns
                and isinstance(feature, dict)
                and feature.get("_type") == "ClassLabel"
            ):
                names = dict(enumerate(feature["names"]))
                columns[name] = [names.get(number, "") for number in np.asarray(columns[name])]
    return columns


def _is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind))


def _columns(name: str, column: Any, start: int) -> dict[str, Cells]:
    kind = column.type
    if _is_number(kind):
        return {name: column.to_numpy(zero_copy_only=False)}
    listed = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    if listed and _is_number(kind.value_type):
        lengths = compute.list_value_length(column).drop_null().unique().to_pylist()
        if len(lengths) == 1:  # an embedding in each row
            values = np.full((len(column), lengths[0]), np.nan, np.float32)
            filled = column.is_valid().to_numpy(zero_copy_only=False)
            flat = compute.list_flatten(column).to_numpy(zero_copy_only=False)
            values[filled] = flat.reshape(filled.sum(), lengths[0])
            return {f"{name}.{place}": part for place, part in enumerate(values.T)}
    cells = column.to_pylist()
    if of_files := types.is_struct(kind) and "bytes" in [field.name for field in kind]:
        cells = [cell and (cell["bytes"] or cell.get("path")) for cell in cells]
    if of_files or types.is_binary(kind) or types.is_large_binary(kind):
        if lists_pictures(names := held_pictures(cells, start, name)):
            return {name: names}
        if of_files or any(b"\0" in cell for cell in cells if cell):
            warn(f"Left out the column {name!r}, which holds files that are no pictures.")
            return {}
    return {name: list(map(spelled, cells))}
