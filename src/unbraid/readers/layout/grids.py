"""Making columns of rows of text, with Arrow's compiled code for the plain numbers."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow
from pyarrow import compute

from unbraid.data.cells import Cells, Grid, Parsed
from unbraid.readers.rows import Row

_USUAL_GAPS = ("", "NA", "N/A", "n/a", "NULL", "null", "None", "#N/A", "?", "-", ".")


def grid_of(rows: Sequence[Row]) -> Grid:
    """Makes a grid of rows that have one width."""
    cells = [cell for column in zip(*rows, strict=True) for cell in column]
    return Grid(pyarrow.array(cells, pyarrow.string()), len(rows[0]))


def columns_of(grids: tuple[Grid, ...]) -> list[Cells]:
    """Gives the grids' columns, each as `Parsed` if it can be, and otherwise as a list."""
    width, ends = grids[0].width, np.cumsum(list(map(len, grids)))
    values, plain = np.empty((width, ends[-1])), np.array([*map(_may_be_number, grids[0].row(0))])
    for grid, part in zip(grids, np.split(values, ends[:-1], 1), strict=True):
        for start, end in np.flatnonzero(np.diff(np.r_[False, plain, False])).reshape(-1, 2):
            if not _cast(grid, start, end, part):
                plain[start:end] = [_cast(grid, n, n + 1, part) for n in range(start, end)]
    points = np.any(list(map(_points, grids)), 0).tolist()
    return [
        Parsed(grids, place, values[place], points[place]) if is_plain else _words(grids, place)
        for place, is_plain in enumerate(plain)
    ]


def _words(grids: tuple[Grid, ...], place: int) -> list[str]:
    """Gives a column as a list, in which cells that are alike share one string."""
    coded = pyarrow.concat_arrays([grid.column(place) for grid in grids]).dictionary_encode()
    return np.array(coded.dictionary.to_pylist(), object)[coded.indices.to_numpy()].tolist()


def _points(grid: Grid) -> list[bool]:
    """Tells for each column whether it holds a point."""
    _, offsets, text = grid.text.buffers()
    ends = np.frombuffer(offsets, np.int32)[: len(grid.text) + 1 : len(grid)].tolist()
    content = text.to_pybytes()
    return [content.find(b".", start, end) >= 0 for start, end in pairwise(ends)]


def _may_be_number(cell: str) -> bool:
    """Tells whether a column that starts so is worth a cast, since one that fails is slow."""
    return cell in _USUAL_GAPS or (cell[-1].isdigit() and not cell[0].isalpha() and "," not in cell)


def _cast(grid: Grid, start: int, end: int, values: np.ndarray) -> bool:
    """Fills in these columns, if all their cells are numbers or gaps."""
    text = grid.text[start * len(grid) : end * len(grid)]
    gaps = compute.is_in(text, pyarrow.array(_USUAL_GAPS))
    text = compute.if_else(gaps, None, text) if gaps.true_count else text
    try:
        numbers = text.cast(pyarrow.float64()).to_numpy(zero_copy_only=False)
    except pyarrow.ArrowInvalid:
        return False
    values[start:end] = numbers.reshape(end - start, -1)
    return True
