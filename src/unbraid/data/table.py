"""Columns of cells, as a file or a DataFrame spells them, and which of them a model expects."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.data.dataset import spelling

# A column: text as it was spelled, or numbers where the source stores them as such.
Cells = Sequence[str] | np.ndarray
# What the input columns of a table hold: paths of files, texts, or the features themselves.
Holds = Literal["paths", "text", "features"]


class NumberParser(Protocol):
    """Turns a table's cells into numbers. It knows how their source writes them."""

    separator: str

    def read(self, name: str, cells: Cells, trained_mark: str | None = None) -> np.ndarray:
        """Float64, with NaN for a cell that holds no number."""

    def mark_of(self, name: str) -> str | None:
        """The decimal mark of a column that has been read, if it is known."""


def words(cells: Cells) -> Sequence[str]:
    """The cells as text, whatever their source stores."""
    return [spelling(cell) for cell in cells] if isinstance(cells, np.ndarray) else cells


@dataclass(frozen=True)
class Table:
    """Some rows of a file, from the row `start` on."""

    columns: Mapping[str, Cells]
    numbers: NumberParser
    start: int = 0

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def words(self, name: str) -> list[str]:
        """A column as text."""
        return list(words(self.columns[name]))

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.columns:
            names[name.casefold()].append(name)
        return names

    def find(self, *names: str) -> str | None:
        """The first of these columns that is there, by its exact name or in another letter case."""
        for name in names:
            alike = self._by_folded_name.get(name.strip().casefold(), [])
            if name in self.columns or len(alike) == 1:
                return name if name in self.columns else alike[0]
        return None

    def named(self, name: str) -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            hint = suggestion(name, self.columns)
            raise UnbraidError(f"The table has no column {name!r}. {hint}")
        return found


@dataclass(frozen=True)
class InputSpec:
    """What training's input columns held, its column for each role, and its features."""

    holds: Holds
    columns: Mapping[str, str] = field(default_factory=dict)
    features: tuple[str, ...] = ()
