"""Picture files, on disk or in a zip, decoded to what a viewer shows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from statistics import median_low
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from unbraid.core.progress import progress
from unbraid.data.files import Files, Unreadable

SUFFIXES = frozenset(
    (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif")
    + (".pgm", ".ppm", ".pbm", ".pnm")
)
MAX_PIXELS = 150_000_000
# Only these decoders are tried: others, such as PostScript's, start outside programs.
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_ORIENTATION_TAG = 0x0112


class Header(NamedTuple):
    """Of one picture, or of a set: its median size, all `grey`, any `deep`, sizes `mixed`."""

    height: int
    width: int
    grey: bool
    deep: bool
    mixed: bool = False


class PictureFiles(Files):
    """Files that Pillow decodes."""

    @cached_property
    def survey(self) -> Header:
        """What the files' headers say of the whole set."""
        headers = []
        with progress("Looking at pictures", len(self)) as advance:
            for row in range(len(self)):
                with suppress(Unreadable):  # named when it is decoded
                    headers.append(self._header(row))
                advance(1)
        heights, widths, grey, deep, _ = zip(*(headers or [Header(1, 1, True, False)]), strict=True)
        mixed = len(set(heights)) > 1 or len(set(widths)) > 1
        return Header(median_low(heights), median_low(widths), all(grey), any(deep), mixed)

    def _header(self, row: int) -> Header:
        with self._open(row) as image:
            width, height = image.size
            # Asking a PNG for metadata that it has not shown yet would decode it.
            tagged = image.format != "PNG" or "exif" in image.info
            if tagged and image.format != "TIFF" and image.getexif().get(_ORIENTATION_TAG, 1) > 4:
                width, height = height, width
            deep = _is_deep(image)
            return Header(height, width, deep or image.mode in ("1", "L", "LA"), deep)

    def decode(self, row: int, height: int, width: int, channels: int) -> np.ndarray:
        """(height, width, channels) float32, with white at 255, stretched to that size."""
        with self._open(row) as image:
            image.draft(None, (4 * max(height, width),) * 2)  # a large JPEG decodes faster small
            shown = _as_shown(ImageOps.exif_transpose(image))
            if shown.mode != "F":
                shown = shown.convert("L" if channels == 1 else "RGB")
            resized = shown.resize((width, height), Image.Resampling.BILINEAR)
            pixels = np.asarray(resized, np.float32)
        return np.broadcast_to(pixels.reshape(height, width, -1), (height, width, channels))

    def original(self, row: int) -> tuple[Image.Image, str]:
        """The picture at its own size and depth, turned upright, and the format of its file."""
        with self._open(row) as image:
            return ImageOps.exif_transpose(image), str(image.format).replace("MPO", "JPEG")

    @contextmanager
    def _open(self, row: int) -> Iterator[Image.Image]:
        name = self.names[row]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Pillow's remarks on metadata and on size
                with self.open(name) as file, Image.open(file, formats=_DECODERS) as image:
                    if image.width * image.height > MAX_PIXELS:
                        raise Image.DecompressionBombError
                    yield image
        except Image.DecompressionBombError as error:
            raise Unreadable(f"{name} is past the limit of {MAX_PIXELS:,} pixels") from error
        except Image.UnidentifiedImageError as error:
            raise Unreadable(f"{name} is empty or not a picture") from error
        except (Unreadable, MemoryError):
            raise
        except Exception as error:  # decoders raise many types on damaged files
            reason = getattr(error, "strerror", None) or error
            raise Unreadable(f"{name} cannot be decoded ({reason})") from error


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _as_shown(image: Image.Image) -> Image.Image:
    """High bit depths keep their fine steps, as floats. What is transparent shows white."""
    if _is_deep(image):
        values = np.asarray(image, np.float32)
        if not np.isfinite(values).all():
            raise ValueError("it holds NaN or infinity")
        # Never stretched one by one: the set's own range becomes its scale.
        return Image.fromarray(values * np.float32(255 if image.mode == "F" else 1 / 257))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA"))
    return image
