"""The formats that Pillow reads, as a viewer shows them."""

import io
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from unbraid.readers.pictures import picture
from unbraid.readers.pictures.picture import Header, Picture, Stack

# Only these decoders are tried: others, such as PostScript's, start outside programs.
DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_ORIENTATION_TAG = 0x0112
_GREY_MODES = ("1", "L", "LA")
_PNG_COLOUR, _PNG_ALPHA = 2, 4  # bits of the colour type
_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"quality": 95},
    "AVIF": {"quality": 95},
}


class PillowPicture(Picture):
    """A picture that Pillow reads, or the first frame of an animation."""

    def __init__(self, image: Image.Image) -> None:
        self._image, deep = image, _is_deep(image)
        width, height = image.size
        if image.format != "TIFF" and _orientation(image) > 4:
            width, height = height, width
        self.header = Header(
            height,
            width,
            1 if deep or image.mode in _GREY_MODES else 3,
            deep,
            unit=255 if image.mode == "F" else 1 / 257 if deep else 1,
        )

    def planes(self) -> np.ndarray:
        """Gives the one plane of a deep grey picture, since no others come this way."""
        values = np.asarray(ImageOps.exif_transpose(self._image))
        return (values.astype(np.float32) * picture.unit_of(values.dtype))[None, ..., None]

    def decode(self, height: int, width: int, channels: int, stack: Stack | None) -> np.ndarray:
        if self.header.deep:
            return super().decode(height, width, channels, stack)
        picture.require_channels(self.header.channels, channels)
        self._image.draft(None, (4 * max(height, width),) * 2)  # a large JPEG decodes faster small
        shown = ImageOps.exif_transpose(self._image)
        if shown.has_transparency_data:
            white = Image.new("RGBA", shown.size, "white")
            shown = Image.alpha_composite(white, shown.convert("RGBA"))
        shown = shown.convert("L" if channels == 1 else "RGB")
        resized = shown.resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(resized, np.float32).reshape(height, width, channels)

    def changed(self, change: np.ndarray, stack: Stack | None) -> bytes:
        """Gives the file with a change of any size added. A grey picture may gain colour."""
        size = self.header.height, self.header.width
        return self.with_change(picture.resized(change, *size, Image.Resampling.BICUBIC)[None])

    def with_change(self, change: np.ndarray) -> bytes:
        image, added = ImageOps.exif_transpose(self._image), change[0]
        if self.header.deep:
            values = np.asarray(image)
            moved = values + added.mean(2) / picture.unit_of(values.dtype)
            pixels = picture.stored(moved, values.dtype)
        else:
            grey = image.mode in _GREY_MODES and np.ptp(added, axis=2).max() < 1
            mode = ("L" if grey else "RGB") + "A" * image.has_transparency_data
            values = np.atleast_3d(np.array(image.convert(mode), np.float32))
            values[..., : 1 if grey else 3] += added[..., :1] if grey else added
            pixels = picture.stored(values[..., 0] if mode == "L" else values, np.dtype(np.uint8))
        kind = str(self._image.format).replace("MPO", "JPEG")
        size = {"dpi": self._image.info["dpi"]} if "dpi" in self._image.info else {}
        Image.fromarray(pixels).save(content := io.BytesIO(), kind, **_OPTIONS.get(kind, {}) | size)
        return content.getvalue()


class DeepPng(Picture):
    """A 16-bit PNG with colour or alpha, of which Pillow keeps only the high byte."""

    def __init__(self, image: Image.Image, file: BinaryIO, start: bytes) -> None:
        self._file, self._orientation = file, _orientation(image)
        size = image.size if self._orientation > 4 else image.size[::-1]
        self.header = Header(*size, 3 if start[25] & _PNG_COLOUR else 1, deep=True, unit=1 / 257)

    @staticmethod
    def marks(start: bytes) -> bool:
        """Tells from the depth and colour type in its first chunk whether a file is such a PNG."""
        is_deep_png = start[12:16] == b"IHDR" and start[24:25] == b"\x10"
        return is_deep_png and bool(start[25] & (_PNG_COLOUR | _PNG_ALPHA))

    def _values(self) -> np.ndarray:
        import imagecodecs

        self._file.seek(0)
        return picture.upright(imagecodecs.png_decode(self._file.read())[None], self._orientation)

    def planes(self) -> np.ndarray:
        values = (stored := self._values()) * picture.unit_of(stored.dtype)
        return picture.on_white(values) if values.shape[3] > self.header.channels else values

    def with_change(self, change: np.ndarray) -> bytes:
        import imagecodecs

        values = (stored := self._values()).astype(np.float32)
        values[..., : self.header.channels] += change / picture.unit_of(stored.dtype)
        pixels = np.ascontiguousarray(picture.stored(values[0], stored.dtype))
        return bytes(imagecodecs.png_encode(pixels))


def as_arrays(images: Sequence[Image.Image]) -> list[np.ndarray]:
    """Makes arrays of Pillow's pictures, at the size of the first. Deep ones keep their values."""
    if not any(map(_is_deep, images)):
        mode = "L" if all(image.mode in ("1", "L") for image in images) else "RGB"
        return [np.asarray(image.convert(mode).resize(images[0].size)) for image in images]
    pictures = list(map(PillowPicture, images))
    shape = *pictures[0].header[:2], max(one.header.channels for one in pictures)
    arrays = [one.decode(*shape, None) for one in pictures]
    arrays = [array[..., 0] for array in arrays] if shape[2] == 1 else arrays
    if len({image.mode for image in images}) > 1:  # only the files' scale is common to them
        return arrays
    dtype = np.asarray(images[0]).dtype.newbyteorder("=")
    return [picture.stored(array / picture.unit_of(dtype), dtype) for array in arrays]


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _orientation(image: Image.Image) -> int:
    # Asking a PNG for metadata that it has not shown yet would decode it.
    tagged = image.format != "PNG" or "exif" in image.info
    return int(image.getexif().get(_ORIENTATION_TAG, 1)) if tagged else 1
