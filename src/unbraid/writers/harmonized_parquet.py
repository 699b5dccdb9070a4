"""Writing a harmonised table as Parquet, with a type for each column."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from unbraid.core.files import atomic
from unbraid.data.cells import Cells, Levels, Numbers
from unbraid.data.table import Table
from unbraid.readers.numbers import are_limits
from unbraid.readers.tables import UNNAMED, suffix_of
from unbraid.writers.harmonized_text import respelled

_PLAIN = re.compile(r"(-?(0|[1-9]\d{0,14})([.,]\d+)?)?")


def typed(table: Table, name: str) -> Cells:
    """Gives a column of plain numbers as numbers. One with ids such as 007 stays text."""
    cells = table.columns[name]
    if isinstance(cells, Numbers):
        return np.asarray(cells)
    if isinstance(cells, Levels) or not all(map(_PLAIN.fullmatch, cells)) or not any(cells):
        return list(cells)
    values = table.numbers.read(name, cells)
    return values.astype(np.int64) if (values % 1 == 0).all() else values


def stored(table: Table, name: str, values: np.ndarray) -> Cells:
    """Types a new column: text if it has limits, or integers if whole and not stored as floats."""
    if are_limits(cells := table.columns[name]).any():
        new = np.where(values == table.numbers.read(name, cells), np.nan, values)
        return respelled(cells, new, table.numbers.mark_of(name) or ".")
    were_floats = isinstance(cells, Numbers) and cells.dtype.kind == "f"
    return values if were_floats else as_integers(values)


def as_integers(values: np.ndarray) -> np.ndarray:
    """Turns the values into integers if they are all whole."""
    whole = (values % 1 == 0).all() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if whole else values


def write_parquet(source: Path, read: Table, numbers: dict[str, Any], path: Path) -> None:
    """Writes the table with these numbers for the old, and the source's own types if it has any."""
    array = partial(pyarrow.array, from_pandas=True)
    cells, numbers = read.columns, {name: stored(read, name, v) for name, v in numbers.items()}
    if suffix_of(source) != ".parquet" or source.is_dir():
        columns = {name: numbers[name] if name in numbers else typed(read, name) for name in cells}
        table = pyarrow.table({n.replace(UNNAMED, "column "): array(v) for n, v in columns.items()})
    else:  # the other columns keep their types
        with pyarrow.parquet.ParquetFile(source) as file:
            schema, empty = file.schema_arrow, pyarrow.nulls(len(read))
            old = file.read([name for name in schema.names if name.strip() not in numbers])
        kept = dict(zip(old.column_names, old.columns, strict=True))
        table = pyarrow.table(
            {name: kept.get(name, empty) for name in schema.names}, metadata=schema.metadata
        )
        lists_changed = {key.rpartition(".")[0] for key in numbers}
        for place, name in enumerate(table.column_names):
            if name.strip() in numbers:
                table = table.set_column(place, name, array(numbers[name.strip()]))
            elif pyarrow.types.is_nested(table[place].type) and name.strip() in lists_changed:
                parts = (key for key in cells if key.rpartition(".")[0] == name.strip())
                rows = np.column_stack([numbers.get(key, cells[key]) for key in parts])
                filled = table[place].is_valid().to_pylist()
                lists = [row if known else None for row, known in zip(rows, filled, strict=True)]
                table = table.set_column(place, name, pyarrow.array(lists))
        # Or pandas would cast them back to their old type.
        if noted := table.schema.pandas_metadata:
            for column in (one for one in noted["columns"] if str(one["name"]).strip() in numbers):
                kind = str(getattr(numbers[str(column["name"]).strip()], "dtype", "object"))
                column |= {"pandas_type": kind, "numpy_type": kind}
            table = table.replace_schema_metadata(
                table.schema.metadata | {b"pandas": json.dumps(noted)}
            )
    with atomic(path) as scratch:
        pyarrow.parquet.write_table(table, scratch)
