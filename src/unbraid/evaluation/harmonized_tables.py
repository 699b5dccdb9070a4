"""Writing a table back with new numbers in some columns, and all else as it was."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.files import atomic, write_csv
from unbraid.data.table import Cells, InputSpec, Table, words
from unbraid.evaluation import anndata_files
from unbraid.readers.matrices import Arranged, arranged, values_in_columns
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import UNNAMED, suffix_of, table_blocks

SUFFIXES = (".csv", ".tsv", ".parquet", ".h5ad")
_SIGNS = re.compile(r"(?s)([$€£¥]?).*?(\s?[%$€£¥]|)")
_PLAIN = re.compile(r"(-?(0|[1-9]\d{0,14})([.,]\d+)?)?")
# The cells are the user's own, and are joined on, so only what would really run is changed.
_CALLS = re.compile(r"=|[+@-].*([A-Za-z]\(|\|)")


def write_table(
    source: Path,
    options: ReadOptions,
    expected: InputSpec,
    numbers: dict[str, np.ndarray],
    path: Path,
) -> None:
    """`numbers` are the new features, with NaN where a cell is to stay. No matrix is turned."""
    if suffix_of(source) == path.suffix.lower() == ".h5ad":
        anndata_files.write_anndata(anndata_files.with_numbers(source, numbers), path)
        return
    found = arranged(next(table_blocks(source, True, (), options, unnamed=True)), options, expected)
    if path.suffix.lower() == ".h5ad":
        _write_h5ad(found.table, expected, numbers, path)
        return
    table, numbers = found.file, _as_in_file(found, numbers)
    if path.suffix.lower() == ".parquet":
        _write_parquet(source, table, numbers, path)
        return
    # The other columns keep their decimal mark, so these and the separator must suit it.
    has_commas = options.decimal == "," or any(table.numbers.mark_of(n) == "," for n in numbers)
    separator = ";" if table.numbers.separator == ";" else ","
    columns = {name: list(words(cells)) for name, cells in table.columns.items()}
    for name, values in numbers.items():
        changed = ~np.isnan(values) & (values != table.numbers.read(name, table.columns[name]))
        for row in np.flatnonzero(changed).tolist():
            number = repr(values[row].item()).replace(".", "," if has_commas else ".")
            columns[name][row] = number.join(_SIGNS.fullmatch(columns[name][row]).groups())  # type: ignore[union-attr]
    header = [name.partition(UNNAMED)[0] for name in columns]
    separator = "\t" if path.suffix.lower() == ".tsv" else separator
    write_csv(path, header, zip(*columns.values(), strict=True), separator, _CALLS)


def _as_in_file(found: Arranged, numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """By the file's own columns, which are the samples if it was turned."""
    if found.samples is None:
        return numbers
    values = values_in_columns(found.file, found.samples)
    features = (name for name in found.table.columns if name not in found.table.annotations)
    for row, name in zip(values, features, strict=True):
        row[:] = numbers.get(name, row)
    return dict(zip(found.samples, values.T, strict=True))


def _write_h5ad(
    table: Table, expected: InputSpec, numbers: dict[str, np.ndarray], path: Path
) -> None:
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
    data = anndata_files.new_anndata(ids, np.column_stack([*x.values()]), list(x), obs)
    anndata_files.write_anndata(data, path)


def _typed(table: Table, name: str) -> Cells:
    """A column of plain numbers as numbers. One with ids such as 007 stays text."""
    cells = table.columns[name]
    if isinstance(cells, np.ndarray) or not all(map(_PLAIN.fullmatch, cells)) or not any(cells):
        return cells
    values = table.numbers.read(name, cells)
    return values.astype(np.int64) if (values % 1 == 0).all() else values


def _write_parquet(source: Path, read: Table, numbers: dict[str, np.ndarray], path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    def array(values: Any) -> Any:
        return pyarrow.array(values, from_pandas=True)

    cells = read.columns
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
        if noted := table.schema.pandas_metadata:  # or pandas would cast them back to integers
            for column in (one for one in noted["columns"] if str(one["name"]).strip() in numbers):
                column |= {"pandas_type": "float64", "numpy_type": "float64"}
            table = table.replace_schema_metadata(
                table.schema.metadata | {b"pandas": json.dumps(noted)}
            )
    with atomic(path) as scratch:
        pyarrow.parquet.write_table(table, scratch)
