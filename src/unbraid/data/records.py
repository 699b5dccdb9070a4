"""Samples that are rows of a table."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from unbraid.data.cells import Parsed, Sparse, words
from unbraid.data.dataset import spelling
from unbraid.data.table import Table

Marks = tuple[tuple[str, str | None], ...]  # columns, each with its decimal mark in training
_SHARED = (Parsed, Sparse)  # they are parts of one store


@dataclass(frozen=True)
class Records:
    """The columns of a table that may be features.

    Attributes:
        chosen: the user named these columns, so none is left out for looking like an id.
    """

    table: Table
    chosen: bool = False
    _numbers: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    _matrices: dict[Marks, Callable[[np.ndarray], np.ndarray]] = field(
        default_factory=dict, repr=False
    )

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> list[list[str]]:
        return [self._spelled(row) for row in rows.tolist()]

    def _spelled(self, row: int) -> list[str]:
        """Spells one row. A file's row is spelled in one go, and so is a sparse matrix's."""
        columns = self.table.columns.values()
        whole = next((c.whole_row(row) for c in columns if isinstance(c, _SHARED)), [])
        return [
            whole[cells.place] if isinstance(cells, _SHARED) else spelling(cells[row])
            for cells in columns
        ]

    def content(self, row: int) -> bytes:
        """Gives the bytes that the data's fingerprint takes from one sample."""
        return ascii(self[np.array([row])]).encode()

    @cached_property
    def sparse(self) -> dict[str, Sparse]:
        """Gives the columns that are those of a sparse matrix."""
        return {name: c for name, c in self.table.columns.items() if isinstance(c, Sparse)}

    @property
    def sparse_matrix(self) -> Any:
        """Gives the one matrix that all the `sparse` columns share."""
        return next(iter(self.sparse.values())).matrix

    def numbers(self, name: str, trained_mark: str | None = None) -> np.ndarray:
        """Gives a column as float64, with NaN for gaps. It is parsed once."""
        if name not in self._numbers:
            cells = self.table.columns[name]
            self._numbers[name] = self.table.numbers.read(name, cells, trained_mark)
        return self._numbers[name]

    def matrix(self, marks: Marks) -> Callable[[np.ndarray], np.ndarray]:
        """Gives a function from some rows to their numbers in these columns."""
        if marks not in self._matrices:
            self._matrices[marks] = self._matrix(marks)
        return self._matrices[marks]

    def _matrix(self, marks: Marks) -> Callable[[np.ndarray], np.ndarray]:
        is_sparse = np.array([name in self.sparse for name, _ in marks], bool)
        dense = np.empty((len(self), (~is_sparse).sum()))
        for column, place in zip(dense.T, np.flatnonzero(~is_sparse), strict=True):
            column[:] = self.numbers(*marks[place])
            self._numbers[marks[place][0]] = column  # so that they are held once
        if not is_sparse.any():
            return dense.__getitem__
        columns = [self.sparse[name] for name, _ in marks if name in self.sparse]
        matrix, places = self.sparse_matrix.by_row, np.array([one.place for one in columns])

        def numbers(rows: np.ndarray) -> np.ndarray:
            values = matrix[rows][:, places].astype(np.float64).toarray()
            if is_sparse.all():
                return values
            return np.hstack([dense[rows], values])[:, is_sparse.argsort(kind="stable").argsort()]

        return numbers

    def words(self, name: str, rows: np.ndarray) -> list[str]:
        """Gives some rows of a column as text."""
        return words(self.table.columns[name], rows)
