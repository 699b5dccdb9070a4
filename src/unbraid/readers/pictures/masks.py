"""Telling segmentation masks from the pictures that they belong to."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from posixpath import basename, dirname, join

_MASK = r"(?:mask|seg|segmentation|annotation|label|gt|ground[ _-]?truth)s?"
_AFTER = re.compile(rf"(?i)(.+?)(?:[ _.-]+|(?<=\d)){_MASK}(?:[ _.-]*\(?\d+\)?)?")
_BEFORE = re.compile(rf"(?i){_MASK}[ _.-]+(.+)")
_WORD = re.compile(rf"(?i)(^|[\W_]){_MASK}($|[\W_\d])|(?-i:[a-z]Masks?$)").search
_SURE_WORD = re.compile(r"(?i)(^|[\W_])(masks|segmentations?|gt|ground[ _-]?truth)$").search
_PICTURES = r"(?:image|img|picture|photo|scan|frame|slice|jpegimage)s?"
_ROLE = re.compile(rf"(?i)[ _.-]+{_PICTURES}$|^{_PICTURES}[ _.-]+")


def is_pictures_folder(name: str) -> bool:
    """Tells whether a folder's name says only that it holds pictures."""
    return bool(re.fullmatch(f"{_PICTURES}|raw|originals?|rgb|data", name, re.IGNORECASE))


def is_masks_name(name: str) -> bool:
    """Tells whether a folder or a column is named for masks."""
    return bool(_WORD(name))


def masks_among(names: Sequence[str], has_few_values: Callable[[str], bool]) -> set[str]:
    """Finds the masks. Each needs its picture there, since "mask" alone may name a class."""
    own, below, inside = (defaultdict[str, set[str]](set) for _ in range(3))
    for name in names:
        own[folder := dirname(name)] |= (stems := {_stem(name), _ROLE.sub("", _stem(name))})
        while folder:
            below[folder] |= stems
            inside[dirname(folder)].add(basename(folder))
            folder = dirname(folder)

    def are_plain(folder: str) -> bool:
        return has_few_values(next(name for name in names if name.startswith(f"{folder}/")))

    def holds_masks(above: str, name: str) -> bool:
        def belong_to(pictures: set[str]) -> bool:
            stems = below[join(above, name)]
            return 2 * sum(not pictures.isdisjoint([s, *_owners(s)]) for s in stems) > len(stems)

        for other in (other for other in sorted(inside[above]) if not is_masks_name(other)):
            named = is_pictures_folder(other) or _ROLE.search(other)
            paired = belong_to(below[join(above, other)])
            # Two classes may both number their files from 1, so one sign is not enough.
            if named and (paired or _SURE_WORD(name)):
                return True
            if (
                (named or paired)
                and are_plain(join(above, name))
                and not are_plain(join(above, other))
            ):
                return True
        return belong_to(own[above])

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
    """Lists what a file's picture would be called, if it is named as a mask, like 7_lesion_mask."""
    found = _AFTER.fullmatch(stem) or _BEFORE.fullmatch(stem)
    return [found[1], re.sub(r"[ _.-]+[^\W\d_]+$", "", found[1])] if found else []


def _stem(name: str) -> str:
    return basename(name).rpartition(".")[0] or basename(name)
