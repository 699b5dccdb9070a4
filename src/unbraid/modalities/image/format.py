"""The size and scaling of pictures, fixed at training and reused on new data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from unbraid.core.errors import UnbraidError, log, warn
from unbraid.core.seeds import at_most
from unbraid.data.files import Unreadable
from unbraid.data.inputs import Inputs
from unbraid.modalities.format import Format
from unbraid.modalities.image import scales
from unbraid.modalities.image.axes import (
    Axes,
    axes_of,
    laid_out,
    picture_shape,
    refuse_bags,
    require_finite,
)
from unbraid.modalities.resizing import resized
from unbraid.readers.pictures.decoding import SKIP_HINT
from unbraid.readers.pictures.picture import LUMA, Stack
from unbraid.readers.pictures.picture_files import PictureFiles, Survey


class PictureFormat(Format):
    """The format of pictures: (channels, height, width), with `low` to `high` mapped onto 0 to 1.

    Attributes:
        source_size, axes: those of the training arrays. Decoded pictures get them back.
        file_scale: `low` and `high` in the units of decoded files, where white is 255.
        channel_scales: in place of both, for files whose channels are no colours.
        file_unit: what 1 in the training files is worth, in the units of decoded files.
        by_bits: is false in runs that took DICOM without a window on the scale of its container.
    """

    kind: Literal["pictures"] = "pictures"
    channels: PositiveInt
    height: PositiveInt
    width: PositiveInt
    low: float
    high: float
    from_files: bool
    file_scale: tuple[float, float] = (0.0, 255.0)
    source_size: tuple[int, int]
    axes: Axes
    channel_scales: tuple[tuple[float, float], ...] = ()
    file_unit: float = 1.0
    stack: Stack | None = None
    by_bits: bool = False

    @classmethod
    def fit(
        cls, array: Any, rows: np.ndarray, size: tuple[int, int], from_files: bool
    ) -> "PictureFormat":
        """Takes the scale from these rows. Networks will see pictures of `size`."""
        require_finite(array)
        refuse_bags(array)
        axes = "HWC" if from_files else axes_of(array.shape)
        channels, height, width = picture_shape(array.shape, axes)
        low, high = scales.usual_scale(*scales.value_range(array, rows))
        if not from_files:
            log.info(
                f"Read {len(array):,} pictures as (N, {', '.join(axes)}) = {array.shape}, on the "
                f"scale {low:.4g} to {high:.4g}"
                + (f"; resized to {size[0]}x{size[1]}" if size != (height, width) else "")
            )
        return cls(
            channels=channels,
            height=size[0],
            width=size[1],
            low=low,
            high=high,
            from_files=from_files,
            file_scale=scales.scale_in_files(low, high, array.dtype, from_files),
            source_size=(height, width),
            axes=axes,
            by_bits=True,
        )

    @classmethod
    def of_files(
        cls, survey: Survey, decoded: np.ndarray, rows: np.ndarray, stack: Stack | None
    ) -> "PictureFormat":
        """Fits to (N, H, W, C) decoded files. A dim stain must not be lost beside a bright one."""
        fitted = cls.fit(decoded, rows, decoded.shape[1:3], from_files=True)
        channels = range(fitted.channels if survey.is_separate_with(stack) else 0)
        own = tuple(
            scales.usual_scale(*scales.value_range(decoded[..., c], rows)) for c in channels
        )
        return fitted.model_copy(
            update={"channel_scales": own, "file_unit": survey.unit, "stack": stack}
        )

    @classmethod
    def for_backbone(
        cls, samples: Any, rows: np.ndarray, side: int, stack: Stack | None
    ) -> "PictureFormat":
        """Fits a square format, with grey as RGB. Files are not decoded ahead."""
        if isinstance(samples, PictureFiles):
            survey, few = samples.survey, np.array([0, 255], np.uint8).reshape(1, 2, 1, 1)
            if survey.deep or survey.is_separate_with(stack):
                shape = side, side, survey.channels_with(stack)
                few = _some_decoded(
                    lambda row: samples.decode(row, *shape, stack), at_most(rows, 200), shape
                )
            fitted = cls.of_files(survey, few, np.arange(len(few)), stack)
        else:
            fitted = cls.fit(samples, rows, (side, side), from_files=False)
        channels = 3 if fitted.channels == 1 else fitted.channels
        return fitted.model_copy(update={"channels": channels, "height": side, "width": side})

    def scale(self, of: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Gives black and white, each (1 or C, 1, 1), in these samples' units, or training's."""
        usual = self.file_scale if isinstance(of, PictureFiles) else (self.low, self.high)
        if isinstance(of, PictureFiles) and not self.from_files:
            # Deep files may hold the very values of the arrays. They then fit that scale better.
            unit, size = of.deep_values
            own = unit * self.low, unit * self.high
            if size:
                usual = min(usual, own, key=lambda ends: abs(np.log(np.abs(ends).max() / size)))
        ends = np.array(self.channel_scales or [usual])[..., None, None]
        if self.file_unit != 1 and hasattr(of, "dtype") and self._are_as_in_files(of, ends):
            ends = ends / self.file_unit
        elif self.from_files and self.file_unit == 1 and scales.runs_to_one(of, ends.max()):
            ends = ends / 255
        return ends[:, 0], ends[:, 1]

    def _are_as_in_files(self, array: Any, ends: np.ndarray) -> bool:
        """Tells files' values from decoded ones, as in drawn pictures. They are 255 times apart."""
        if array.dtype.kind != "f":
            return bool(array.dtype.itemsize > 1 and self.file_unit < 1)
        if self.file_unit < 1 and not (array[np.arange(min(4, len(array)))] % 1).any():
            return True
        size = np.abs(scales.value_range(array, np.arange(len(array)))).max() / np.abs(ends).max()
        return bool(size < 1 / 16 if self.file_unit > 1 else size > 16)

    def _ends(self, of: Any = None) -> tuple[Tensor, Tensor]:
        """Gives black, and the range from there to white."""
        low, high = self.scale(of)
        return torch.from_numpy(low).float(), torch.from_numpy(high - low).float()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels, self.height, self.width

    def check(self, samples: Any) -> None:
        if isinstance(samples, PictureFiles):
            few = PictureFiles(samples.root, samples[at_most(np.arange(len(samples)), 16)])
            if not (few.survey.marks_alpha and self.channels in (1, 3)):
                few.require_flat(self.stack, "The run was trained on flat ones. Train it with")
                self._check_channels(few.survey.channels_with(self.stack))
            size = self.height, self.width, self.channels
            decoded = _some_decoded(lambda row: self._decoded(few, row), np.arange(len(few)), size)
            self._check_scale(decoded, samples)
            return
        shape: tuple[int, ...] = getattr(samples, "shape", (len(samples),))
        if len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4 < self.width):
            raise UnbraidError(
                f"This model takes pictures, but the data has the shape {shape}. Give picture "
                "files or an array (N, H, W), (N, H, W, C) or (N, C, H, W); for one, [x]."
            )
        channels, height, width = picture_shape(shape, self._axes_of(shape))
        self._check_channels(channels)
        require_finite(samples)
        self._check_scale(samples, samples)
        if not self.from_files and (height, width) != self.source_size:
            warn(f"The pictures are {height}x{width}, unlike those in training, and are resized.")

    def _check_scale(self, array: Any, of: Any) -> None:
        low, high = self.scale(of)
        # It speaks in the files' own values.
        unit = self.file_unit if isinstance(of, PictureFiles) else 1
        scales.check_scale(
            array / unit if unit != 1 else array, low.min() / unit, high.max() / unit
        )

    def _check_channels(self, channels: int) -> None:
        convertible = {channels, self.channels} == {1, 3} and not self.channel_scales
        if channels != self.channels and not convertible:
            raise UnbraidError(
                f"The model takes pictures with {self.channels} channels, but these have "
                f"{channels}. Give pictures like those it was trained on."
            )

    def shown(self, x: np.ndarray) -> list[Tensor]:
        return list(torch.from_numpy(x))

    def at_size_of(self, samples: Any) -> Self:
        """Gives the format that harmonises these samples. Only some do so at their own size."""
        return self

    def inputs(self, samples: Any) -> Inputs:
        ends = self._ends(samples)
        if not isinstance(samples, PictureFiles):
            axes = self._axes_of(samples.shape)
            return _inputs(lambda rows: self._convert(samples[rows], axes, *ends))

        def take(rows: np.ndarray) -> Tensor:
            try:
                few = [self._decoded(samples, row) for row in rows]
            except Unreadable as error:
                raise UnbraidError(f"In {samples.root}, {error}. {SKIP_HINT}") from error
            return self._convert(np.stack(few), "HWC", *ends)

        return _inputs(take)

    def _decoded(self, files: PictureFiles, row: int) -> np.ndarray:
        # Where it was trained on arrays, files go on to be resized as those were.
        height, width = (self.height, self.width) if self.from_files else self.source_size
        decoded = files.decode(row, height, width, self.channels, self.stack)
        return decoded * self._share(files, row)

    def _share(self, files: PictureFiles, row: int) -> float:
        return (
            1.0 if self.by_bits or not files.is_dicom(files.names[row]) else files.header(row).share
        )

    def restore(self, shown: Sequence[Any]) -> np.ndarray:
        """Brings pictures from a network's form to the training arrays' size, axes and scale."""
        pictures, (low, span) = torch.stack(list(shown)), self._ends()
        return laid_out(resized(pictures, self.source_size) * span + low, self.axes)

    @property
    def picture_channels(self) -> int:
        return self.channels

    @property
    def is_rgb(self) -> bool:
        return self.channels == 3 and not self.channel_scales

    def changed_file(self, files: Any, row: int, change: Tensor) -> bytes:
        scaled = (change * self._ends(files)[1]).permute(1, 2, 0).numpy() / self._share(files, row)
        return bytes(files.changed(row, scaled, self.stack))

    def changed(self, array: np.ndarray, change: Tensor) -> np.ndarray:
        channels, *size = picture_shape(array.shape, axes := self._axes_of(array.shape))
        low, span = self._ends(array)
        change = resized(change, (size[0], size[1]), blocks=False) * span
        change = change.mean(1, keepdim=True) if channels == 1 else change
        added, black, white = (laid_out(x, axes) for x in (change, low[None], (low + span)[None]))
        # Past black or white a pixel would mean nothing, unless it was there before.
        moved = (array + added).clip(np.minimum(array, black), np.maximum(array, white))
        return moved if array.dtype.kind == "f" else moved.round()

    def resizing(self) -> tuple[Tensor, Tensor]:
        """Gives the matrices to put before and after a picture of `source_size` to resize it."""
        height, width = self.source_size
        blocks = not (height % self.height or width % self.width)
        down, across = (
            resized(torch.eye(old)[None, None], (new, old), blocks)[0, 0]
            for old, new in ((height, self.height), (width, self.width))
        )
        return down, across.T

    def _axes_of(self, shape: tuple[int, ...]) -> Axes:
        known, trained = len(shape) - 1 == len(self.axes), (self.channels, *self.source_size)
        as_in_training = known and picture_shape(shape, self.axes) == trained
        return self.axes if as_in_training else axes_of(shape)

    def _convert(self, array: np.ndarray, axes: Axes, low: Tensor, span: Tensor) -> Tensor:
        x = torch.from_numpy(np.array(array, np.float32))
        x = x[..., None] if axes == "HW" else x
        x = x if axes == "CHW" else x.permute(0, 3, 1, 2)
        x = resized(x, (self.height, self.width), blocks=not self.from_files)
        x = (x - low).div_(span).clamp_(0, 1)
        if x.shape[1] == 3 and self.channels == 1:
            x = (x * torch.tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
        return x.expand(-1, *self.shape).contiguous()


def _inputs(take: Callable[[np.ndarray], Tensor]) -> Inputs:
    return Inputs(lambda rows: take(rows).numpy(), lambda rows: list(take(rows)))


def _some_decoded(
    decode: Callable[[int], np.ndarray], rows: np.ndarray, shape: tuple[int, int, int]
) -> np.ndarray:
    few = []
    for row in rows:
        with suppress(Unreadable):  # named when it is reached
            few.append(decode(row))
    return np.stack(few) if few else np.zeros((1, *shape))
