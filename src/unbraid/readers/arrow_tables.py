"""Parquet files and other Arrow tables, whose cells may hold embeddings or pictures."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute, parquet, types

from unbraid.core.errors import UnbraidError, warn
from unbraid.data.cells import Cells, Levels
from unbraid.data.dataset import PART_NAMES
from unbraid.readers.binary_tables import readable, spelled
from unbraid.readers.layout.headers import require_distinct
from unbraid.readers.pictures.listings import held_pictures, lists_pictures
from unbraid.readers.rows import INDEX
from unbraid.readers.text_files import check_size

_BLOCK_ROWS = 10_000


def shards_in(path: Path) -> list[Path]:
    """Lists the Parquet file itself, or those of a folder that holds nothing else."""
    files = sorted(path.glob("[!._]*")) if path.is_dir() else [path]
    return files * all(file.suffix.lower() == ".parquet" and file.is_file() for file in files)


def has_lists(path: Path) -> bool:
    """Tells whether a column of this Parquet file is nested."""
    with readable(path, "Parquet"):
        return any(map(types.is_nested, parquet.read_schema(path).types))


def parquet_blocks(shards: list[Path], max_bytes: int | None) -> Iterator[dict[str, Cells]]:
    """Yields blocks of columns, or just one with `max_bytes`. pandas' unnamed index is `INDEX`."""
    start, source = 0, shards[0] if len(shards) == 1 else shards[0].parent
    with readable(source, "Parquet"):
        tables = _tables(shards, max_bytes, source)
        for block in [pyarrow.concat_tables(tables)] if max_bytes else tables:
            columns = _as_declared(columns_in(block, start), block.schema)
            own = columns.get("__index_level_0__")
            first = {} if own is None else {INDEX: own}
            yield first | {n: c for n, c in columns.items() if not n.startswith("__index_level_")}
            start += len(block)


def _tables(shards: list[Path], max_bytes: int | None, source: Path) -> Iterator[Any]:
    """Yields Arrow tables. Shards such as train-00000-of-00002 and test-... give the split."""
    parts, size = [shard.stem.partition("-")[0] for shard in shards], 0
    names = parquet.read_schema(shards[0]).names
    adds_split = len(set(parts) & PART_NAMES.keys()) > 1 and "split" not in names
    require_distinct(names, source)
    for shard, part in zip(shards, parts, strict=True):
        # Without a buffer of its own, each column would be read to the end of its row group.
        with parquet.ParquetFile(shard, buffer_size=2**16, pre_buffer=False) as file:
            if file.schema_arrow.names != names:
                raise UnbraidError(f"The files in {source} have different columns. Name one.")
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_size(source, size := size + sum(g.total_byte_size for g in groups), max_bytes)
            batches = file.iter_batches(_BLOCK_ROWS, use_threads=False)
            for table in [file.read()] if max_bytes else map(pyarrow.table, batches):
                if adds_split:
                    table = table.append_column("split", pyarrow.repeat(part, len(table)))
                yield table


def columns_in(table: Any, start: int = 0) -> dict[str, Cells]:
    """Gives the columns of an Arrow table whose first row has the number `start`."""
    columns: dict[str, Cells] = {}
    for name, column in zip(table.schema.names, table.columns, strict=True):
        columns |= _columns(name.strip(), column, start)
    return columns


def _as_declared(columns: dict[str, Cells], schema: Any) -> dict[str, Cells]:
    """Applies pandas' notes of categories, and Hugging Face's names for pictures' classes."""
    for noted in (schema.pandas_metadata or {}).get("columns", ()):
        cells = columns.get(name := str(noted["name"]).strip())
        if noted["pandas_type"] == "categorical" and isinstance(cells, np.ndarray):
            columns[name] = Levels(map(spelled, cells))
    has_pictures = any(isinstance(c, list) and lists_pictures(c) for c in columns.values())
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    for name, feature in info.get("features", {}).items():
        if name in columns and isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            numbers, names = np.asarray(columns[name]), dict(enumerate(feature["names"]))
            if has_pictures:
                columns[name] = [names.get(number, "") for number in numbers]
            elif (numbers == -1).any():  # no label
                columns[name] = np.where(numbers == -1, np.nan, numbers)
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
            dtype = float if types.is_integer(kind.value_type) else np.float32
            values = np.full((len(column), lengths[0]), np.nan, dtype)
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
