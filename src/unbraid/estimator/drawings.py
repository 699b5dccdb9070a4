"""Swaps, interpolations, traversals and harmonised pictures, as Python callers get them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError, warn
from unbraid.data.dataset import Dataset, spelling
from unbraid.data.inputs import Rendered
from unbraid.data.sheet import Sheet
from unbraid.runs.harmonizing import Harmonized
from unbraid.runs.run import Run

if TYPE_CHECKING:
    from unbraid.scoring.editing import EncodedSamples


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


class DrawingMixin:
    """The methods by which an estimator draws grids of samples from edited codes."""

    if TYPE_CHECKING:

        @property
        def _run(self) -> Run: ...

        def _new(self, X: Any, **known: Any) -> Dataset: ...

    def _restored(self, drawn: list[Rendered], note: str) -> Any:
        if note:
            warn(f"{note}. {self._run.codes.renderer.explanation}")
        return self._run.data.format.restore(drawn)

    def swap(self, content: Any, style: Any) -> Any:
        """Draws each sample's content in each other sample's style.

        Args:
            content: A samples, which give the rows of the grid their content.
            style: B samples, which give the columns their style.

        Returns:
            An array (A, B, ...) of samples as `decode` gives them. For named columns it is a
            DataFrame of A * B rows, indexed by the content's place and the style's. A notebook
            shows pictures as one grid.
        """
        from unbraid.scoring import editing  # and with it PyTorch

        sheet = editing.swaps(self._run, *self._sides(content, style))
        return self._arranged(sheet, ["content", "style"])

    def interpolate(self, start: Any, end: Any, along: str = "content", frames: int = 9) -> Any:
        """Draws the way from each sample to another, along one part of the code.

        Args:
            start: A samples, which keep the other part of their code.
            end: one sample for each of those. Any other number gives a row for each combination.
            along: "content" or "style", the part that moves.
            frames: how many samples to draw, from start to end.

        Returns:
            An array (rows, frames, ...) or a DataFrame, as `swap` gives them.
        """
        from unbraid.scoring import editing  # and with it PyTorch

        if along not in editing.PARTS or frames < 2:
            raise UnbraidError('along must be "content" or "style", and frames at least 2.')
        first, last = self._sides(start, end)
        sheet = editing.interpolations(self._run, first, last, along, frames)
        return self._arranged(sheet, ["pair", "frame"])

    def traverse(self, frames: int = 9) -> Any:
        """Draws what each dimension in use does to a typical sample, for up to 16 of them.

        Args:
            frames: how many samples to draw, over the dimension's range.

        Returns:
            An array (dimensions, frames, ...) or a DataFrame, as `swap` gives them.
        """
        from unbraid.scoring import editing  # and with it PyTorch

        if frames < 2:
            raise UnbraidError("frames must be at least 2.")
        sheet = editing.held_out_traversals(self._run, frames)[0]
        return self._arranged(sheet, ["dimension", "frame"])

    def harmonize(self, X: Any, sites: Any = None, *, to: str | None = None) -> np.ndarray:
        """Gives all pictures the style of one site, as `unbraid harmonize` does.

        The model must have been fitted with `sites`. For a table, use `Harmonizer`.

        Args:
            X: an array of N pictures.
            sites: (N,) each picture's site. By default it is the one that the picture is most like.
            to: the site whose style they get; by default the largest.

        Returns:
            An array of the same shape and type.
        """
        run, dataset = self._run, self._new(X, sites=sites)
        if run.data.format.features or not isinstance(dataset.samples, np.ndarray):
            raise UnbraidError(
                "harmonize takes an array of pictures. For a table use Harmonizer, and for files "
                "the command `unbraid harmonize`."
            )
        return Harmonized.of(run, dataset, "default", None if to is None else spelling(to)).array()

    def _sides(self, *samples: Any) -> list["EncodedSamples"]:
        from unbraid.scoring.editing import EncodedSamples, warn_of_training_rows

        run, sides = self._run, [self._new(side) for side in samples]
        warn_of_training_rows(run, sides)
        return [EncodedSamples.of(run, run.inputs(side), side.rows) for side in sides]

    def _arranged(self, sheet: Sheet, names: list[str]) -> Any:
        """Lays out a sheet's cells. `names` are those of a DataFrame's two indices."""
        samples = self._restored([cell for row in sheet.cells for cell in row], sheet.note)
        rows, columns = len(sheet.cells), len(sheet.cells[0])
        if not isinstance(samples, np.ndarray):
            places = [sheet.numbers or range(rows), range(columns)]
            return samples.set_axis(pandas.MultiIndex.from_product(places, names=names))
        samples = samples.reshape(rows, columns, *samples.shape[1:])
        if isinstance(sheet.cells[0][0], str | dict):
            return samples
        pictures = samples.view(Drawings)
        pictures.sheet = sheet
        return pictures
