"""From what the user names to a data set."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import ParamSpec

import numpy as np

from unbraid.core.errors import UnbraidError, log, recording, some_of, suggestion
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.table import InputSpec
from unbraid.data.targets import as_numbers, with_targets
from unbraid.datasets.factor_sets import read_official
from unbraid.datasets.registry import BUILT_IN
from unbraid.readers.columns.own_columns import with_own_columns
from unbraid.readers.pictures.folders import telling_folders
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.registry import read_path
from unbraid.readers.table_sources import table_datasets
from unbraid.readers.tables import SUFFIXES as TABLE_SUFFIXES
from unbraid.readers.tables import is_table, suffix_of

_P = ParamSpec("_P")


def is_literal(text: str, expected: InputSpec | None) -> bool:
    """Tells whether the text is itself a sample. A misspelt file name must not pass for one."""
    like_a_table = " " not in text and suffix_of(Path(text)) in TABLE_SUFFIXES
    names_data = text in BUILT_IN or os.path.isfile(text) or like_a_table
    return expected is not None and expected.holds == "text" and not names_data


def noting_warnings(read: Callable[_P, Dataset]) -> Callable[_P, Dataset]:
    """Makes a reader's data set keep the warnings that reading it gave."""

    @wraps(read)
    def noted(*arguments: _P.args, **named: _P.kwargs) -> Dataset:
        with recording() as warnings:
            return read(*arguments, **named).warned(warnings)

    return noted


@noting_warnings
def open_data(
    name: str | Path,
    options: ReadOptions | None = None,
    need_labels: bool = True,
    expected: InputSpec | None = None,
) -> Dataset:
    """Opens a built-in name or a path. `./name` is the path where a built-in has that name."""
    return next(data_blocks(name, options, need_labels, expected, whole=True))


def data_blocks(
    name: str | Path,
    options: ReadOptions | None = None,
    need_labels: bool = False,
    expected: InputSpec | None = None,
    whole: bool = False,
) -> Iterator[Dataset]:
    """Yields a table a block at a time, so its length does not matter, and other data whole."""
    options = options or ReadOptions()
    path = Path(os.path.expanduser(name))
    built_in = isinstance(name, str) and name in BUILT_IN
    if not built_in and not os.path.exists(path):
        hint = suggestion(str(name), BUILT_IN).replace("Choose from", "Give a path, or one of")
        raise UnbraidError(f"There is no file, folder or built-in data set {str(name)!r}. {hint}")
    datasets: Iterable[Dataset]
    if built_in or not is_table(path):
        options.refuse_file_options(name)
        if set(options.missing_codes) - {"none"}:
            raise UnbraidError(
                f"--missing-code is for tables. In {name}, write those values as NaN."
            )
    if not built_in and is_table(path):
        datasets = table_datasets(path, options, expected, whole)
    elif built_in:
        if path.exists():
            log.info(f"Using the built-in {name}. For your own {name}, write ./{name}")
        datasets = [with_own_columns(BUILT_IN[str(name)][0](), options, expected)]
    else:
        # A field or a factor that is to be the label makes the layout's own needless.
        need_labels &= not options.label and options.target in (None, "y")
        need_labels &= not (expected and expected.columns.get("label", "").startswith("folder_"))
        dataset = read_official(path) or read_path(path, need_labels, options.keep_masks)
        datasets = [with_own_columns(dataset, options, expected)]
    for dataset in datasets:
        if expected and options.sites and not dataset.has_sites:
            dataset = with_folder_sites(dataset, ())
        if options.sites and not dataset.has_sites:
            dataset = _with_own_sites(dataset, options.sites)
        if options.target and dataset.targets is None:
            if options.target != "y" or dataset.labels is None:
                raise UnbraidError(
                    f"{name} is no table, so its target is its `y` array, or the names of its "
                    "folders. Give it those, and write --target y."
                )
            dataset = with_targets(dataset, as_numbers(dataset.labels, "y"))
        dataset = replace(dataset, missing_codes=dataset.missing_codes or options.missing_codes)
        yield without_classes(dataset, options.exclude_classes)


def with_folder_sites(dataset: Dataset, classes: Sequence[str]) -> Dataset:
    """Takes the top folders for sites, unless they name these classes or the parts of a split.

    The reader cannot: it sees <class>/<file> in <site>/<file>, and passes over a single site.
    """
    if dataset.styles or dataset.columns or dataset.parts is not None or not dataset.ids:
        return dataset
    folders = telling_folders(dataset.ids)
    if not all(folders) or not os.path.isdir(dataset.source):
        return dataset
    sites = Categories.of(path[0] for path in folders)
    if set(sites.names) & set(classes):
        return dataset
    return replace(dataset, styles=sites, labels=dataset.labels if len(folders[0]) > 1 else None)


def _with_own_sites(dataset: Dataset, asked: Sequence[str]) -> Dataset:
    """Finds the sites of data that has no columns."""
    if asked == ("folder",) and dataset.styles is None:
        dataset = with_folder_sites(dataset, ())
    if asked not in (("style",), ("folder",)) or dataset.styles is None:
        raise UnbraidError(
            f"{dataset.source} is no table, so its sites are its <style>/<class>/ folders or its "
            "`style` array. Give it those, and write --site style. For <site>/<file> folders "
            "without classes, write --site folder."
        )
    return replace(dataset, has_sites=True)


def without_classes(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Applies --exclude-class."""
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
