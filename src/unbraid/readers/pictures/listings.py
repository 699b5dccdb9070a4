"""The pictures that a table lists: one path a row, or two for a ready-made pair."""

import io
import os
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from unbraid.core.errors import UnbraidError, some_of
from unbraid.data.dataset import Dataset, Pairs
from unbraid.data.files import Held
from unbraid.data.table import Table
from unbraid.readers.pictures import dicom
from unbraid.readers.pictures.everyday import DECODERS
from unbraid.readers.pictures.picture_files import SUFFIXES, PictureFiles

_VOLUMES = {".nii": "NIfTI", ".nrrd": "NRRD", ".mha": "MetaImage", ".mgz": "FreeSurfer"}


def _is_picture(cell: str) -> bool:
    return os.path.splitext(cell)[1].lower() in SUFFIXES


def lists_pictures(cells: Sequence[str]) -> bool:
    """Tells whether most cells end as the names of picture files do."""
    return 2 * sum(map(_is_picture, cells[:99])) > len(cells[:99])


def held_pictures(cells: Sequence[bytes | str | None], start: int, column: str) -> list[str]:
    """Turns files' contents into names that hold them, such as image/7.png for the row 7."""
    each = enumerate(cells, start)
    return [c if isinstance(c, str) else _held(f"{column}/{row}", c or b"") for row, c in each]


def _held(stem: str, content: bytes) -> Held:
    suffix = ".dcm" * dicom.marks(content)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # named when decoded
        suffix = suffix or f".{Image.open(io.BytesIO(content), formats=DECODERS).format}".lower()
    name = Held(stem + suffix.replace("mpo", "jpeg"))
    name.content = content
    return name


def refuse_volumes(names: Sequence[str], source: object) -> None:
    """Refuses these files if most of them are scans in three dimensions."""
    suffixes = [os.path.splitext(name.lower().removesuffix(".gz"))[1] for name in names[:99]]
    kinds = [_VOLUMES[suffix] for suffix in suffixes if suffix in _VOLUMES]
    if kinds and 2 * len(kinds) >= len(suffixes):
        raise UnbraidError(
            f"{source} holds {kinds[0]} volumes, which are not read. Measure them into a table, as "
            "FreeSurfer or pyradiomics does, or save slices as TIFF or in an .npz."
        )


def path_columns(table: Table, folder: Path | None, offered: list[str]) -> list[str]:
    """Finds the columns that list pictures. DICOM may lack a suffix, so the first is opened."""
    is_dicom = PictureFiles(folder, []).is_dicom if folder else None
    found = [
        name
        for name in offered
        if isinstance(cells := table.columns[name], list)
        if lists_pictures(cells) or (is_dicom and is_dicom(cells[0].replace("\\", "/")[:1000]))
    ]
    # Waterbirds also lists the photographs that its backgrounds came from, which it does not ship.
    there = [name for name in found if _any_exists(folder or Path(), table.words(name)[:99])]
    return there or found


def _any_exists(folder: Path, cells: list[str]) -> bool:
    names = (_on_disk(folder, cell) for cell in cells if cell)
    return any(isinstance(name, Held) or os.path.exists(folder / name) for name in names)


def files_in(table: Table, folder: Path, column: str) -> PictureFiles:
    """Gives the files that a column lists."""
    return PictureFiles(folder, [_on_disk(folder, cell) for cell in table.words(column)])


def listed_pictures(table: Table, path: Path, columns: list[str]) -> Dataset:
    """Makes a data set of the pictures that a table lists. Paths count from its own folder."""
    if len(columns) > 2:
        raise UnbraidError(
            f"{path} must list pictures in one column, or two for pairs, but {some_of(columns, 8)} "
            "all do. Name them with --input. If they are channels, merge each row's into one TIFF."
        )
    paths = []
    for column in columns:
        if _is_picture(column):
            raise UnbraidError(f"{path} has no header. Add a first row that names the columns.")
        if "" in (cells := table.words(column)):
            raise UnbraidError(
                f"Row {table.start + cells.index('')} of {path}, counting from 0, has no path in "
                f"{column!r}. Fill it in or remove the row."
            )
        paths.append(list(files_in(table, path.parent, column).names))
    if len(columns) == 1:
        ids = None if isinstance(paths[0][0], Held) else paths[0]
        return Dataset(PictureFiles(path.parent, paths[0]), ids=ids)
    names = list(dict.fromkeys(paths[0] + paths[1]))
    row = {name: number for number, name in enumerate(names)}
    rows = np.array([[row[name] for name in column] for column in paths]).T
    return Dataset(PictureFiles(path.parent, names), ids=names, pairs=Pairs(rows))


def _on_disk(root: Path, cell: str) -> str:
    """Finds a path as it is on disk. Windows writes backslashes, and macOS may part accents."""
    if isinstance(cell, Held):
        return cell
    forward = cell.replace("\\", "/")
    forms = (cell, forward, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD")))
    found = next((form for form in dict.fromkeys(forms) if os.path.exists(root / form)), cell)
    return PurePosixPath(found).as_posix()
