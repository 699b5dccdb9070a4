"""Files of arrays, which hold no code."""

import zipfile
from pathlib import Path

import numpy as np

from unbraid.core.files import atomic


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Writes an .npz at the lightest compression, which is several times faster than NumPy's."""
    with (
        atomic(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Reads the members of an .npz that `write_arrays` wrote."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return dict(archive)
