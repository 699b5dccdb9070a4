"""The cells of a column: text as it was spelled, or numbers where the source stores them so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from unbraid.data.dataset import spelling


@dataclass(frozen=True)
class Grid:
    """Rows of text in one Arrow array, column after column, so that no cell is a Python object."""

    text: Any
    width: int

    def __len__(self) -> int:
        return len(self.text) // self.width

    def column(self, place: int) -> Any:
        """As an Arrow array."""
        return self.text.slice(place * len(self), len(self))

    def row(self, number: int) -> list[str]:
        """Its cells."""
        return self.text.take(number + len(self) * np.arange(self.width)).to_pylist()

    def rows(self) -> Iterator[list[str]]:
        """The cells of each."""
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
        """With the file's other columns."""
        ends = np.cumsum(list(map(len, self.grids)))
        grid = self.grids[number := int(ends.searchsorted(row, "right"))]
        return grid.row(row - ends[number] + len(grid))


Cells = Sequence[str] | np.ndarray


def words(cells: Cells, rows: np.ndarray | None = None) -> list[str]:
    """The cells as text, whatever their source stores. With `rows`, only those."""
    if isinstance(cells, np.ndarray):
        return list(map(spelling, cells if rows is None else cells[rows]))
    if rows is None:
        return list(cells)
    return cells[rows] if isinstance(cells, Parsed) else [cells[row] for row in rows.tolist()]
