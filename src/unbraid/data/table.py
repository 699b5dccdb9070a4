"""Columns of cells, as a file or a DataFrame spells them, and which of them a model expects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.data.cells import Cells, Levels, Numbers, Sparse, words

# What the input columns of a table hold: paths of files, texts, or the features themselves.
Holds = Literal["paths", "text", "features"]


class NumberParser(Protocol):
    """A parser of a table's cells into numbers. It knows how their source writes them."""

    separator: str

    def read(self, name: str, cells: Cells, trained_mark: str | None = None) -> np.ndarray:
        """Reads a column as float64, with NaN for a cell that holds no number."""

    def mark_of(self, name: str) -> str | None:
        """Gives the decimal mark of a column that has been read, if it is known."""


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Finds for each pattern the name itself, or else all that it fits as a glob, in any case."""
    folded, found = {name: name.casefold() for name in names}, []
    for pattern in patterns:
        plain = pattern.strip().casefold()
        exact = [pattern] if pattern in folded else [n for n in folded if folded[n] == plain]
        found += exact or [name for name in folded if fnmatchcase(folded[name], plain)]
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Table:
    """A block of a file's rows, from the row `start` on.

    Attributes:
        annotations: columns from a sample sheet or `obs`, which are no inputs unless named so.
        ignored: columns that the user has ruled out as inputs.
        row_names: the column that the file's format sets aside for the rows' ids.
        is_matrix: all its other columns are measurements, whatever their names and values.
        layer, anndata: where those are from, if that is an AnnData.
        source: these rows as they were read, for writing them back.
    """

    columns: Mapping[str, Cells]
    numbers: NumberParser
    start: int = 0
    annotations: frozenset[str] = frozenset()
    row_names: str | None = None
    is_matrix: bool = False
    ignored: frozenset[str] = frozenset()
    layer: str | None = None
    anndata: Any = None
    source: "Arranged | None" = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @cached_property
    def described(self) -> list[str]:
        """Lists the columns whose names may give them a role. A gene may be called SET or CLASS."""
        apart = self.is_matrix and len(self.annotations) > 1
        names = (name for name in self.columns if name in self.annotations or not apart)
        return [name for name in names if name not in self.ignored]

    def taken(self, rows: np.ndarray) -> "Table":
        """Gives a table of just these rows, with the columns of a sparse matrix as arrays."""
        each = self.columns.values()
        sparse = next((cells.matrix.by_row for cells in each if isinstance(cells, Sparse)), None)
        x: Any = None if sparse is None else sparse[rows].toarray(order="F")

        def taken(cells: Cells) -> Cells:
            if isinstance(cells, Numbers):
                return x[:, cells.place] if isinstance(cells, Sparse) else cells[rows]
            return Levels(words(cells, rows)) if isinstance(cells, Levels) else words(cells, rows)

        return replace(self, columns={name: taken(cells) for name, cells in self.columns.items()})

    def words(self, name: str) -> list[str]:
        """Gives a column as text."""
        return words(self.columns[name])

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.columns:
            names[name.casefold()].append(name)
        return names

    def find(self, *names: str) -> str | None:
        """Finds the first of these columns that is there, by its exact name or in another case."""
        for name in names:
            alike = self._by_folded_name.get(name.strip().casefold(), [])
            if name in self.columns or len(alike) == 1:
                return name if name in self.columns else alike[0]
        return None

    def named(self, name: str) -> str:
        """Finds a column as `find` does, and refuses a name that the table lacks."""
        if (found := self.find(name)) is None:
            hint = suggestion(name, self.described)
            raise UnbraidError(f"The table has no column {name!r}. {hint}")
        return found


class Arranged(NamedTuple):
    """A block of a `file`, and the `table` that it gives. If turned, `samples` are its columns."""

    file: Table
    table: Table
    samples: list[str] | None = None


@dataclass(frozen=True)
class InputSpec:
    """A record of what training's input columns held, its column for each role, and its features.

    `names` are those of its classes and sites, and `missing_codes` what stood for a missing value.
    """

    holds: Holds
    columns: Mapping[str, str] = field(default_factory=dict)
    features: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    missing_codes: tuple[str, ...] = ()
