"""Picture files, on disk or in a zip, decoded to what a viewer shows."""

import math
import os
import uuid
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from statistics import median_low
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.progress import progress
from unbraid.data.files import Files, Unreadable
from unbraid.readers.pictures import dicom, tiffs
from unbraid.readers.pictures.everyday import DECODERS, DeepPng, PillowPicture
from unbraid.readers.pictures.picture import Header, Picture, Stack

SUFFIXES = frozenset(
    (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif")
    + (".pgm", ".ppm", ".pbm", ".pnm", *dicom.SUFFIXES)
)
MAX_PIXELS = 150_000_000
_MAX_CHANNELS = 4  # a pixel with more counts as several towards the limit


class Survey(NamedTuple):
    """A summary of a set: its median size, usual channels and planes, any `deep`, sizes `mixed`.

    Attributes:
        separate: its channels are measurements of their own, and no colours.
        stack: a sentence on one of its stacks, if it has any.
        remarks: what to warn of.
        odd: a file with one channel, where the others have three that are no colours.
        marks_alpha: its last channel is marked as alpha, and does not look like it.
        unit: what 1 in a file is worth, if that is the same for all.
    """

    height: int
    width: int
    channels: int
    deep: bool
    mixed: bool = False
    separate: bool = False
    planes: int = 1
    stack: str = ""
    remarks: tuple[str, ...] = ()
    odd: str = ""
    marks_alpha: bool = False
    unit: float = 1.0

    def channels_with(self, stack: Stack | None) -> int:
        """Counts the channels that a sample has, once a stack is made into one picture."""
        return self.channels * (self.planes if stack == "channels" else 1)

    def is_separate_with(self, stack: Stack | None) -> bool:
        """Tells whether a sample's channels are measurements of their own, with this `stack`."""
        return self.separate or self.channels_with(stack) > self.channels


class PictureFiles(Files):
    """A set of picture files, each of which is read by what its first bytes say that it is."""

    @cached_property
    def survey(self) -> Survey:
        """Sums up what the files' headers say of the whole set."""
        headers = {}
        with progress("Looking at pictures", len(self)) as advance:
            for row, name in enumerate(self.names):
                with suppress(Unreadable):  # named when decoded
                    headers[name] = self.header(row)
                advance(1)
        return _surveyed(headers or {"": Header(1, 1, 1)})

    def require_flat(self, stack: Stack | None, remedy: str = "Choose") -> None:
        """Refuses stacks unless `stack` says what to do with them, and gives the warnings."""
        if self.survey.stack and stack is None:
            raise UnbraidError(
                f"{self.survey.stack}, and a sample is one picture. {remedy} --stack max or "
                "--stack mean to project each stack, --stack middle or --stack first to take one "
                "plane, or --stack channels if the planes are channels."
            )
        if self.survey.odd:
            raise UnbraidError(
                f"{self.survey.odd} has one channel, and other files have three that are no "
                "colours. Give every file the same channels."
            )
        for remark in self.survey.remarks:
            warn(remark)

    def decode(
        self, row: int, height: int, width: int, channels: int, stack: Stack | None = None
    ) -> np.ndarray:
        """Gives one picture as (height, width, channels) float32, stretched, with white at 255."""
        with self._picture(row) as picture:
            return picture.decode(height, width, channels, stack)

    def changed(self, row: int, change: np.ndarray, stack: Stack | None = None) -> bytes:
        """Gives the file at its own size, depth and format, plus an (h, w, channels) change."""
        with self._picture(row, writing=True) as picture:
            if isinstance(picture, dicom.DicomPicture):
                picture.derivation = self._derivation
            return picture.changed(change, stack)

    @cached_property
    def _derivation(self) -> str:
        """Gives an id that all files changed through this object share."""
        return uuid.uuid4().hex

    def header(self, row: int) -> Header:
        """Reads what one file says of its picture."""
        with self._picture(row) as picture:
            return picture.header

    @cached_property
    def deep_values(self) -> tuple[float, float]:
        """Gives what 1 in a few files is worth, and unless that is 1, their largest value."""
        few = PictureFiles(self.root, self.names[:: 1 + len(self) // 16])
        sizes = [0.0]
        for row in range(len(few) * (few.survey.unit != 1)):
            with suppress(Unreadable), few._picture(row) as picture:
                sizes.append(float(np.abs(picture.planes()).max()))
        return few.survey.unit, max(sizes)

    def is_dicom(self, name: str) -> bool:
        """Tells DICOM by its suffix, or else by its mark, as scanners and archives write none."""
        suffix = os.path.splitext(name)[1].lower()
        if suffix in SUFFIXES or suffix[1:].isalpha() or name.upper().endswith("DICOMDIR"):
            return suffix in dicom.SUFFIXES
        with suppress(Unreadable), self._opened(name) as file:
            return dicom.marks(file.read(dicom.MARKED_BYTES))
        return False

    @property
    def has_dicom(self) -> bool:
        """Tells whether any of the first files is DICOM."""
        return any(map(self.is_dicom, self.names[:99]))

    def fields(self, keywords: list[str]) -> dict[str, list[str]]:
        """Reads these fields of the DICOM headers as columns. Other files get empty cells."""
        rows = []
        with progress("Reading DICOM headers", len(self)) as advance:
            for name in self.names:
                rows.append([""] * len(keywords))
                with suppress(Unreadable), self._opened(name) as file:
                    rows[-1] = dicom.fields_in(file, keywords) if self.is_dicom(name) else rows[-1]
                advance(1)
        return {keyword: [row[n] for row in rows] for n, keyword in enumerate(keywords)}

    @contextmanager
    def _picture(self, row: int, writing: bool = False) -> Iterator[Picture]:
        name, done = self.names[row], "written back" if writing else "decoded"
        with self._opened(name, done) as file, ExitStack() as images:
            picture = _picture_in(file, name, images, writing)
            header = picture.header
            _check_size(header.planes * math.prod(header[:2]) * max(_MAX_CHANNELS, header.channels))
            yield picture

    @contextmanager
    def _opened(self, name: str, done: str = "decoded") -> Iterator[BinaryIO]:
        try:
            # The libraries remark on metadata and on size, and pydicom would quote header fields.
            with warnings.catch_warnings(action="ignore"), self.open(name) as file:
                yield file
        except Image.DecompressionBombError as error:
            raise Unreadable(f"{name} is past the limit of {MAX_PIXELS:,} pixels") from error
        except Image.UnidentifiedImageError as error:
            raise Unreadable(f"{name} is empty or not a picture") from error
        except (Unreadable, dicom.NoDicomLibrary, MemoryError):
            raise
        except Exception as error:  # decoders raise many types on damaged files
            reason = str(getattr(error, "strerror", None) or error).partition("Traceback")[0]
            raise Unreadable(f"{name} cannot be {done} ({' '.join(reason.split())})") from error


def _picture_in(file: BinaryIO, name: str, images: ExitStack, writing: bool) -> Picture:
    start = file.read(dicom.MARKED_BYTES)
    file.seek(0)
    # Some DICOM files are TIFF files too, and some that are named so hold a JPEG or a PNG.
    if dicom.marks(start) or (name.lower().endswith(dicom.SUFFIXES) and b"\0" in start[:2]):
        return dicom.DicomPicture(file)
    if start[:4] in tiffs.SIGNATURES:
        _check_size((tiff := tiffs.TiffPicture(file)).values_count)
        if not tiff.is_everyday or (writing and tiff.is_writable):
            return tiff
        file.seek(0)
    image = images.enter_context(Image.open(file, formats=DECODERS))
    return DeepPng(image, file, start) if DeepPng.marks(start) else PillowPicture(image)


def _check_size(values: int) -> None:
    if values > _MAX_CHANNELS * MAX_PIXELS:
        raise Image.DecompressionBombError


def _surveyed(headers: dict[str, Header]) -> Survey:
    heights, widths, channels, deep, separate, planes, *_ = zip(*headers.values(), strict=True)
    usual = Counter(channels).most_common(1)[0][0]
    usual = 3 if usual == 1 and 3 in channels else usual  # grey files among coloured ones
    stacks = (
        f"{name} is a stack of {header.planes:,} {header.axis}"
        for name, header in headers.items()
        if header.planes > 1
    )
    remarked = {header.remark: name for name, header in reversed(headers.items())}
    if len(remarked) == 1:  # a set in which no file has a window is on one scale
        remarked.pop(dicom.NO_WINDOW, None)
    units = [header.unit for header in headers.values()]
    is_separate = usual > 1 and 2 * sum(separate) > sum(count > 1 for count in channels)
    grey = (name for name, header in headers.items() if header.channels == 1)
    return Survey(
        median_low(heights),
        median_low(widths),
        usual,
        any(deep),
        mixed=len(set(heights)) > 1 or len(set(widths)) > 1,
        separate=is_separate,
        planes=Counter(planes).most_common(1)[0][0],
        stack=next(stacks, ""),
        remarks=tuple(f"{name} {remark}." for remark, name in remarked.items() if remark),
        odd=next(grey, "") if is_separate and usual == 3 else "",
        marks_alpha=tiffs.NO_ALPHA in remarked,
        unit=units[0] if np.allclose(units, units[0]) else 1.0,
    )
