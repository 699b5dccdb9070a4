"""The reader of each kind of file. Tables have theirs in `tables`, since they come in blocks."""

from collections.abc import Callable
from pathlib import Path

from unbraid.core.errors import UnbraidError
from unbraid.data.dataset import Dataset
from unbraid.readers.arrays import read_npy, read_npz
from unbraid.readers.pictures.folders import read_folder, read_picture
from unbraid.readers.pictures.listings import refuse_volumes
from unbraid.readers.pictures.picture_files import SUFFIXES, PictureFiles

# Each takes the path, and whether labels that cannot be read are an error.
READERS: dict[str, Callable[[Path, bool], Dataset]] = {
    ".npz": read_npz,
    ".npy": read_npy,
    **dict.fromkeys(SUFFIXES, read_picture),
}


def read_path(path: Path, need_labels: bool, keep_masks: bool = False) -> Dataset:
    """Reads a folder, or a file by its suffix."""
    if path.is_dir() or path.suffix.lower() == ".zip":
        return read_folder(path, need_labels, keep_masks)
    is_dicom = PictureFiles(path.parent, []).is_dicom(path.name)
    reader = read_picture if is_dicom else READERS.get(path.suffix.lower())
    if reader is None:
        refuse_volumes([path.name], path)
        raise UnbraidError(
            f"Cannot tell what {path} holds from its name. Give a folder or .zip of pictures, one "
            "picture, an .npz or .npy, or a table as CSV, TSV, JSON Lines, Parquet, .xlsx, "
            ".h5ad, Stata, SPSS, SAS or a 10x folder. If it is a table in plain text, "
            "rename it to end in .txt."
        )
    return reader(path, need_labels)
