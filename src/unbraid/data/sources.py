"""From what the user names to a data set."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, suggestion
from unbraid.data import digits, factor_sets, medmnist
from unbraid.data.arrays import as_samples, read_npz
from unbraid.data.celeba import celeba
from unbraid.data.dataset import Dataset
from unbraid.data.folders import read_folder, read_picture
from unbraid.data.picture_files import SUFFIXES
from unbraid.data.reading import Reading
from unbraid.data.reviews import amazon_reviews
from unbraid.data.table_sources import Expected, table_datasets
from unbraid.data.tables import SUFFIXES as TABLE_SUFFIXES
from unbraid.data.tables import is_table, suffix_of

BUILT_IN: dict[str, tuple[Callable[[], Dataset], str]] = {
    "styled-mnist": (digits.styled_mnist, "60,000 digits, each in one of six styles"),
    "colored-mnist": (digits.colored_mnist, "60,000 digits, each in one of seven colours"),
    "demo-digits": (digits.demo_digits, "5,000 digits in the six styles; no download"),
    "fashion-mnist": (digits.fashion_mnist, "70,000 pieces of clothing, 10 classes"),
    "celeba": (celeba, "faces: gender by smiling, with hair colour as style; fetch it yourself"),
    "amazon-reviews": (amazon_reviews, "50,000 reviews: the rating, with the category as style"),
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
    **{
        name: (partial(medmnist.medmnist, name), f"MedMNIST: {shows}")
        for name, (shows, _) in medmnist.SETS.items()
    },
}


def names_data(text: str) -> bool:
    """Whether this is no sentence. A misspelt file name must not pass for one."""
    like_a_table = " " not in text and suffix_of(Path(text)) in TABLE_SUFFIXES
    return text in BUILT_IN or os.path.isfile(text) or like_a_table


def open_data(
    name: str | Path,
    reading: Reading | None = None,
    need_labels: bool = True,
    expected: Expected | None = None,
) -> Dataset:
    """A built-in name, or a path. `./name` is the path where a built-in has the same name."""
    return next(data_blocks(name, reading, need_labels, expected, whole=True))


def data_blocks(
    name: str | Path,
    reading: Reading | None = None,
    need_labels: bool = False,
    expected: Expected | None = None,
    whole: bool = False,
) -> Iterator[Dataset]:
    """A table a block at a time, so that its length does not matter. Other data comes whole."""
    reading = reading or Reading()
    path = Path(os.path.expanduser(name))
    built_in = isinstance(name, str) and name in BUILT_IN
    if not built_in and not os.path.exists(path):
        hint = suggestion(str(name), BUILT_IN).replace("Choose from", "Give a path, or one of")
        raise UnbraidError(f"There is no file, folder or built-in data set {str(name)!r}. {hint}")
    datasets: Iterable[Dataset]
    if built_in or not is_table(path):
        reading.refuse_file_options(name)
    if not built_in and is_table(path):
        datasets = table_datasets(path, reading, expected, whole)
    elif reading.label or reading.inputs or reading.style:
        raise UnbraidError(
            f"--label, --input and --style name the columns of a table, and {name} is not one. "
            "Leave them out: labels and styles come from its folders, or from the keys `y` and "
            "`style`."
        )
    elif built_in:
        if path.exists():
            log.info(f"Using the built-in {name}. For your own {name}, write ./{name}")
        datasets = [BUILT_IN[str(name)][0]()]
    else:
        datasets = [_read_path(path, need_labels)]
    for dataset in datasets:
        yield without_classes(dataset, reading.exclude_classes)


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
        "picture, an .npz or .npy, or a table as CSV, TSV, JSON Lines, Parquet or .xlsx."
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
