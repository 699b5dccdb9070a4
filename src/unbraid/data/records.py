"""Samples that are rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.data.dataset import spelling
from unbraid.data.decimal_marks import NumberReader
from unbraid.data.headers import require_distinct
from unbraid.data.numbers import Cells, cell_of, words
from unbraid.data.tables import Table


@dataclass(frozen=True)
class Records:
    """The columns of a table that may be features.

    Attributes:
        chosen: the user named these columns, so none is left out for looking like an id.
        categorical: columns whose source declares them so, even if they hold numbers.
    """

    table: Table
    chosen: bool = False
    categorical: frozenset[str] = frozenset()
    _numbers: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    _matrices: dict[object, np.ndarray] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> list[list[str]]:
        columns = self.table.columns.values()
        return [
            [str(cells[row]) if type(cells) is list else spelling(cells[row]) for cells in columns]
            for row in rows.tolist()
        ]

    def numbers(self, name: str, trained_mark: str | None = None) -> np.ndarray:
        if name not in self._numbers:
            self._numbers[name] = self.table.numbers.read(
                name, self.table.columns[name], trained_mark
            )
        return self._numbers[name]

    def matrix(self, marks: tuple[tuple[str, str | None], ...]) -> np.ndarray:
        """(rows, columns) numbers of the named columns, each given with its mark in training."""
        if marks not in self._matrices:
            matrix = np.empty((len(self), len(marks)))
            for column, (name, mark) in zip(matrix.T, marks, strict=True):
                column[:] = self.numbers(name, mark)
                self._numbers[name] = column  # so that they are held once
            self._matrices[marks] = matrix
        return self._matrices[marks]

    def words(self, name: str, rows: np.ndarray) -> list[str]:
        cells = self.table.columns[name]
        return list(
            words(
                cells[rows]
                if isinstance(cells, np.ndarray)
                else [cells[row] for row in rows.tolist()]
            )
        )


def of_array(array: np.ndarray, names: Sequence[str] | None = None) -> Records:
    """(N, D) numbers, or objects of any kind. By default the columns are named x0, x1, ..."""
    names = names or [f"x{place}" for place in range(array.shape[1])]
    return _records({name: _cells(column) for name, column in zip(names, array.T, strict=True)})


def of_frame(frame: Any) -> Records:
    """From a pandas or polars DataFrame."""
    require_distinct(map(str, frame.columns), "X")
    series = {str(name): frame[name] for name in frame.columns}
    declared = {name for name, column in series.items() if "categor" in str(column.dtype).lower()}
    columns = {name: _cells(np.asarray(column)) for name, column in series.items()}
    return _records(columns, frozenset(declared))


def _cells(column: np.ndarray) -> Cells:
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


def _records(columns: dict[str, Cells], categorical: frozenset[str] = frozenset()) -> Records:
    numbers = NumberReader()
    numbers.learn(columns)
    return Records(Table(columns, numbers), categorical=categorical)
