"""A data set from a folder or a zip of pictures, whose layout gives labels, styles and split."""

import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.data.dataset import PART_NAMES, Categories, Dataset, Part
from unbraid.data.files import Unreadable
from unbraid.readers.npz import MAX_BYTES
from unbraid.readers.pictures.listings import refuse_volumes
from unbraid.readers.pictures.masks import is_masks_name, is_pictures_folder, masks_among
from unbraid.readers.pictures.picture_files import SUFFIXES, PictureFiles

_UTF8_FLAG = 0x800
_MAX_REGIONS = 8
_CHANNEL = re.compile(r"(?i)(?<=[\d_-])(w|ch)\d+(?=[^/]*$)")
_CLUTTER = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def read_picture(path: Path, need_labels: bool = True) -> Dataset:
    """Reads one file as a data set of one sample."""
    return Dataset(PictureFiles(path.parent, [path.name]), str(path), ids=[path.name])


def read_folder(root: Path, need_labels: bool = True, keep_masks: bool = False) -> Dataset:
    """Reads a folder or a zip. Without `need_labels`, an ambiguous layout gives no labels."""
    by_id = _zip_names(root) if root.is_file() else {name: name for name in _folder_names(root)}
    visible = sorted(name for name in by_id if not any(map(_is_clutter, name.split("/"))))
    is_dicom = PictureFiles(root, []).is_dicom
    ids = [n for n in visible if PurePosixPath(n).suffix.lower() in SUFFIXES or is_dicom(by_id[n])]
    if not ids:
        refuse_volumes([name for name in visible if not name.endswith((".json", ".tsv"))], root)
        held = f", but {some_of(visible, 3)}. If one of those is the data, name it or its folder"
        raise UnbraidError(
            f"There are no pictures in {root}{held * bool(visible)}. Give a folder or zip of "
            "PNG, JPEG, TIFF, DICOM, BMP, GIF or WebP files, a folder for each class."
        )
    if others := sorted(set(visible) - set(ids)):
        log.info(f"Passed over files that are not pictures: {some_of(others, 3)}")
    masks = set() if keep_masks else masks_among(ids, lambda n: _has_few_values(root, by_id[n]))
    if masks:
        warn(
            f"Left out {len(masks):,} file(s) as masks of other pictures: "
            f"{some_of(sorted(masks), 3)}. If they are samples, pass --keep-masks."
        )
        ids = [name for name in ids if name not in masks]
    _warn_of_channels(ids)
    files = PictureFiles(root, [by_id[name] for name in ids])
    telling = telling_folders(ids, masks)
    below_top = (
        set(name.split("/")[1:-1]) - set(path) for name, path in zip(ids, telling, strict=True)
    )
    if passed := set().union(*below_top):
        warn(
            f"The folder {some_of(sorted(passed))} has no other beside it, and is taken for no "
            "class. If it is one, name its level, as in --label folder_2."
        )
    levels, parts = _levels(telling)
    if root.is_file() and len(levels[0]) == 1 and all(folders == levels[0] for folders in levels):
        levels = [[] for _ in ids]  # a flat folder that was zipped whole
    depths = {len(folders): name for folders, name in zip(levels, ids, strict=True)}
    depth = max(depths)
    if len(depths) > 1 or depth > 2:
        if need_labels:
            raise UnbraidError(
                f"The layout of {root} is ambiguous, with files such as "
                f"{some_of(depths.values())}. Put every picture at one depth: <file>, "
                "<class>/<file> or <style>/<class>/<file>. Or name the levels, as in --label "
                "folder_1 with --subject folder_2."
            )
        return Dataset(files, str(root), ids)
    labels = Categories.of(folders[-1] for folders in levels) if depth else None
    styles = Categories.of(folders[0] for folders in levels) if depth == 2 else None
    layout = "<split>/" * (parts is not None) + "".join(("<style>/", "<class>/")[2 - depth :])
    columns = {"classes": labels, "styles": styles}
    found = [f"; {title} {some_of(column.names, 8)}" for title, column in columns.items() if column]
    # Unless its labels are needed, flags or a run may give the levels other roles.
    taken = f" as {layout}<file>{''.join(found)}" if need_labels else ""
    log.info(f"Read {len(ids):,} pictures{taken}")
    return Dataset(files, str(root), ids, labels, styles, parts=parts)


def _levels(folders: list[list[str]]) -> tuple[list[list[str]], np.ndarray | None]:
    """Takes off the folders that wrap everything, then the level that names the split."""
    while all(len(path) > 1 for path in folders) and len({path[0] for path in folders}) == 1:
        folders = [path[1:] for path in folders]
    for level in range(min(map(len, folders))):
        names = {path[level].lower() for path in folders}
        # Below the top they may be classes, unless one trains and another does not.
        trains = {PART_NAMES.get(name) == Part.TRAIN for name in names}
        if names <= PART_NAMES.keys() and (len(trains) > 1 or not level):
            parts = np.array([PART_NAMES[path[level].lower()] for path in folders])
            return [path[:level] + path[level + 1 :] for path in folders], parts
    return folders, None


def telling_folders(names: Sequence[str], masks: Collection[str] = ()) -> list[list[str]]:
    """Lists each file's folders, but for one like `images` with nothing beside it but masks."""
    paths, inside = [name.split("/")[:-1] for name in names], defaultdict(set)
    for path in set(map(tuple, paths)):
        for level, folder in enumerate(path):
            inside[path[:level]].add(folder)
    lone = {above: min(folders) for above, folders in inside.items() if len(folders) == 1}
    # One that has company elsewhere is a class, and "raw" may be one unless every file lies in it.
    classes = {folder for above in inside.keys() - lone.keys() for folder in inside[above]}
    common = set.intersection(*(set(path[1:]) for path in paths))
    idle = {
        above
        for above, name in lone.items()
        if is_pictures_folder(name) and name not in classes
        if name in common or name.lower() in ("image", "images", "img", "imgs")
    }
    for mask in (name.split("/")[:-1] for name in masks):
        above = (tuple(mask[:n]) for n, folder in enumerate(mask) if is_masks_name(folder))
        idle.update(folder for folder in above if folder in lone)
    return [[f for n, f in enumerate(path) if tuple(path[:n]) not in idle] for path in paths]


def _has_few_values(root: Path, name: str) -> bool:
    """Tells whether a picture has as few values as a mask, which only numbers its regions."""
    files = PictureFiles(root, [name])
    with suppress(Unreadable):
        return len(np.unique(files.decode(0, *files.survey[:3], "first"))) <= _MAX_REGIONS
    return False


def _warn_of_channels(names: Sequence[str]) -> None:
    """Warns of a file for each channel, which microscopes name A01_w1, A01_w2 and so on."""
    marked = [found for name in names if (found := _CHANNEL.search(name))]
    sets = {found.string[: found.start()] for found in marked}
    if len(marked) == len(names) >= 2 * len(sets):
        warn(
            f"Files such as {some_of(names[:2])} look like the channels of one picture, but each "
            "is a sample. To keep them together, merge them into one TIFF."
        )


def _is_clutter(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name in _CLUTTER


def _folder_names(root: Path) -> list[str]:
    def refuse(error: OSError) -> None:
        raise UnbraidError(
            f"Cannot list {error.filename}: {error.strerror}. Check its permissions."
        )

    names: list[str] = []
    for folder, subfolders, files in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        above = {parent.resolve() for parent in (here, *here.parents)}  # links may lead in a circle
        wanted = (name for name in subfolders if not _is_clutter(name))
        subfolders[:] = [name for name in wanted if (here / name).resolve() not in above]
        prefix = "".join(f"{part}/" for part in here.relative_to(root).parts)
        names += [prefix + name for name in files]
    return names


def _zip_names(path: Path) -> dict[str, str]:
    """Maps each file's path to its name as the archive knows it."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except (OSError, zipfile.BadZipFile) as error:
        raise UnbraidError(
            f"Cannot read {path} as a zip. If it is cut short or is a saved web page, fetch it "
            "again."
        ) from error
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise UnbraidError(
            f"{path} would inflate past the limit of {MAX_BYTES // 2**30} GiB. Unpack it yourself "
            "and give the folder."
        )
    if any(member.flag_bits & 1 for member in members):
        raise UnbraidError(f"{path} needs a password. Unpack it yourself and give the folder.")
    return {_unzipped_name(member): member.filename for member in members}


def _unzipped_name(member: zipfile.ZipInfo) -> str:
    name = member.filename.replace("\\", "/")
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so
            return name.encode("cp437").decode("utf-8")
    return name
