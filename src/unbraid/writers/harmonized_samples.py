"""Writing harmonised picture files into a folder, and harmonised arrays into an .npz."""

from pathlib import Path, PurePosixPath

import numpy as np

from unbraid.core.arrays import write_arrays
from unbraid.core.errors import UnbraidError
from unbraid.core.files import write_bytes
from unbraid.readers.npz import Npz
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.runs.harmonizing import Harmonized


def targets_in(folder: Path, files: PictureFiles, rows: np.ndarray) -> list[Path]:
    """Gives the path that each picture goes to. A listed path that leads elsewhere is refused."""
    for name in files[rows]:
        if Path(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise UnbraidError(
                f"{name} lies outside the folder of its table, so it has no place in {folder}. Put "
                "the table above the pictures, and list them by relative paths."
            )
    return [folder / name for name in files[rows]]


def write_pictures(found: Harmonized, files: PictureFiles, folder: Path) -> None:
    """Writes each picture with its name, size, depth and format. Unchanged ones are copied."""
    rows = found.dataset.rows
    paths, stays = targets_in(folder, files, rows), (found.before == found.after).all(1)
    for place in np.flatnonzero(stays):
        write_bytes(paths[place], files.content(rows[place]))
    for places, _, changes in found.drawn(np.flatnonzero(~stays)):
        for place, change in zip(places, changes, strict=True):
            content = found.run.data.format.changed_file(files, rows[place], change)
            write_bytes(paths[place], content)


def write_npz(found: Harmonized, source: Path, path: Path) -> None:
    """Writes `x` beside the source's other members."""
    archive = Npz(source) if source.suffix.lower() == ".npz" else None
    if archive and "x" not in archive:
        raise UnbraidError(
            f"Only an .npz with the samples in `x` can be written back. Save {source} so."
        )
    others = {key: archive[key] for key in archive.keys} if archive else {}
    write_arrays(path, others | {"x": found.array()})
