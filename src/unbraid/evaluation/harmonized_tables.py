"""Writing a table back with new numbers in some columns, and all else as it was."""

from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.files import atomic, write_csv
from unbraid.data.table import Cells, words
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import UNNAMED, suffix_of, table_blocks

SUFFIXES = (".csv", ".tsv", ".parquet")


def write_table(
    source: Path, options: ReadOptions, numbers: dict[str, np.ndarray], path: Path
) -> None:
    """`numbers` are the new columns, with NaN where a cell is to stay."""
    table = next(table_blocks(source, True, (), options, unnamed=True))
    if path.suffix.lower() == ".parquet":
        _write_parquet(source, dict(table.columns), numbers, path)
        return
    # The other columns keep their decimal mark, so these and the separator must suit it.
    has_commas = options.decimal == "," or any(table.numbers.mark_of(n) == "," for n in numbers)
    separator = ";" if table.numbers.separator == ";" else ","
    columns = {name: list(words(cells)) for name, cells in table.columns.items()}
    for name, values in numbers.items():
        changed = ~np.isnan(values) & (values != table.numbers.read(name, table.columns[name]))
        for row in np.flatnonzero(changed).tolist():
            columns[name][row] = repr(values[row].item()).replace(".", "," if has_commas else ".")
    header = [name.partition(UNNAMED)[0] for name in columns]
    rows = zip(*columns.values(), strict=True)
    write_csv(path, header, rows, "\t" if path.suffix.lower() == ".tsv" else separator)


def _write_parquet(
    source: Path, cells: dict[str, Cells], numbers: dict[str, np.ndarray], path: Path
) -> None:
    import pyarrow
    import pyarrow.parquet

    def array(values: Any) -> Any:
        return pyarrow.array(values, from_pandas=True)

    if suffix_of(source) != ".parquet":
        columns = {name.replace(UNNAMED, "column "): v for name, v in (cells | numbers).items()}
        table = pyarrow.table({name: array(values) for name, values in columns.items()})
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
    with atomic(path) as scratch:
        pyarrow.parquet.write_table(table, scratch)
