"""The columns of data that is no table: factors, arrays, folder levels and DICOM fields."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import dropwhile, zip_longest
from pathlib import Path

import numpy as np

from unbraid.core.errors import UnbraidError, log, suggestion
from unbraid.data.cells import Cells
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.table import InputSpec, Table
from unbraid.readers.columns.roles import (
    find_roles,
    named_in,
    remembered_by,
    single_names,
    told,
    with_roles,
)
from unbraid.readers.columns.spellings import as_meant
from unbraid.readers.columns.subjects import warn_of_subjects
from unbraid.readers.decimal_marks import NumberReader
from unbraid.readers.frames import cells_of
from unbraid.readers.npz import Npz
from unbraid.readers.pictures import dicom
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.readers.read_options import ReadOptions

_SEARCHED_FILES = 500


def with_own_columns(dataset: Dataset, options: ReadOptions, expected: InputSpec | None) -> Dataset:
    """Applies --label, --site and their like, and the columns that the run remembers."""
    if options.inputs or options.ignore or options.sample_sheet or options.samples_in:
        raise UnbraidError(
            "--input, --ignore, --sample-sheet and --samples-in are for the columns of a table, "
            f"and {dataset.source} is not one. Leave them out."
        )
    if _is_npz(dataset) or options.merge_spellings:
        dataset = _as_meant(dataset, options, expected)
    if options.split == "none":
        dataset = replace(dataset, parts=None)
    # The caller applies these, which need no columns.
    if options.sites in (("style",), ("folder",)):
        options = replace(options, sites=())
    if options.target == "y":
        options = replace(options, target=None)
    asked, remembered = named_in(options), remembered_by(expected)
    remembered += single_names([expected.columns.get("subject")] if expected else [])
    if asked and dataset.pairs:
        raise UnbraidError("Ready-made pairs take no label, site or subject. Leave those out.")
    if (asked or remembered) and (columns := _columns(dataset, asked, remembered)):
        table = Table(columns, NumberReader())
        roles = find_roles(table, options, expected)
        if options.subject and _plain(level := roles["subject"]).startswith("folder "):
            # New pictures may lie otherwise, so the level of subjects loses a remembered role.
            given = {"style": options.style or options.sites, "label": options.label}
            roles = {r: name for r, name in roles.items() if name != level or given.get(r, True)}
        dataset = _without_renamed_levels(dataset, table)
        if options.sequence:
            table = Table(columns | _paths_to(dataset, roles["sequence"]), NumberReader())
        order = _by_name(dataset.ids) if options.sequence and dataset.ids else None
        dataset = with_roles(dataset, table, roles, options, expected, order)
        if asked:
            log.info(f"Took {told(dataset.columns, options)}")
    return dataset if expected or "subject" in dataset.columns else with_dicom_leak(dataset)


def dicom_columns(files: PictureFiles, asked: list[str], remembered: list[str]) -> dict[str, Cells]:
    """Reads header fields as columns, named as asked. A remembered name may be no field."""
    keywords = {name: dicom.keyword_of(name) for name in asked}
    for name in remembered:
        with suppress(UnbraidError):
            keywords[name] = dicom.keyword_of(name)
    found = files.fields(list(keywords.values())) if keywords else {}
    for name in asked:
        if not any(found[keywords[name]]):
            raise UnbraidError(f"No file has the DICOM field {name!r} filled in. Name another.")
    return {name: found[keyword] for name, keyword in keywords.items() if any(found[keyword])}


def _dicom_files(dataset: Dataset) -> PictureFiles | None:
    files = dataset.samples
    return files if isinstance(files, PictureFiles) and files.has_dicom else None


def _columns(dataset: Dataset, asked: list[str], remembered: list[str]) -> dict[str, Cells]:
    offered = _offered(dataset)
    by_plain = {_plain(name): read for name, read in offered.items()}
    # These two are read without being named, and a run's may have been a table's.
    remembered = [name for name in remembered if _plain(name) not in ("y", "style")]
    columns = {
        n: cells_of(by_plain[_plain(n)]()) for n in (*asked, *remembered) if _plain(n) in by_plain
    }
    asked, remembered = ([n for n in names if n not in columns] for names in (asked, remembered))
    if files := _dicom_files(dataset):
        return columns | dicom_columns(files, asked, remembered)
    for name in asked:
        hint = suggestion(name, offered) if offered else "List the samples in a table with it."
        raise UnbraidError(
            f"{dataset.source} is no table, and has no factor, array or DICOM field {name!r}. "
            f"{hint} The sites of <style>/<class>/ folders are --site style, and of <site>/ "
            "folders --site folder."
        )
    return columns


def _without_renamed_levels(dataset: Dataset, table: Table) -> Dataset:
    """Takes from a folder level the role that its depth gave it, if the user gives it one."""
    levels = [table.words(name) for name in table.columns if _plain(name).startswith("folder ")]
    labels, styles = (
        None if column and column.spelled().tolist() in levels else column
        for column in (dataset.labels, dataset.styles)
    )
    return replace(dataset, labels=labels, styles=styles)


def _paths_to(dataset: Dataset, level: str) -> dict[str, Cells]:
    """Names a level's folders by their paths, since each patient's may have a "visit 1"."""
    levels = {_plain(name): read for name, read in _offered(dataset).items()}
    if not (found := re.fullmatch(r"folder (\d+)", _plain(level))) or found[0] not in levels:
        return {}
    above = (levels[f"folder {n + 1}"]() for n in range(int(found[1])))
    return {level: ["/".join(path) if path[-1] else "" for path in zip(*above, strict=True)]}


def _by_name(names: Sequence[str]) -> np.ndarray:
    """Orders files as people number them, with 2 before 10."""
    return np.argsort([re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in names])


def _plain(name: str) -> str:
    return name.casefold().replace("_", " ")


def _offered(dataset: Dataset) -> dict[str, Callable[[], np.ndarray]]:
    """Gives a function that reads each column, by the column's name."""
    offered: dict[str, Callable[[], np.ndarray]] = {}
    if _is_npz(dataset):
        archive = Npz(Path(dataset.source))
        keys = (key for key in archive.keys if archive.shape(key) == (len(dataset),))
        offered |= {key: partial(archive.__getitem__, key) for key in keys if key != "x"}
    if isinstance(dataset.samples, PictureFiles):
        levels: Iterator[tuple[str, ...]] = zip_longest(
            *(name.split("/")[:-1] for name in dataset.ids or ()), fillvalue=""
        )
        if dataset.source.lower().endswith(".zip"):  # it may hold the folder that was zipped
            levels = dropwhile(lambda level: len(set(level)) == 1, levels)
        offered |= {f"folder_{n}": partial(np.array, level) for n, level in enumerate(levels, 1)}
    if factors := dataset.factors:
        offered |= {
            n: values.copy for n, values in zip(factors.names, factors.values.T, strict=True)
        }
    known = {"y": dataset.labels, "style": dataset.styles}
    return offered | {name: column.spelled for name, column in known.items() if column}


def _is_npz(dataset: Dataset) -> bool:
    return dataset.source.lower().endswith(".npz") and os.path.isfile(dataset.source)


def _as_meant(dataset: Dataset, options: ReadOptions, expected: InputSpec | None) -> Dataset:
    def meant(column: Categories | None, where: str) -> Categories | None:
        if column is None or column.value_type != "text":
            return column
        return Categories.of(as_meant(column.spelled().tolist(), where, options, expected))

    labels = dataset.labels if options.label else meant(dataset.labels, "the labels")
    styles = meant(dataset.styles, "the styles")
    return replace(dataset, labels=labels, styles=styles)


def with_dicom_leak(dataset: Dataset) -> Dataset:
    """Warns, in counts only, if DICOM files share patients, whose slices are much alike."""
    if not (dataset.labels and (files := _dicom_files(dataset))):
        return dataset
    first = PictureFiles(files.root, files.names[:_SEARCHED_FILES])
    table = Table(first.fields(["PatientID"]), NumberReader())
    return replace(dataset, leak=warn_of_subjects(table, dataset.labels[np.arange(len(first))], ()))
