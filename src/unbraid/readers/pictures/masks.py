"""Telling segmentation masks from the pictures that they belong to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from posixpath import basename, dirname

_MASK = r"(?:mask|seg|segmentation|annotation|label|gt|ground[ _-]?truth)s?"
_MARKED = re.compile(rf"(?i)(.+?)[ _.-]+{_MASK}(?:[ _.-]*\(?\d+\)?)?|{_MASK}[ _.-]+(.+)")
_WORD = re.compile(rf"(?i)(^|[\W_]){_MASK}($|[\W_\d])").search
_PICTURES = r"(?:image|img|picture|photo|scan|jpegimage)s?"
_ROLE = re.compile(rf"(?i)[ _.-]+{_PICTURES}$|^{_PICTURES}[ _.-]+")


def is_pictures_folder(name: str) -> bool:
    """Whether a folder's name says only that it holds pictures."""
    return bool(re.fullmatch(_PICTURES, name, re.IGNORECASE))


def is_masks_name(name: str) -> bool:
    """Whether a folder or a column is named for masks."""
    return bool(_WORD(name))


def masks_among(names: Sequence[str]) -> set[str]:
    """A name alone makes no mask, since "mask" may be a class. Its picture must be there too."""
    stems, subfolders = defaultdict[str, set[str]](set), defaultdict(set)
    for name in names:
        stems[folder := dirname(name)] |= {stem := _stem(name), _ROLE.sub("", stem)}
        while folder:
            subfolders[dirname(folder)].add(basename(folder))
            folder = dirname(folder)
    beside = {folder: any(map(is_pictures_folder, inside)) for folder, inside in subfolders.items()}

    def is_mask(name: str) -> bool:
        folder, marked = dirname(name), _MARKED.fullmatch(_stem(name))
        owner = (marked[1] or marked[2]) if marked else _stem(name)
        if marked and owner in stems[folder]:
            return True
        while folder:
            folder, last = dirname(folder), basename(folder)
            if is_masks_name(last) and (beside[folder] or owner in stems.get(folder, ())):
                return True
        return False

    return set(filter(is_mask, names))


def _stem(name: str) -> str:
    return basename(name).rpartition(".")[0] or basename(name)
