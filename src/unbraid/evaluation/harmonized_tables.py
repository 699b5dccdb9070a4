"""Writing a table back with new numbers in some columns, and all else as it was."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.errors import log, some_of, warn
from unbraid.core.files import atomic, write_csv
from unbraid.data.cells import Cells, words
from unbraid.data.table import InputSpec, Table
from unbraid.evaluation import anndata_files
from unbraid.evaluation.harmonizing import Harmonized
from unbraid.readers.matrices import Arranged, arranged, values_in_columns
from unbraid.readers.numbers import are_limits
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import UNNAMED, suffix_of, table_blocks

SUFFIXES = (".csv", ".tsv", ".parquet", ".h5ad")
_EMBEDDING = "X_harmonized"
_SIGNS = re.compile(r"(?s)([$€£¥]?).*?(\s?[%$€£¥]|)")
_PLAIN = re.compile(r"(-?(0|[1-9]\d{0,14})([.,]\d+)?)?")
# The cells are the user's own, and are joined on, so only what would really run is changed.
_CALLS = re.compile(r"=|[+@-].*([A-Za-z]\(|\|)")


def write_table(found: Harmonized, source: Path, options: ReadOptions, path: Path) -> None:
    """A cell that was not changed stays as it was spelled. No matrix is turned."""
    kinds, expected = found.known.model.kinds, found.run.input_spec
    names = found.run.data.format.source_names(found.dataset.samples)
    wanted = (kinds.names != "unchanged") | (
        kinds.usual_depth > 0 and path.suffix.lower() == ".h5ad"
    )
    numbers = {names[n]: found.after[:, n] for n in np.flatnonzero(wanted) if names[n]}
    if suffix_of(source) == path.suffix.lower() == ".h5ad":
        _write_h5ad(*anndata_files.with_numbers(source, numbers), found, path)
        return
    read = arranged(next(table_blocks(source, True, (), options, unnamed=True)), options, expected)
    for name, values in numbers.items():  # codes and limits were gaps meanwhile
        if (gaps := np.isnan(values)).any():
            own = read.table.numbers.read(name, read.table.columns[name])
            numbers[name] = np.where(gaps, own, values)
    if path.suffix.lower() == ".h5ad":
        _write_h5ad(_as_anndata(read.table, expected, numbers), ["X"], found, path)
    elif path.suffix.lower() == ".parquet":
        _write_parquet(source, read.file, _as_in_file(read, numbers), path)
    else:
        table, numbers = read.file, _as_in_file(read, numbers)
        # The other columns keep their decimal mark, so these and the separator must suit it.
        marks = {options.decimal, *map(table.numbers.mark_of, numbers)}
        columns = {name: words(cells) for name, cells in table.columns.items()}
        for name, values in numbers.items():
            columns[name] = _spelled(table, name, values, "," if "," in marks else ".")
        header = [name.partition(UNNAMED)[0] for name in columns]
        separator = ";" if table.numbers.separator == ";" else ","
        separator = "\t" if path.suffix.lower() == ".tsv" else separator
        write_csv(path, header, zip(*columns.values(), strict=True), separator, _CALLS)


def _spelled(table: Table, name: str, values: np.ndarray, mark: str) -> list[str]:
    """A column's cells with the new numbers between their signs, such as % or $."""
    cells = list(words(table.columns[name]))
    changed = ~np.isnan(values) & (values != table.numbers.read(name, table.columns[name]))
    for row in np.flatnonzero(changed).tolist():
        number = repr(values[row].item()).removesuffix(".0").replace(".", mark)
        cells[row] = number.join(_SIGNS.fullmatch(cells[row]).groups())  # type: ignore[union-attr]
    return cells


def _as_in_file(found: Arranged, numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """By the file's own columns, which are the samples if it was turned."""
    if found.samples is None:
        return numbers
    values = values_in_columns(found.file, found.samples)
    features = (name for name in found.table.columns if name not in found.table.annotations)
    for row, name in zip(values, features, strict=True):
        row[:] = numbers.get(name, row)
    return dict(zip(found.samples, values.T, strict=True))


def _write_h5ad(data: Any, changed: list[str], found: Harmonized, path: Path) -> None:
    """With an embedding, and a record of what is harmonised and what is not."""
    if (embedding := found.embedding) is not None:
        data.obsm[_EMBEDDING] = embedding.astype(np.float32)
        changed = [*changed, f"obsm/{_EMBEDDING}"]
        log.info(f"obsm[{_EMBEDDING!r}] holds an embedding for finding neighbours and clusters")
    if stale := [name for name in anndata_files.matrices_of(data) if name not in changed]:
        warn(
            f"{some_of(stale, 10)} in {path.name} is not harmonised. Compute it again from "
            f"{some_of(changed)}."
        )
    record = {"method": found.way, "to": found.to or "", "harmonized": changed}
    data.uns["unbraid_harmonize"] = record | {"not_harmonized": np.array(stale, object)}
    anndata_files.write_anndata(data, path)


def _as_anndata(table: Table, expected: InputSpec, numbers: dict[str, np.ndarray]) -> Any:
    """The run's numeric features make X, and the other columns `obs`."""
    key = table.find(expected.columns.get("id", "")) or table.row_names
    ids = table.words(key) if key else list(map(str, range(len(table))))
    read = {n: numbers[n] if n in numbers else _typed(table, n) for n in table.columns if n != key}
    features = {*numbers, *(table.columns.keys() - table.annotations if table.is_matrix else ())}
    x = {
        name: cells
        for name, cells in read.items()
        if name in features and isinstance(cells, np.ndarray)
    }
    obs = {name.replace(UNNAMED, "column "): cells for name, cells in read.items() if name not in x}
    matrix = np.column_stack([*x.values()])
    return anndata_files.new_anndata(ids, _as_integers(matrix), list(x), obs)


def _typed(table: Table, name: str) -> Cells:
    """A column of plain numbers as numbers. One with ids such as 007 stays text."""
    cells = table.columns[name]
    if isinstance(cells, np.ndarray) or not all(map(_PLAIN.fullmatch, cells)) or not any(cells):
        return cells
    values = table.numbers.read(name, cells)
    return values.astype(np.int64) if (values % 1 == 0).all() else values


def _stored(table: Table, name: str, values: np.ndarray) -> Cells:
    """Whole numbers as integers, unless they were stored as others. With limits, text."""
    if are_limits(cells := table.columns[name]).any():
        return _spelled(table, name, values, table.numbers.mark_of(name) or ".")
    were_floats = isinstance(cells, np.ndarray) and cells.dtype.kind == "f"
    return values if were_floats else _as_integers(values)


def _as_integers(values: np.ndarray) -> np.ndarray:
    whole = (values % 1 == 0).all() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if whole else values


def _write_parquet(source: Path, read: Table, numbers: dict[str, Any], path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    def array(values: Any) -> Any:
        return pyarrow.array(values, from_pandas=True)

    cells, numbers = read.columns, {name: _stored(read, name, v) for name, v in numbers.items()}
    if suffix_of(source) != ".parquet":
        columns = {name: numbers[name] if name in numbers else _typed(read, name) for name in cells}
        table = pyarrow.table({n.replace(UNNAMED, "column "): array(v) for n, v in columns.items()})
    else:  # the other columns keep their types
        table = pyarrow.parquet.read_table(source)
        for place, name in enumerate(table.column_names):
            if name.strip() in numbers:
                table = table.set_column(place, name, array(numbers[name.strip()]))
            elif pyarrow.types.is_nested(table[place].type) and f"{name.strip()}.0" in cells:
                parts = (key for key in cells if key.rpartition(".")[0] == name.strip())
                rows = np.column_stack([numbers.get(key, cells[key]) for key in parts])
                filled = table[place].is_valid().to_pylist()
                lists = [row if known else None for row, known in zip(rows, filled, strict=True)]
                table = table.set_column(place, name, pyarrow.array(lists))
        if (
            noted := table.schema.pandas_metadata
        ):  # or pandas would cast them back to their old type
            for column in (one for one in noted["columns"] if str(one["name"]).strip() in numbers):
                kind = str(getattr(numbers[str(column["name"]).strip()], "dtype", "object"))
                column |= {"pandas_type": kind, "numpy_type": kind}
            table = table.replace_schema_metadata(
                table.schema.metadata | {b"pandas": json.dumps(noted)}
            )
    with atomic(path) as scratch:
        pyarrow.parquet.write_table(table, scratch)
