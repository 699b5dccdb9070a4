"""Writing harmonised picture files into a folder, and harmonised arrays into an .npz."""

import io
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.core.files import write_bytes
from unbraid.core.tensors import write_arrays
from unbraid.evaluation.harmonizing import Harmonized
from unbraid.readers.npz import Npz
from unbraid.readers.pictures.picture_files import PictureFiles

_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"quality": 95},
    "AVIF": {"quality": 95},
}


def targets_in(folder: Path, files: PictureFiles, rows: np.ndarray) -> list[Path]:
    """Where each picture goes. A listed path that leads elsewhere is refused."""
    for name in files[rows]:
        if Path(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise UnbraidError(
                f"{name} lies outside the folder of its table, so it has no place in {folder}. Put "
                "the table above the pictures, and list them by relative paths."
            )
    return [folder / name for name in files[rows]]


def write_pictures(found: Harmonized, files: PictureFiles, folder: Path) -> None:
    """Each with its name, size, depth and format. Those that do not change are copied."""
    rows = found.dataset.rows
    paths, stays = targets_in(folder, files, rows), (found.before == found.after).all(1)
    for place in np.flatnonzero(stays):
        write_bytes(paths[place], files.content(rows[place]))
    for places, _, changes in found.drawn(np.flatnonzero(~stays)):
        for place, change in zip(places, changes, strict=True):
            picture, kind = files.original(rows[place])
            scaled = change * found.run.data.format.range_in_files
            _with_change(picture, scaled).save(
                content := io.BytesIO(), kind, **_OPTIONS.get(kind, {})
            )
            write_bytes(paths[place], content.getvalue())


def _with_change(picture: Image.Image, change: Tensor) -> Image.Image:
    """`change` is (C, h, w), where white is 255."""
    planes = (Image.fromarray(plane) for plane in change.numpy())
    added = np.dstack(
        [np.asarray(p.resize(picture.size, Image.Resampling.BICUBIC)) for p in planes]
    )
    if picture.mode == "F":
        return Image.fromarray(np.asarray(picture) + added.mean(2) / 255)
    if picture.mode[0] == "I":
        values = np.asarray(picture)
        moved = (values + 257.0 * added.mean(2)).round()
        limits = np.iinfo(values.dtype)
        return Image.fromarray(moved.clip(limits.min, limits.max).astype(values.dtype))
    grey = picture.mode in ("1", "L", "LA") and np.ptp(added, axis=2).max() < 1
    mode = ("L" if grey else "RGB") + "A" * picture.has_transparency_data
    values = np.atleast_3d(np.array(picture.convert(mode), np.float32))
    values[..., : 1 if grey else 3] += added[..., :1] if grey else added
    pixels = values.round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if mode == "L" else pixels)


def write_npz(found: Harmonized, source: Path, path: Path) -> None:
    """With the source's other members. Pictures keep their type, and so its limits."""
    format_, rows = found.run.data.format, found.dataset.rows
    archive = Npz(source) if source.suffix.lower() == ".npz" else None
    if archive and "x" not in archive:
        raise UnbraidError(
            f"Only an .npz with the samples in `x` can be written back. Save {source} so."
        )
    x = np.array(found.dataset.samples[np.arange(len(found.dataset))])
    if format_.measured:
        x = x.astype(np.result_type(x, np.float32))
        x[rows[:, None], format_.source_places(x)] = found.after
    else:
        for places, _, changes in found.drawn(np.arange(len(rows))):
            x[rows[places]] = format_.changed(x[rows[places]], changes)
    others = {key: archive[key] for key in archive.keys} if archive else {}
    write_arrays(path, others | {"x": x})
