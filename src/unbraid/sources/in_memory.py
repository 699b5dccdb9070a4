"""A data set from what a Python program passes."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from PIL import Image

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.core.grouping import numbered
from unbraid.data.cells import Cells
from unbraid.data.clips import with_sequences
from unbraid.data.dataset import Categories, Dataset, Pairs
from unbraid.data.files import Held
from unbraid.data.records import Records
from unbraid.data.table import InputSpec
from unbraid.data.texts import Texts
from unbraid.readers import arrays
from unbraid.readers.columns.contents import contents
from unbraid.readers.columns.covariates import covariates_from
from unbraid.readers.columns.subjects import warn_of_subjects
from unbraid.readers.frames import cells_of, of_array, of_columns, of_frame, warn_of_order
from unbraid.readers.h5ad import OBS_NAMES, anndata_table
from unbraid.readers.loaders import LABEL_KEYS, has_items, items_of
from unbraid.readers.pictures.everyday import as_arrays
from unbraid.readers.pictures.listings import lists_pictures
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import is_table
from unbraid.sources.data_file import DataFile
from unbraid.sources.opening import is_literal, noting_warnings, open_data


@noting_warnings
def dataset_from(
    x: Any,
    y: Any = None,
    styles: Any = None,
    factors: Any = None,
    pairs: Any = None,
    need_labels: bool = True,
    expected: InputSpec | None = None,
    subjects: Any = None,
    sites: Any = None,
    covariates: Any = None,
    sequences: Any = None,
) -> Dataset:
    """Makes a data set of an array, a table, texts, pictures, a torch Dataset, a path or a name."""
    if sites is not None and styles is not None:
        raise UnbraidError("sites= is groups= that training may see. Pass only one of them.")
    if hasattr(x, "obs"):  # as in scanpy, a name stands for a column of obs
        roles = y, styles, sites, subjects, sequences
        y, styles, sites, subjects, sequences = (_named(x.obs, "obs", given) for given in roles)
    elif has_items(x):
        items = items_of(x)
        usual = items.columns.keys() - set(expected.features if expected else ())
        y = next(filter(usual.__contains__, LABEL_KEYS), None) if y is None else y
        styles = "style" if styles is None and sites is None and "style" in usual else styles
        roles = y, styles, sites, subjects, sequences
        y, styles, sites, subjects, sequences = (_named(items.columns, "X", v) for v in roles)
        taken = {given for given in roles if isinstance(given, str)}
        others = {name: cells for name, cells in items.columns.items() if name not in taken}
        x = items.samples or of_columns({name: _cells(cells) for name, cells in others.items()})
    of_rows = {"subjects": subjects, "covariates": covariates, "sequences": sequences}
    warn_of_order(x, y=y, groups=styles, sites=sites, **of_rows)
    x = [x] if isinstance(x, str) and is_literal(x, expected) else x
    if isinstance(x, str | os.PathLike | DataFile):
        dataset = _of_file(x if isinstance(x, DataFile) else DataFile(x), y, need_labels, expected)
    else:
        dataset = _of_samples(x, expected)
    for name, columns in (("groups", styles), ("sites", sites)):
        if columns is not None:
            styles = as_one_column(columns, len(dataset))
            arrays.as_categories(styles, name, len(dataset))  # so that a mistake has that name
    known = arrays.described(dataset.samples, y=y, style=styles, factors=factors, subjects=subjects)
    given: Any = {key: getattr(known, key) for key in ("labels", "styles", "factors", "subjects")}
    dataset = replace(dataset, **{key: column for key, column in given.items() if column})
    dataset = replace(dataset, has_sites=dataset.has_sites if styles is None else sites is not None)
    if covariates is not None:
        dataset = replace(dataset, covariates=covariates_from(covariates, len(dataset)))
    clips = (
        None if sequences is None else arrays.as_categories(sequences, "sequences", len(dataset))
    )
    if clips:
        labels = dataset.labels if y is None else None
        if (
            labels
            and len(labels.names)
            == len(clips.names)
            == 1 + numbered(labels.numbers, clips.numbers).max()
        ):
            dataset = replace(dataset, labels=None)  # the folders are clips, and no classes
        dataset = with_sequences(dataset, clips)
    dataset = dataset if expected else _without_answers(dataset, clips)
    if known.labels and isinstance(dataset.samples, Records) and not (expected or known.subjects):
        table = dataset.samples.table
        features = () if dataset.samples.chosen else table.columns.keys() - table.annotations
        dataset = replace(dataset, leak=warn_of_subjects(table, known.labels, (), features))
    return dataset if pairs is None else _with_pairs(dataset, pairs)


def _named(columns: Any, called: str, given: Any) -> Any:
    if isinstance(given, str) and given not in columns:
        hint = suggestion(given, map(str, columns))
        raise UnbraidError(f"{called} has no column {given!r}. {hint}")
    return columns[given] if isinstance(given, str) else given


def _cells(column: Any) -> Cells:
    is_text = isinstance(column, list) and isinstance(column[0], str)
    return [cell or "" for cell in column] if is_text else cells_of(np.asarray(column))


def _of_file(file: DataFile, y: Any, need_labels: bool, expected: InputSpec | None) -> Dataset:
    name, options = file.path if isinstance(file.path, str) else Path(file.path), file.options
    if y is not None and is_table(Path(name)) and not options.sample_sheet:  # y is one for each row
        options = replace(options, samples_in=options.samples_in or "rows")
    return open_data(name, options, need_labels and y is None, expected)


def as_one_column(sites: Any, count: int) -> Any:
    """Names each combination of (N, S) columns of sites, or gives one name to every row."""
    if isinstance(sites, str):
        return [sites] * count
    several = np.ndim(sites) == 2
    return Categories.combined([*np.asarray(sites, object).T]) if several else sites


def _of_samples(x: Any, expected: InputSpec | None) -> Dataset:
    if isinstance(x, Records):
        return _of_records(x, expected)
    if hasattr(type(x), "content"):  # the container of some other kind of data
        return Dataset(x)
    if scipy.sparse.issparse(x):
        raise UnbraidError("Sparse input is not supported. Pass X.toarray(), or an AnnData.")
    if hasattr(x, "obs") and hasattr(x, "var_names"):
        table = anndata_table(x, ReadOptions(), expected)
        genes = {
            name: cells for name, cells in table.columns.items() if name not in table.annotations
        }
        records = Records(replace(table, columns=genes), chosen=True)
        layer = {"layer": table.layer} if table.layer else {}
        return Dataset(records, "AnnData", table.words(OBS_NAMES), columns=layer)
    if hasattr(x, "columns"):
        return _of_records(of_frame(x), expected)
    listed = list(x) if isinstance(x, list | tuple) or len(getattr(x, "shape", ())) == 1 else []
    if any(isinstance(item, str | os.PathLike) for item in listed):
        return _of_strings(listed, expected)
    if listed and isinstance(listed[0], Image.Image):
        x = as_arrays(listed)
    array = arrays.rectangular(x, "X")
    if array.ndim == 2 and array.size and array.dtype.kind in "OU":
        return _of_records(of_array(array), expected)
    return Dataset(arrays.as_samples(array, "X"))


def _of_records(records: Records, expected: InputSpec | None) -> Dataset:
    """Makes a data set of records. A column of texts or paths is found as it is in a file."""
    table = records.table
    if not table.columns or not len(table):
        raise UnbraidError("X has no rows or no columns. Give at least one of each.")
    holds, columns = contents(table, list(table.columns), False, expected)
    if holds == "features":
        return Dataset(records, "a table")
    if len(columns) != 1:
        raise UnbraidError(f"Cannot tell which column of X holds the {holds}. Pass that one alone.")
    log.info(f"Reading the {holds} in the column {columns[0]!r}")
    dataset = _of_strings(table.words(columns[0]), InputSpec(holds))
    return replace(dataset, columns={"input": columns[0]})


def _without_answers(dataset: Dataset, sequences: Categories | None) -> Dataset:
    """Drops any column that repeats the labels, styles, subjects or sequences.

    A covariate is no feature either.
    """
    if not isinstance(records := dataset.samples, Records):
        return dataset
    table, columns = records.table, (dataset.labels, dataset.styles, dataset.subjects, sequences)
    known = [column.spelled() for column in columns if column]
    answers = [
        name
        for name in table.columns
        if name not in records.sparse
        for values in known
        if records.words(name, np.arange(min(20, len(table)))) == values[:20].tolist()
        and table.words(name) == values.tolist()
    ]
    unwanted = {*answers, *dataset.covariates}
    kept = {name: cells for name, cells in table.columns.items() if name not in unwanted}
    if len(kept) in (0, len(table.columns)):
        return dataset
    if answers:
        warn(
            f"The column {some_of(dict.fromkeys(answers))} repeats y, the sites, the subjects or "
            "the sequences, so it is no feature."
        )
    return replace(dataset, samples=replace(records, table=replace(table, columns=kept)))


def _of_strings(items: list[Any], expected: InputSpec | None) -> Dataset:
    names = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
    if expected.holds == "text" if expected else not _are_paths(items):
        return Dataset(Texts.of(names), "texts")
    names = [name if isinstance(name, Held) else str(name) for name in names]
    return Dataset(PictureFiles(Path(), names), "the listed files", names)


def _are_paths(items: list[Any]) -> bool:
    first = [str(item) for item in items[:99]]
    return isinstance(items[0], os.PathLike) or lists_pictures(first) or os.path.isfile(first[0])


def _with_pairs(dataset: Dataset, pairs: Any) -> Dataset:
    if dataset.pairs and dataset.pairs.from_sequences:
        raise UnbraidError("The data has both pairs and sequences. Give only one of them.")
    partners, changes = pairs if isinstance(pairs, tuple) and len(pairs) == 2 else (pairs, None)
    rows = arrays.rectangular(partners, "pairs")
    if rows.ndim == 2 and rows.shape[1] == 2 and rows.dtype.kind in "iu":
        if not rows.size or rows.min() < 0 or rows.max() >= len(dataset):
            raise UnbraidError(f"pairs must hold row numbers from 0 to {len(dataset) - 1}.")
        return replace(dataset, pairs=Pairs(rows, arrays.as_changes(changes, len(rows))))
    bare = not (dataset.labels or dataset.styles or dataset.factors or dataset.subjects)
    if not (bare and isinstance(dataset.samples, np.ndarray)):
        raise UnbraidError(
            "Partners given as samples go with a bare array X. Otherwise put every sample in X and "
            "give pairs as (P, 2) row numbers."
        )
    return arrays.paired(dataset.samples, partners, changes)
