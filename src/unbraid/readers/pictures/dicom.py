"""DICOM files, as a viewer shows them. pydicom parses them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from unbraid.core.errors import UnbraidError, near_match, optional, suggestion
from unbraid.readers.pictures import picture
from unbraid.readers.pictures.picture import Header, Picture
from unbraid.readers.rows import plain_heading

SUFFIXES = (".dcm", ".dicom", ".ima")
MARKED_BYTES = 132
NO_WINDOW = (
    "has no window, so its brightness is on another scale than that of the set's other pictures. "
    "Give every file a window, or none"
)


class NoDicomLibrary(UnbraidError):
    """An error for a missing pydicom. No file is at fault, so none must be skipped for it."""


class NoSuchField(UnbraidError):
    """An error for the name of a field that the standard does not have."""


def marks(start: bytes) -> bool:
    """Tells whether a file that starts so is DICOM."""
    return start[128:MARKED_BYTES] == b"DICM"


def _pydicom() -> Any:
    try:
        return optional("pydicom", "dicom", "Reading DICOM")
    except UnbraidError as error:
        raise NoDicomLibrary(str(error)) from error


@contextmanager
def _unquoted() -> Iterator[None]:
    """Hides pydicom's errors, which quote the field at fault and may reach the report."""
    try:
        yield
    except UnbraidError:
        raise
    except Exception as error:
        raise ValueError("its header is damaged") from error


def _read(file: BinaryIO, **options: Any) -> Any:
    file.seek(0)
    dataset = _pydicom().dcmread(file, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:  # old files have no preamble
        dataset.file_meta.TransferSyntaxUID = _pydicom().uid.ImplicitVRLittleEndian
    return dataset


def keyword_of(name: str) -> str:
    """Finds the header field that a name stands for, in any case and with or without spaces."""
    keywords = _pydicom().datadict.keyword_dict
    plain = plain_heading(name)
    if found := next((keyword for keyword in keywords if keyword.casefold() == plain), None):
        return str(found)
    usual = ("Manufacturer", "ManufacturerModelName", "InstitutionName", "StationName", "PatientID")
    hint = near_match(name, keywords) or suggestion(name, usual)
    raise NoSuchField(f"There is no DICOM field {name!r}. {hint}")


def fields_in(file: BinaryIO, keywords: list[str]) -> list[str]:
    """Reads these header fields as text, and no others. An age such as 045Y is given in years."""
    dataset = _read(file, stop_before_pixels=True, specific_tags=keywords)
    cells = []
    for keyword in keywords:
        element = dataset.get(_pydicom().tag.Tag(keyword))
        if element is None or element.is_empty:
            cells.append("")
        elif element.VR == "AS" and (age := str(element.value))[:3].isdigit():
            cells.append(f"{int(age[:3]) / {'D': 365.25, 'W': 52.18, 'M': 12}.get(age[3:], 1):g}")
        else:
            cells.append("/".join(map(str, element.value if element.VM > 1 else [element.value])))
    return [cell.strip() for cell in cells]


class DicomPicture(Picture):
    """A DICOM file. Grey values are rescaled, then put through their frame's first window, if any.

    Attributes:
        derivation: the files of a series that are written with the same one form a new series.
    """

    derivation = ""

    @_unquoted()
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._fields = file, _read(file, stop_before_pixels=True)
        if "Rows" not in self._fields:
            raise UnbraidError("it holds no picture")
        fields, frames = self._fields, int(self._fields.get("NumberOfFrames") or 1)
        self._is_grey = fields.PhotometricInterpretation.startswith("MONOCHROME")
        self._has_palette = fields.PhotometricInterpretation == "PALETTE COLOR"
        self._frames = range(frames if "PerFrameFunctionalGroupsSequence" in fields else 1)
        bare = self._is_grey and not all(map(self._has_window, self._frames))
        # Values with a unit, such as Hounsfield's, mean the same whatever their depth.
        has_unit = fields.get("Modality") in ("CT", "PT") or self._has_offset
        container = float(picture.unit_of(np.dtype(f"u{max(1, fields.BitsAllocated // 8)}")))
        low, high = self._limits()
        by_bits = not has_unit and not self._has_palette and fields.BitsAllocated <= 16
        self._unit = 255 / (high - low) if by_bits else 1 / 257 if self._is_grey else container
        self.header = Header(
            int(fields.Rows),
            int(fields.Columns),
            1 if self._is_grey else 3,
            deep=True,
            planes=frames,
            axis="frames",
            remark=NO_WINDOW * bare,
            share=container / self._unit if bare or not self._is_grey else 1,
        )

    def _group(self, name: str, frame: int) -> Any:
        """Finds a frame's rescale or window, which enhanced DICOM keeps in groups (C.7.6.16)."""
        own = (self._fields.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
        for groups in (*own, *(self._fields.get("SharedFunctionalGroupsSequence") or [])):
            if groups.get(name):
                return groups[name][0]
        return self._fields

    def _has_window(self, frame: int) -> bool:
        window = self._group("FrameVOILUTSequence", frame)
        return bool(window.get("WindowWidth") or window.get("VOILUTSequence"))

    @property
    def _has_offset(self) -> bool:
        """Tells whether the rescale is more than a slope, which some MR makers always write."""
        rescale = self._group("PixelValueTransformationSequence", 0)
        return bool(rescale.get("RescaleIntercept") or rescale.get("ModalityLUTSequence"))

    def planes(self) -> np.ndarray:
        dataset = _read(self._file)
        values = dataset.pixel_array
        if self._has_palette:
            values = _pydicom().pixels.apply_color_lut(values, dataset)[..., :3]
            shown = values * picture.unit_of(values.dtype)
        elif self._is_grey:
            frames = values.reshape(len(self._frames), -1)
            shown = np.array(list(map(self._shown, frames, self._frames)))
        else:
            shown = values * self._unit
        return shown.reshape(-1, *self.header[:3]).astype(np.float32)

    @_unquoted()
    def _shown(self, values: np.ndarray, frame: int) -> np.ndarray:
        """Turns stored grey values into those that a viewer shows."""
        pixels, rescale = _pydicom().pixels, self._group("PixelValueTransformationSequence", frame)
        for key, usual in (("RescaleSlope", 1), ("RescaleIntercept", 0)):
            if rescale.get(key) is None:  # absent or empty
                setattr(rescale, key, usual)
        real = pixels.apply_modality_lut(values, rescale).astype(np.float64)
        if self._has_window(frame):
            shown, ends = 255 * self._windowed(real, frame), 255.0
        else:
            unit = 255 if values.dtype.kind == "f" else self._unit
            limits = pixels.apply_modality_lut(np.array(self._limits()), rescale)
            shown, ends = real * unit, float(limits.sum()) * unit
        return ends - shown if self._fields.PhotometricInterpretation == "MONOCHROME1" else shown

    def _windowed(self, real: np.ndarray, frame: int) -> np.ndarray:
        """Puts values through the frame's window, to a scale from 0 to 1."""
        pydicom, window = _pydicom(), self._group("FrameVOILUTSequence", frame)
        if tables := window.get("VOILUTSequence"):
            looked_up = pydicom.pixels.processing.apply_voi(real.round().astype(int), window)
            return looked_up / (2 ** tables[0].LUTDescriptor[2] - 1)
        # pydicom fits its result to the stored range, so it is told of one from 0 to 1.
        told = pydicom.Dataset()
        told.update({"PhotometricInterpretation": "MONOCHROME2", "PixelRepresentation": 0})
        told.update({"BitsStored": 1, "VOILUTFunction": window.get("VOILUTFunction") or "LINEAR"})
        told.update({name: window[name].value for name in ("WindowCenter", "WindowWidth")})
        return pydicom.pixels.apply_windowing(real, told)

    def _limits(self) -> tuple[int, int]:
        """Gives the least and the greatest value that can be stored."""
        levels = 2 ** int(self._fields.get("BitsStored", 1))
        low = -levels // 2 if self._fields.get("PixelRepresentation") else 0
        return low, low + levels - 1

    def with_change(self, change: np.ndarray) -> bytes:
        """Writes it changed and uncompressed, with its header, as derived, in a new series."""
        dataset = _read(self._file)
        values, (low, high) = dataset.pixel_array, self._limits()
        if self._has_palette:
            values, low, high = self.planes().round().astype(np.uint8).squeeze(), 0, 255
        steps = np.array([self._step(values.dtype, frame) for frame in self._frames])
        moved = values + (change / steps[:, None, None, None]).reshape(values.shape)
        moved = self._beside_padding(values, moved.round().clip(low, high))
        colours = dataset.PhotometricInterpretation if self._is_grey else "RGB"
        dataset.file_meta.TransferSyntaxUID = _pydicom().uid.ExplicitVRLittleEndian
        stored = picture.stored(moved, values.dtype.newbyteorder("<"))
        dataset.set_pixel_data(stored, colours, (high - low).bit_length())
        with _unquoted():
            if "NumberOfFrames" in self._fields:  # pydicom drops it where it is 1
                dataset.NumberOfFrames = self.header.planes
            _mark_as_derived(dataset, self.derivation)
            content, is_whole = io.BytesIO(), bool(dataset.get("SOPClassUID"))
            order = {"implicit_vr": False, "little_endian": True}
            _pydicom().dcmwrite(content, dataset, enforce_file_format=is_whole, **order)
        return content.getvalue()

    def _beside_padding(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Keeps pixels outside the field of view, and others off their values (C.7.5.1.1.2)."""
        if not self._is_grey or (value := self._fields.get("PixelPaddingValue")) is None:
            return new
        limit = self._fields.get("PixelPaddingRangeLimit")
        ends = np.array([value, value if limit is None else limit]).astype(old.dtype)
        low, high = sorted(ends.tolist())
        new = np.where((new >= low) & (new <= high), np.where(old < low, low - 1, high + 1), new)
        return np.where((old >= low) & (old <= high), old, new)

    def _step(self, dtype: np.dtype, frame: int) -> float:
        """Gives what one stored level is worth, on average over those that the window shows."""
        if not self._is_grey:
            return 1.0 if self._has_palette else self._unit
        low, high = self._limits()
        shown = self._shown(np.arange(low, min(high, low + 2**16) + 1).astype(dtype), frame)
        inside = np.abs(shown - (shown[0] + shown[-1]) / 2) <= 0.45 * abs(shown[-1] - shown[0])
        return float(0.9 * (shown[-1] - shown[0]) / max(1, inside.sum())) or np.inf


def _mark_as_derived(dataset: Any, derivation: str) -> None:
    """Marks a picture as derived, or an archive would file it in the series of the originals."""
    series = str(dataset.get("SeriesInstanceUID", ""))
    dataset.SeriesInstanceUID = _pydicom().uid.generate_uid(entropy_srcs=[series, derivation])
    # An enhanced picture is always primary, and its frames have types of their own (C.8.16.1).
    second = "PRIMARY" if "SharedFunctionalGroupsSequence" in dataset else "SECONDARY"
    dataset.ImageType = dataset.get("ImageType") or []
    for element in dataset.iterall():
        if element.keyword == "FrameType" or element is dataset["ImageType"]:
            element.value = ["DERIVED", second, *np.atleast_1d(element.value)[2:].tolist()]
    for stale in ("SmallestImagePixelValue", "LargestImagePixelValue"):
        dataset.pop(stale, None)
