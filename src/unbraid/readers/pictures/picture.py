"""One open picture file, whatever its format."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

# What to make of the planes of a stack.
Stack = Literal["max", "mean", "middle", "first", "channels"]
LUMA = (0.299, 0.587, 0.114)
# For each value of the orientation tag: whether to transpose, then the steps down and across.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Header(NamedTuple):
    """A record of what a file says of its picture.

    Attributes:
        deep: its values are finer than bytes.
        unit: what 1 in the file is worth, where that is the same throughout.
        share: of its container's range that its bits fill, where they were stretched to white.
        separate: its channels are measurements of their own, and no colours.
        planes, axis: for a stack, how many planes it has and what they are, such as "slices".
        remark: how it is read, where a set that holds such a file should be warned of that.
    """

    height: int
    width: int
    channels: int
    deep: bool = False
    separate: bool = False
    planes: int = 1
    axis: str = ""
    remark: str = ""
    unit: float = 1.0
    share: float = 1.0


class Picture(ABC):
    """An open picture file. Its values are float32, with white at 255."""

    header: Header

    @abstractmethod
    def planes(self) -> np.ndarray:
        """Gives the values as (planes, height, width, channels), upright."""

    @abstractmethod
    def with_change(self, change: np.ndarray) -> bytes:
        """Gives a file like this one, with a change added that has the shape of `planes`."""

    def decode(self, height: int, width: int, channels: int, stack: Stack | None) -> np.ndarray:
        """Gives the picture as (height, width, channels), stretched to that size."""
        if self.header.planes > 1 and stack is None:
            raise ValueError(f"it is a stack of {self.header.planes:,} {self.header.axis}")
        values = flattened(self.planes(), stack)
        if not np.isfinite(values).all():
            raise ValueError("it holds NaN or infinity")
        require_channels(values.shape[2], channels)
        values = resized(values, height, width, Image.Resampling.BILINEAR)
        if values.shape[2] > channels:
            values = values @ np.array(LUMA, np.float32)[:, None]
        return np.broadcast_to(values, (height, width, channels))

    def changed(self, change: np.ndarray, stack: Stack | None) -> bytes:
        """Gives the file with an (h, w, channels) change of any size added to every plane."""
        height, width, channels = self.header[:3]
        change = resized(change, height, width, Image.Resampling.BICUBIC)
        if stack == "channels" and self.header.planes > 1:
            return self.with_change(np.stack(np.split(change, self.header.planes, 2)))
        change = change.mean(2, keepdims=True) if channels == 1 else change
        shape = self.header.planes, height, width, channels
        return self.with_change(np.broadcast_to(change, shape))


def flattened(planes: np.ndarray, stack: Stack | None) -> np.ndarray:
    """Makes one (height, width, channels) picture from a stack of those."""
    if stack == "channels":
        return np.concatenate(planes, 2)
    if stack in ("max", "mean"):
        return planes.max(0) if stack == "max" else planes.mean(0)
    return planes[len(planes) // 2 if stack == "middle" else 0]


def require_channels(found: int, wanted: int) -> None:
    """Refuses another number of channels. Only grey and RGB can stand in for each other."""
    if found != wanted and {found, wanted} != {1, 3}:
        raise ValueError(f"it has {found} channel(s), where {wanted} are expected")


def resized(values: np.ndarray, height: int, width: int, how: Image.Resampling) -> np.ndarray:
    """Resizes each channel of an (h, w, channels) float32 picture."""
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in values.transpose(2, 0, 1))
    return np.dstack([np.asarray(plane.resize((width, height), how)) for plane in planes])


def unit_of(dtype: np.dtype) -> np.float32:
    """Gives what 1 in a file is worth. No picture is stretched alone: its set gives the scale."""
    return np.float32(255 if dtype.kind in "fb" else 1 if dtype.itemsize == 1 else 1 / 257)


def stored(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Casts values to a type. Unless it is a float, they are rounded and held within its limits."""
    if dtype.kind == "f":
        return values.astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.round().clip(low, high).astype(dtype)


def on_white(values: np.ndarray) -> np.ndarray:
    """Lays a picture on white, and drops its last channel, which is alpha."""
    alpha = values[..., -1:] / 255
    return values[..., :-1] * alpha + 255 * (1 - alpha)


def upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    """Gives a view of (planes, height, width, channels), turned as the orientation tag says."""
    transposed, down, across = _ORIENTATIONS.get(orientation, (False, 1, 1))
    return (planes.swapaxes(1, 2) if transposed else planes)[:, ::down, ::across]
