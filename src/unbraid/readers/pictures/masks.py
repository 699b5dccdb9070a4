"""Telling segmentation masks from the pictures that they belong to."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from posixpath import basename, dirname, join

_MASK = r"(?:mask|seg|segmentation|annotation|label|gt|ground[ _-]?truth)s?"
_AFTER = re.compile(rf"(?i)(.+?)(?:[ _.-]+|(?<=\d)){_MASK}(?:[ _.-]*\(?\d+\)?)?")
_BEFORE = re.compile(rf"(?i){_MASK}[ _.-]+(.+)")
_WORD = re.compile(rf"(?i)(^|[\W_]){_MASK}($|[\W_\d])|(?-i:[a-z]Masks?$)").search
# No class is called so.
_SURE_WORD = re.compile(r"(?i)(^|[\W_])(masks|segmentations?|gt|ground[ _-]?truth)$").search
_PICTURES = r"(?:image|img|picture|photo|scan|frame|slice|jpegimage)s?"
_ROLE = re.compile(rf"(?i)[ _.-]+{_PICTURES}$|^{_PICTURES}[ _.-]+")


def is_pictures_folder(name: str) -> bool:
    """Whether a folder's name says only that it holds pictures."""
    return bool(re.fullmatch(f"{_PICTURES}|raw|originals?|rgb|data", name, re.IGNORECASE))


def is_masks_name(name: str) -> bool:
    """Whether a folder or a column is named for masks."""
    return bool(_WORD(name))


def masks_among(names: Sequence[str], has_few_values: Callable[[str], bool]) -> set[str]:
    """A name alone makes no mask, since "mask" may be a class. Its picture must be there too."""
    own, below, inside = (defaultdict[str, set[str]](set) for _ in range(3))
    for name in names:
        own[folder := dirname(name)] |= (stems := {_stem(name), _ROLE.sub("", _stem(name))})
        while folder:
            below[folder] |= stems
            inside[dirname(folder)].add(basename(folder))
            folder = dirname(folder)

    def holds_masks(above: str, name: str) -> bool:
        beside = [other for other in inside[above] if not is_masks_name(other)]
        if _SURE_WORD(name) and any(other.lower() in ("images", "imgs") for other in beside):
            return True
        # Two classes may both number their files from 1.
        files = (file for file in names if file.startswith(f"{join(above, name)}/"))
        if beside and not (_SURE_WORD(name) or has_few_values(next(files))):
            beside = list(filter(is_pictures_folder, beside))
        pictures = own[above].union(*(below[join(above, other)] for other in beside))
        stems = below[join(above, name)]
        return 2 * sum(not pictures.isdisjoint([s, *_owners(s)]) for s in stems) > len(stems)

    folders = tuple(
        f"{join(above, name)}/"
        for above, some in inside.items()
        for name in filter(is_masks_name, some)
        if holds_masks(above, name)
    )
    return {
        name
        for name in names
        if name.startswith(folders) or not own[dirname(name)].isdisjoint(_owners(_stem(name)))
    }


def _owners(stem: str) -> list[str]:
    """What its picture would be called, if it is named as a mask, such as 7_lesion_mask."""
    found = _AFTER.fullmatch(stem) or _BEFORE.fullmatch(stem)
    return [found[1], re.sub(r"[ _.-]+[^\W\d_]+$", "", found[1])] if found else []


def _stem(name: str) -> str:
    return basename(name).rpartition(".")[0] or basename(name)
