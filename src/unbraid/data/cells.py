"""The cells of a column: text as it was spelled, or numbers where the source stores them so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from unbraid.data.dataset import spelling


@dataclass(frozen=True)
class Grid:
    """A block of text rows in one Arrow array, column after column, with no Python objects."""

    text: Any
    width: int

    def __len__(self) -> int:
        return len(self.text) // self.width

    def column(self, place: int) -> Any:
        """Gives one column as an Arrow array."""
        return self.text.slice(place * len(self), len(self))

    def row(self, number: int) -> list[str]:
        """Gives the cells of one row."""
        return self.text.take(number + len(self) * np.arange(self.width)).to_pylist()

    def rows(self) -> Iterator[list[str]]:
        """Yields the cells of each row."""
        cells = self.text.to_pylist()
        return (cells[number :: len(self)] for number in range(len(self)))


@dataclass(frozen=True, slots=True, eq=False)
class Parsed(Sequence[str]):
    """A column of a text file that holds only plain numbers and gaps, with their spelling.

    Attributes:
        grids, place: where the spelling is.
        values: with a point taken for the decimal mark, and NaN for the gaps.
        has_point: some cell has one.
    """

    grids: tuple[Grid, ...]
    place: int
    values: np.ndarray
    has_point: bool

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(grid.column(self.place).to_pylist() for grid in self.grids)

    def __getitem__(self, rows: Any) -> Any:
        import pyarrow

        text = pyarrow.chunked_array([grid.column(self.place) for grid in self.grids])
        if isinstance(rows, np.ndarray):
            return text.take(rows).to_pylist() if len(rows) else []
        return text[rows].to_pylist() if isinstance(rows, slice) else text[rows].as_py()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def whole_row(self, row: int) -> list[str]:
        """Gives the cells of one row, in all the file's columns."""
        ends = np.cumsum(list(map(len, self.grids)))
        grid = self.grids[number := int(ends.searchsorted(row, "right"))]
        return grid.row(row - ends[number] + len(grid))


class Levels(list[str]):
    """A column that its source declares to hold categories, even if they are numbers."""


class _Matrix:
    """A sparse matrix by row, as is mostly wanted. The copy by column is made only on demand."""

    def __init__(self, matrix: Any) -> None:
        self.by_row = matrix.tocsr()

    @cached_property
    def by_column(self) -> Any:
        return self.by_row.tocsc()


@dataclass(frozen=True, slots=True, eq=False)
class Sparse:
    """A column of a sparse matrix. `Records` takes rows of all its columns at once."""

    matrix: _Matrix
    place: int

    @classmethod
    def columns_of(cls, matrix: Any) -> list["Sparse"]:
        """Gives the columns of one of SciPy's sparse matrices."""
        shared = _Matrix(matrix)
        return [cls(shared, place) for place in range(matrix.shape[1])]

    def __len__(self) -> int:
        return int(self.matrix.by_row.shape[0])

    @property
    def dtype(self) -> np.dtype:
        """Gives the type of the matrix's values."""
        return np.dtype(self.matrix.by_row.dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        column = self.matrix.by_column[:, self.place : self.place + 1]
        return np.asarray(column.toarray()[:, 0], dtype)

    def __getitem__(self, rows: Any) -> Any:
        return np.asarray(self)[rows]

    def whole_row(self, row: int) -> list[str]:
        """Gives one row as text, in all the matrix's columns."""
        values, places = np.unique(self.matrix.by_row[[row]].toarray()[0], return_inverse=True)
        return np.array(words(values), object)[places].tolist()


Numbers = np.ndarray | Sparse
Cells = Sequence[str] | Numbers


def words(cells: Cells, rows: np.ndarray | None = None) -> list[str]:
    """Gives the cells as text, whatever their source stores. With `rows`, it gives only those."""
    if isinstance(cells, Numbers):
        return list(map(spelling, cells[slice(None) if rows is None else rows]))
    if rows is None:
        return list(cells)
    return cells[rows] if isinstance(cells, Parsed) else [cells[row] for row in rows.tolist()]
