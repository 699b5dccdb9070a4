"""A grid of drawn samples, as Python callers get it."""

from typing import Any

import numpy as np
import pandas

from unbraid.data.sheet import Sheet


class Drawings(np.ndarray):
    """An array (rows, columns, ...) of pictures, which a notebook shows as one picture.

    Any part of it, or anything computed from it, is a plain array.
    """

    sheet: Sheet | None = None

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def _repr_png_(self) -> bytes | None:
        from unbraid.figures.grids import encoded, grid

        return encoded(grid(self.sheet)) if self.sheet else None


def arranged(samples: Any, sheet: Sheet, names: list[str]) -> Any:
    """Lays out the restored cells of a sheet. `names` are those of a DataFrame's two indices."""
    rows, columns = len(sheet.cells), len(sheet.cells[0])
    if not isinstance(samples, np.ndarray):
        places = [sheet.numbers or range(rows), range(columns)]
        return samples.set_axis(pandas.MultiIndex.from_product(places, names=names))
    samples = samples.reshape(rows, columns, *samples.shape[1:])
    if not isinstance(sheet.cells[0][0], str | dict):
        samples = samples.view(Drawings)
        samples.sheet = sheet
    return samples
