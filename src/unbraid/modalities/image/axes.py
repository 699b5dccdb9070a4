"""Which axes of an array of pictures are its height, width and channels."""

from typing import Any, Literal

import numpy as np
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.core.seeds import at_most
from unbraid.modalities.image import scales
from unbraid.readers.pictures.picture_files import PictureFiles

Axes = Literal["HW", "HWC", "CHW"]
_MIN_EMBEDDING, _UNRELATED = 64, 0.25


def laid_out(pictures: Tensor, axes: Axes) -> np.ndarray:
    """Rearranges (N, C, H, W) pictures into an array with these axes."""
    array = pictures.numpy()
    return {"HW": array[:, 0], "HWC": array.transpose(0, 2, 3, 1), "CHW": array}[axes]


def source_size(samples: Any) -> tuple[int, int]:
    """Gives the pictures' height and width, or for files their medians."""
    if isinstance(samples, PictureFiles):
        return samples.survey.height, samples.survey.width
    return picture_shape(samples.shape, axes_of(samples.shape))[1:]


def axes_of(shape: tuple[int, ...]) -> Axes:
    """Names an array's axes. The channel axis is the shorter of the first and the last."""
    if len(shape) == 3:
        return "HW"
    if shape[1] == shape[3] > 4 and shape[2] >= shape[1]:
        raise UnbraidError(
            f"An array of shape {shape} has no clear channel axis, and volumes are not supported. "
            "Give slices as (N, H, W)."
        )
    return "CHW" if shape[1] < shape[3] else "HWC"


def picture_shape(shape: tuple[int, ...], axes: Axes) -> tuple[int, int, int]:
    """Gives the channels, height and width of an array's pictures."""
    sizes = dict(zip(axes, shape[1:], strict=True))
    return sizes.get("C", 1), sizes["H"], sizes["W"]


def refuse_bags(array: Any) -> None:
    """Refuses bags of embeddings, in which a column is unlike the next, as in no picture."""
    count, *_, height, width = array.shape
    if (
        len(array.shape) != 3
        or array.dtype.kind != "f"
        or width < _MIN_EMBEDDING
        or height == width
    ):
        return
    rows = array[at_most(np.arange(count), 16)].reshape(-1, width).astype(float)
    rows -= rows.mean(1, keepdims=True)
    if abs((rows[:, 1:] * rows[:, :-1]).sum()) < _UNRELATED * np.square(rows).sum():
        raise UnbraidError(
            f"The array has the shape {array.shape}, and its neighbouring columns are unrelated, "
            f"so it looks like bags of embeddings. Reshape it to (-1, {width}), repeat each label, "
            "and name each row's bag with --subject. If they are grey pictures, add a "
            "last axis of length 1."
        )


def require_finite(array: Any) -> None:
    """Refuses NaN and infinity, and names the first such pixel."""
    if array.dtype.kind != "f":
        return
    for rows in scales.blocks_of(array, np.arange(len(array))):
        finite = np.abs(block := array[rows]) <= np.finfo(np.float32).max
        if not finite.all():
            where = np.argwhere(~finite)[0].tolist()
            place = dict(zip(axes_of(array.shape), where[1:], strict=True))
            raise UnbraidError(
                f"Sample {rows[where[0]]} holds {block[tuple(where)]} at row {place['H']}, column "
                f"{place['W']}. Replace such values with finite ones, or remove the sample."
            )
