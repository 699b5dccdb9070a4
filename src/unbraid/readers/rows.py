"""A table's rows as text, before its header is known."""

from collections.abc import Iterator

import numpy as np

from unbraid.core.errors import some_of
from unbraid.data.cells import Grid
from unbraid.readers.numbers import any_values

Row = list[str]
Parts = Iterator[Row | Grid]  # single rows, and blocks of rows that are alike in width
SEARCHED_ROWS = 1000
UNNAMED = "\0"  # followed by its place, it names a column that has no heading
INDEX = f"{UNNAMED}0"


def shown(row: Row) -> str:
    """Quotes a row's first cells, for a message."""
    return some_of((cell[:40] for cell in row if cell), 3)


def plain_heading(name: str) -> str:
    """Keeps a name's letters and digits, in lower case, so "Response ID" matches ResponseId."""
    return "".join(filter(str.isalnum, name)).casefold()


def are_numbers(cells: Row) -> np.ndarray:
    """Tells for each cell whether it holds a number with either decimal mark."""
    return np.isfinite(any_values(cells))
