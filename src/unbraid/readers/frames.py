"""The rows of a DataFrame, or of an array in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError, warn
from unbraid.data.cells import Cells, Levels, words
from unbraid.data.records import Records
from unbraid.data.table import Table
from unbraid.readers.decimal_marks import NumberReader
from unbraid.readers.layout.headers import require_distinct
from unbraid.readers.numbers import cell_of


def of_array(array: np.ndarray, names: Sequence[str] | None = None) -> Records:
    """Makes records of (N, D) numbers or objects. By default the columns are named x0, x1, ..."""
    names = names or [f"x{place}" for place in range(array.shape[1])]
    return of_columns({name: cells_of(column) for name, column in zip(names, array.T, strict=True)})


def of_frame(frame: Any) -> Records:
    """Makes records of a pandas or polars DataFrame."""
    require_distinct(map(str, frame.columns), "X")
    series = {str(name): frame[name] for name in frame.columns}
    columns = {name: cells_of(np.asarray(column)) for name, column in series.items()}
    declared = (name for name, column in series.items() if "categor" in str(column.dtype).lower())
    return of_columns(columns | {name: Levels(words(columns[name])) for name in declared})


def cells_of(column: np.ndarray) -> Cells:
    """Gives a column's numbers as they are, and all else as text."""
    if column.dtype.kind == "c":
        raise UnbraidError("Complex data not supported. Give its real and imaginary parts apart.")
    if column.dtype.kind in "iuf":
        return column
    for cell in column if column.dtype == object else ():
        if isinstance(cell, dict | list | set | np.ndarray):
            raise UnbraidError(
                f"A cell of X holds a {type(cell).__name__}. Give each number a column of its own."
            )
    return [cell_of(cell) for cell in column]


def of_columns(columns: dict[str, Cells]) -> Records:
    """Makes records of cells that are given by their column's name."""
    numbers = NumberReader()
    numbers.learn(columns)
    return Records(Table(columns, numbers))


def warn_of_order(x: Any, **given: Any) -> None:
    """Warns of the same index in another order, since rows go by position, as in scikit-learn."""
    index: Any = getattr(x, "obs_names", None) if hasattr(x, "obs") else getattr(x, "index", None)
    if not isinstance(index, pandas.Index):
        return
    for name, values in given.items():
        own = getattr(values, "index", None)
        if isinstance(own, pandas.Index) and not own.equals(index) and set(own) == set(index):
            warn(
                f"X and {name} have the same index in another order, and are matched by position. "
                f"To match them by name, pass {name}.loc[X.index]."
            )
