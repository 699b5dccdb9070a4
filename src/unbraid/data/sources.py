"""From what the user names to a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, suggestion
from unbraid.data import digits, factor_sets
from unbraid.data.arrays import as_samples, read_npz
from unbraid.data.dataset import Dataset
from unbraid.data.folders import read_folder, read_picture
from unbraid.data.listings import read_listing
from unbraid.data.picture_files import SUFFIXES
from unbraid.data.tables import is_table

BUILT_IN: dict[str, tuple[Callable[[], Dataset], str]] = {
    "styled-mnist": (digits.styled_mnist, "60,000 digits, each in one of six styles"),
    "colored-mnist": (digits.colored_mnist, "60,000 digits, each in one of seven colours"),
    "demo-digits": (digits.demo_digits, "5,000 digits in the six styles; no download"),
    "sprites": (factor_sets.drawn_sprites, "the dSprites grid, drawn on demand; no download"),
    "dsprites": (factor_sets.dsprites, "737,280 shapes, 5 factors"),
    "shapes3d": (factor_sets.shapes3d, "480,000 scenes, 6 factors"),
    **{
        f"mpi3d-{variant}": (partial(factor_sets.mpi3d, variant), f"1,036,800 {made}, 7 factors")
        for variant, made in (
            ("toy", "renderings"),
            ("realistic", "renderings"),
            ("real", "photographs"),
        )
    },
}


@dataclass(frozen=True)
class Reading:
    """Which columns of a table mean what, and which classes to leave out."""

    label: str | None = None
    inputs: tuple[str, ...] = ()
    style: str | None = None
    exclude_classes: tuple[str, ...] = ()


def open_data(
    name: str | Path,
    reading: Reading | None = None,
    need_labels: bool = True,
    usual: Mapping[str, str] | None = None,
) -> Dataset:
    """A built-in name, or a path. `./name` is the path where a built-in has the same name."""
    reading = reading or Reading()
    path = Path(name).expanduser()
    built_in = isinstance(name, str) and name in BUILT_IN
    if not built_in and not path.exists():
        hint = suggestion(str(name), BUILT_IN).replace("Choose from", "Give a path, or one of")
        raise UnbraidError(f"There is no file, folder or built-in data set {str(name)!r}. {hint}")
    if not built_in and is_table(path):
        dataset = read_listing(path, reading.label, reading.inputs, reading.style, usual or {})
    elif reading.label or reading.inputs or reading.style:
        raise UnbraidError(
            f"--label, --input and --style name the columns of a table, and {name} is not one. "
            "Leave them out: labels and styles come from its folders, or from the keys `y` and "
            "`style`."
        )
    elif built_in:
        if path.exists():
            log.info(f"Using the built-in {name}. For your own {name}, write ./{name}")
        dataset = BUILT_IN[str(name)][0]()
    else:
        dataset = _read_path(path, need_labels)
    return without_classes(dataset, reading.exclude_classes)


def _read_path(path: Path, need_labels: bool) -> Dataset:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".zip":
        return read_folder(path, need_labels)
    if suffix == ".npz":
        return read_npz(path, need_labels)
    if suffix == ".npy":
        try:
            array = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise UnbraidError(
                f"{path} is damaged or holds pickled objects. Save it again as numbers."
            ) from error
        return Dataset(as_samples(array, path.name), str(path))
    if suffix in (".h5", ".hdf5"):
        return factor_sets.read_grid_file(path, str(path))
    if suffix in SUFFIXES:
        return read_picture(path)
    raise UnbraidError(
        f"Cannot tell what {path} holds from its name. Give a folder or .zip of pictures, one "
        "picture, an .npz or .npy, or a table that lists pictures."
    )


def without_classes(dataset: Dataset, names: Sequence[str]) -> Dataset:
    if not names:
        return dataset
    known = dataset.labels.names if dataset.labels else ()
    for name in names:
        if name not in known:
            hint = suggestion(name, known) if known else "The data has no labels."
            raise UnbraidError(f"There is no class {name!r} to exclude. {hint}")
    assert dataset.labels is not None
    unwanted = np.isin(dataset.labels.numbers, [known.index(name) for name in names])
    if unwanted.all():
        raise UnbraidError("Every class is excluded, so nothing is left. Exclude fewer.")
    log.info(f"Left out {unwanted.sum():,} samples of {some_of(names)}")
    return dataset.without(unwanted)
