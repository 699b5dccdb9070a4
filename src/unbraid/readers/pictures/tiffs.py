"""TIFF files that are deep, have channels of their own, or are stacks. tifffile parses them."""

import io
import math
from functools import cached_property
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image
from scipy.spatial import KDTree
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from unbraid.readers.pictures import picture
from unbraid.readers.pictures.picture import Header, Picture, Stack

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CHANNEL_AXES = "CES"  # tifffile's letters for channel, wavelength, and the samples of a pixel
_AXIS_NAMES = {"Z": "slices", "T": "time points"}
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_MAX_LAST_CHANNELS = 16
_IMAGEJ_NOTES = ("Info", "Labels", "Ranges", "LUTs")
NO_ALPHA = (
    "marks its last channel as alpha, as many programs do unasked, but that holds measurements, "
    "and is read as a channel. If it is transparency, save the pictures as PNG"
)


class TiffPicture(Picture):
    """A TIFF, with the axes that ImageJ, OME or tifffile noted in it. Bare pages have none."""

    def __init__(self, file: BinaryIO) -> None:
        tiff = _opened(file)
        first = tiff.series[0]
        self._tiff, self._page = tiff, first.keyframe
        # A picture of another size or type is a preview, a label or a transparency mask.
        alike = (one for one in tiff.series if (one.shape, one.dtype) == (first.shape, first.dtype))
        self._series = [one for one in alike if one is first or not one.keyframe.is_mask]
        self._axes, self._shape = "I" + _axes_of(first), (len(self._series), *first.shape)
        self._orientation = int(self._page.tags.valueof("Orientation", 1))
        self.values_count = math.prod(self._shape)

    def _size(self, axes: str) -> int:
        return math.prod(n for axis, n in zip(self._axes, self._shape, strict=True) if axis in axes)

    @cached_property
    def header(self) -> Header:  # type: ignore[override]
        """Describes the picture. That may need the pixels, so check `values_count` first."""
        height, width = map(self._size, "XY" if self._orientation > 4 else "YX")
        channels = self._size(_CHANNEL_AXES) - self._has_alpha
        rgb = channels == 3 and self._size("CE") == 1 and self._page.photometric == PHOTOMETRIC.RGB
        stacked = [a for a in self._axes if a not in f"YX{_CHANNEL_AXES}" and self._size(a) > 1]
        return Header(
            height,
            width,
            channels,
            deep=self._series[0].dtype != np.uint8,
            separate=channels > 1 and not rgb,
            planes=self.values_count // self._size(f"YX{_CHANNEL_AXES}"),
            axis=" and ".join(dict.fromkeys(_AXIS_NAMES.get(axis, "pages") for axis in stacked)),
            remark=NO_ALPHA * (self._marks_alpha and not self._has_alpha),
            unit=float(picture.unit_of(self._series[0].dtype)),
        )

    @property
    def is_everyday(self) -> bool:
        """Tells whether it is one picture in grey or colour, which Pillow shows as well."""
        if self.values_count != self._size("YXS"):
            return False
        dtype = self._series[0].dtype
        if self._page.photometric not in _PLAIN:  # a deep palette only tints grey for a viewer
            return dtype.itemsize == 1 or not self._has_palette
        return dtype.itemsize == 1 and dtype.kind != "i" and not self.header.separate

    @property
    def is_writable(self) -> bool:
        """Tells whether an everyday TIFF is written here too, as Pillow would lose its notes."""
        plain = self._page.photometric in _PLAIN or (self._has_palette and self._is_described)
        return bool(plain and self._series[0].dtype == np.uint8 and self._page.bitspersample == 8)

    @property
    def _has_palette(self) -> bool:
        return bool(self._page.photometric == PHOTOMETRIC.PALETTE)

    @property
    def _is_described(self) -> bool:
        return bool(self._tiff.pages.first.is_ome or self._tiff.is_imagej)

    @property
    def _marks_alpha(self) -> bool:
        marked = set(self._page.extrasamples) & {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA}
        return bool(marked) and self._size("S") == self._size(_CHANNEL_AXES) in (2, 4)

    @cached_property
    def _has_alpha(self) -> bool:
        """Looks for true alpha, mostly on or off. Writers of arrays mark any fourth channel so."""
        of_array = self._tiff.is_shaped or self._tiff.is_ome
        is_plain = self._series[0].dtype == np.uint8 and not of_array
        if not self._marks_alpha:  # RGB may be padded, or have a fourth band such as infrared
            padded = is_plain and self._page.photometric == PHOTOMETRIC.RGB and self._size("S") == 4
            return padded and not np.ptp(self._planes_of(self._values)[..., -1])
        if is_plain:
            return True
        alpha = self._planes_of(self._values)[..., -1] * picture.unit_of(self._values.dtype)
        opaque = np.isclose(alpha, 255)
        return bool(opaque.any() and (opaque | (alpha == 0)).mean() > 0.9)

    @cached_property
    def _values(self) -> np.ndarray:
        values = np.stack([one.asarray(maxworkers=1) for one in self._series])
        if values.dtype.kind not in "biuf":
            raise ValueError(f"it holds {values.dtype} values")
        return values

    @property
    def _order(self) -> list[int]:
        """Orders the axes as planes, height, width and channels."""
        rank = {"Y": 1, "X": 2} | dict.fromkeys(_CHANNEL_AXES, 3)
        return sorted(range(len(self._axes)), key=lambda place: rank.get(self._axes[place], 0))

    def _planes_of(self, values: np.ndarray) -> np.ndarray:
        sizes = (self._size(axes) for axes in ("Y", "X", _CHANNEL_AXES))
        return picture.upright(values.transpose(self._order).reshape(-1, *sizes), self._orientation)

    @property
    def _is_inverted(self) -> bool:
        return bool(self._page.photometric == PHOTOMETRIC.MINISWHITE)

    def planes(self) -> np.ndarray:
        dtype, values = self._values.dtype, self._planes_of(self._values).astype(np.float32)
        if self._is_inverted:
            white = {"u": 2**self._page.bitspersample - 1, "i": -1}.get(dtype.kind, 1)
            values[..., : self.header.channels] = white - values[..., : self.header.channels]
        values *= picture.unit_of(dtype)
        return picture.on_white(values) if self._has_alpha else values

    def decode(self, height: int, width: int, channels: int, stack: Stack | None) -> np.ndarray:
        """Decodes the picture. For a model without such a channel, a mark of alpha is believed."""
        if self.header.remark and channels in (1, 3) and stack != "channels":
            self._has_alpha = True
            self.header = self.header._replace(channels=self.header.channels - 1)
        return super().decode(height, width, channels, stack)

    def changed(self, change: np.ndarray, stack: Stack | None) -> bytes:
        """Adds a change. Bytes read in a lookup table's colours each take the nearest of those."""
        if not (self._has_palette and self.is_everyday):
            return super().changed(change, stack)
        colours, old = self._page.colormap.T[:256] // 256, self.planes().astype(int)[..., 0]
        change = picture.resized(change, *self.header[:2], Image.Resampling.BICUBIC)
        new = KDTree(colours).query(colours[old] + change)[1]
        steps = np.where((colours[new] == colours[old]).all(-1), 0, new - old)
        return self.with_change(steps[..., None])

    def with_change(self, change: np.ndarray) -> bytes:
        """Writes the changed file with its axes, its type, its pixel size and its description."""
        dtype, tiff, first = self._values.dtype, self._tiff, self._tiff.pages.first
        # Where each value lies in the file, since the planes are turned and reordered.
        places = self._planes_of(np.arange(self.values_count).reshape(self._shape))
        moved = self._values.astype(np.float64)
        step = (-1 if self._is_inverted else 1) / picture.unit_of(dtype)
        moved.flat[places[..., : self.header.channels]] += change * step
        parts = [(self._page, values) for values in picture.stored(moved, dtype)]
        if first.is_ome:  # its description says what each page is, so they all keep their places
            new = {
                page.index: plane
                for series, (_, values) in zip(self._series, parts, strict=True)
                for page, plane in zip(series, values.reshape(-1, *self._page.shape), strict=True)
            }
            pages = (page.aspage() for page in tiff.pages)
            parts = [(p, new[p.index] if p.index in new else p.asarray()) for p in pages]
        tags: list[Any] = [(274, "H", 1, self._orientation, False)] * (self._orientation > 1)
        noted = tiff.imagej_metadata or {}
        if noted := {key: noted[key] for key in _IMAGEJ_NOTES if key in noted}:
            tags += tifffile.imagej_metadata_tag(noted, tiff.byteorder)
        keeps, metadata = first.description != first.shaped_description, None
        if tiff.is_shaped and not self._is_described:
            own = {key: value for key, value in tiff.shaped_metadata[0].items() if key != "shape"}
            metadata = own | {"axes": self._series[0].axes}
        content = io.BytesIO()
        with tifffile.TiffWriter(content, byteorder=tiff.byteorder, ome=False) as writer:
            for number, (page, values) in enumerate(parts):
                text = first.description.encode() if keeps and not number else None
                writer.write(
                    values, description=text, metadata=metadata, extratags=tags, **_like(page)
                )
        return content.getvalue()


def _like(page: Any) -> dict[str, Any]:
    """Gives the options that write a page like this one. tifffile has turned YCbCr into RGB."""
    photometric = PHOTOMETRIC.RGB if page.photometric == PHOTOMETRIC.YCBCR else page.photometric
    return {
        "photometric": photometric,
        "colormap": page.colormap,
        "planarconfig": page.planarconfig if page.samplesperpixel > 1 else None,
        "extrasamples": page.extrasamples or None,
        "resolution": page.resolution,
        "resolutionunit": page.resolutionunit,
    }


def _opened(file: BinaryIO) -> Any:
    """Opens a TIFF with only its own planes. tifffile would fetch its whole set's."""
    tiff = tifffile.TiffFile(file, is_mmstack=False)
    if not tiff.is_ome or "UUID>" not in (xml := tiff.ome_metadata or ""):
        return tiff
    root = ElementTree.fromstring(xml)
    names = {link.text: link.get("FileName") for link in root.iterfind(".//{*}UUID")}
    named = (uuid for uuid, name in names.items() if name == tiff.filename or len(names) == 1)
    own = root.get("UUID") if root.get("UUID") in names else next(named, None)
    for image in root.findall("{*}Image"):
        if any(link.text != own for link in image.iterfind(".//{*}UUID")):
            root.remove(image)
    root.set("UUID", own or "")
    file.seek(0)
    if root.find("{*}Image") is None:  # it holds a part of one, so its pages have no axes
        return tifffile.TiffFile(file, is_mmstack=False, is_ome=False)
    return tifffile.TiffFile(file, is_mmstack=False, omexml=ElementTree.tostring(root, "unicode"))


def _axes_of(series: Any) -> str:
    """Gives the axes. An (H, W, C) array that was saved without them passes for H narrow pages."""
    axes, shape = str(series.axes), series.shape
    narrow = axes == "QYX" and shape[2] <= _MAX_LAST_CHANNELS and 2 * shape[2] < min(shape[:2])
    return "YXC" if narrow else axes
