"""Samples that are rows of a table."""

from dataclasses import dataclass, field

import numpy as np

from unbraid.data.cells import Parsed, words
from unbraid.data.dataset import spelling
from unbraid.data.table import Table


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
        return [self._spelled(row) for row in rows.tolist()]

    def _spelled(self, row: int) -> list[str]:
        columns = self.table.columns.values()
        parsed = next((cells.whole_row(row) for cells in columns if type(cells) is Parsed), [])
        return [
            parsed[cells.place] if type(cells) is Parsed else spelling(cells[row])
            for cells in columns
        ]

    def content(self, row: int) -> bytes:
        """What the data's fingerprint takes from one sample."""
        return ascii(self[np.array([row])]).encode()

    def numbers(self, name: str, trained_mark: str | None = None) -> np.ndarray:
        """A column as float64, with NaN for gaps. It is parsed once."""
        if name not in self._numbers:
            cells = self.table.columns[name]
            self._numbers[name] = self.table.numbers.read(name, cells, trained_mark)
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
        """Some rows of a column, as text."""
        return words(self.table.columns[name], rows)
