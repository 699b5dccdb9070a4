"""CelebA as the CLEAR paper uses it: content is gender by smiling, and style is hair colour."""

import zipfile
from pathlib import Path

import numpy as np

from unbraid.core.cache import data_home
from unbraid.core.errors import UnbraidError, log, some_of
from unbraid.data.dataset import Categories, Dataset
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.readers.text_files import lines_of

_HOME = "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html"
_CONTENT = ("male smiling", "male not smiling", "female smiling", "female not smiling")
_HAIR = {"black": "Black_Hair", "blond": "Blond_Hair", "brown": "Brown_Hair", "gray": "Gray_Hair"}
_USED = ("Male", "Smiling", "Blurry", *_HAIR.values())
_PICTURES = "img_align_celeba"


def celeba() -> Dataset:
    """Loads the sharp pictures that have one of four hair colours, taking the first that is set."""
    folder = data_home() / "celeba"
    attributes = _find(folder, "Anno", "list_attr_celeba.txt", "list_attr_celeba.csv")
    if attributes is None:
        raise _lacking(folder, "list_attr_celeba.txt or .csv")
    names, flags = _attributes(attributes)
    hair = np.stack([flags[name] for name in _HAIR.values()], 1)
    kept = hair.any(1) & ~flags["Blurry"]
    ids = [name for name, wanted in zip(names, kept, strict=True) if wanted]
    kinds = "sharp, and of a known hair colour"
    log.info(f"Using {len(ids):,} of CelebA's {len(names):,} pictures: {kinds}")
    root, prefix = _pictures(folder, names[0])
    files = PictureFiles(root, [prefix + name for name in ids])
    labels = Categories((2 * ~flags["Male"] + ~flags["Smiling"])[kept], _CONTENT)
    styles = Categories(hair.argmax(1)[kept], tuple(_HAIR))
    return Dataset(files, "celeba", ids, labels, styles, parts=_parts(folder, ids))


def _find(folder: Path, inner: str, *names: str) -> Path | None:
    paths = (place / name for place in (folder, folder / inner) for name in names)
    return next((path for path in paths if path.is_file()), None)


def _lacking(folder: Path, what: str) -> UnbraidError:
    return UnbraidError(
        f"CelebA cannot be downloaded for you. Fetch {what} from {_HOME} and put it in {folder}."
    )


def _damaged(path: Path) -> UnbraidError:
    return UnbraidError(
        f"{path} is not CelebA's file. If it is cut short or is a saved web page, fetch it again "
        f"from {_HOME}."
    )


def _fields(path: Path) -> list[list[str]]:
    return [fields for line in lines_of(path) if (fields := line.replace(",", " ").split())]


def _attributes(path: Path) -> tuple[list[str], dict[str, np.ndarray]]:
    rows, stated = _fields(path), None
    if rows and len(rows[0]) == 1 and rows[0][0].isdigit():
        stated = int(rows.pop(0)[0])
    header = [name for name in rows.pop(0) if name != "image_id"] if rows else []
    whole = rows and stated in (None, len(rows)) and {len(row) for row in rows} == {len(header) + 1}
    if not whole or not set(_USED) <= set(header):
        raise _damaged(path)
    places = {name: header.index(name) + 1 for name in _USED}
    flags = {name: np.array([row[place] == "1" for row in rows]) for name, place in places.items()}
    return [row[0] for row in rows], flags


def _parts(folder: Path, ids: list[str]) -> np.ndarray | None:
    path = _find(folder, "Eval", "list_eval_partition.txt", "list_eval_partition.csv")
    if path is None:
        return None
    parts = {row[0]: int(row[1]) for row in _fields(path) if row[1:] in (["0"], ["1"], ["2"])}
    if lacking := [name for name in ids if name not in parts]:
        raise UnbraidError(f"{path} lacks {some_of(lacking, 3)}. Fetch it again, or delete it.")
    return np.array([parts[name] for name in ids])


def _pictures(folder: Path, first: str) -> tuple[Path, str]:
    """Finds the folder or zip, and what comes before each name in it."""
    prefixes = (f"{_PICTURES}/", f"{_PICTURES}/{_PICTURES}/", "")
    for place in (folder, folder / "Img"):
        for prefix in prefixes:
            if (place / prefix / first).is_file():
                return place, prefix
    if (path := _find(folder, "Img", f"{_PICTURES}.zip")) is None:
        raise _lacking(folder, f"{_PICTURES}.zip")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = set(archive.namelist())
        for prefix in prefixes:
            if prefix + first in members:
                return path, prefix
    raise _damaged(path)
