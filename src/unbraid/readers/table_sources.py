"""A data set from a table, which holds paths of pictures, texts, or features."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of
from unbraid.data.dataset import Dataset, Pairs
from unbraid.data.records import Records
from unbraid.data.table import Holds, InputSpec, Table, matching
from unbraid.data.texts import Texts
from unbraid.readers.arrays import as_changes
from unbraid.readers.columns.contents import TEXT_NAMES, are_partners, contents
from unbraid.readers.columns.own_columns import dicom_columns, with_dicom_leak
from unbraid.readers.columns.roles import (
    find_roles,
    named_in,
    remembered_by,
    single_names,
    told,
    with_roles,
)
from unbraid.readers.columns.spellings import without_codes
from unbraid.readers.columns.subjects import warn_of_subjects
from unbraid.readers.layout.headers import without_ends
from unbraid.readers.matrices import sample_blocks
from unbraid.readers.pictures import listings
from unbraid.readers.pictures.dicom import NoSuchField
from unbraid.readers.read_options import JOINED, ReadOptions
from unbraid.readers.tables import suffix_of
from unbraid.readers.text_files import lines_of


def table_datasets(
    path: Path, options: ReadOptions, expected: InputSpec | None, whole: bool
) -> Iterator[Dataset]:
    """Yields one data set, or one for each block. The first block settles what the columns are."""
    if expected and expected.holds == "text" and _is_bare_text(path, options, expected):
        yield from _lines(path, options, whole)
        return
    names = [*TEXT_NAMES, *options.inputs, *(expected.columns.values() if expected else ())]
    labelled = None
    for table in sample_blocks(path, whole, names, options, expected):
        holds, dataset = _dataset(table, path, options, expected)
        labelled = bool(dataset.labels) if labelled is None else labelled
        if dataset.pairs and not whole:  # partners are numbered after all the first members
            yield from table_datasets(path, options, expected, whole=True)
            return
        yield dataset if labelled else replace(dataset, labels=None)
        expected = replace(expected or InputSpec(holds), columns=dataset.columns)


def _is_bare_text(path: Path, options: ReadOptions, expected: InputSpec) -> bool:
    """Tells whether this is a .txt without a header, which holds one text a line."""
    if suffix_of(path) != ".txt" or options.inputs or options.sep:
        return False
    cells = re.split("[,;|\t]", next(_text_lines(path, options), "").strip().casefold())
    names = [*TEXT_NAMES, *expected.columns.get("input", "text").split(JOINED)]
    return not {name.casefold() for name in names} & set(cells)


def _text_lines(path: Path, options: ReadOptions) -> Iterator[str]:
    return without_ends(lines_of(path, encoding=options.encoding), options, str.strip)


def _lines(path: Path, options: ReadOptions, whole: bool) -> Iterator[Dataset]:
    lines, start = _text_lines(path, options), 0
    while block := list(islice(lines, None if whole else 10_000)):
        yield Dataset(Texts.of(block), str(path), first_id=start)
        start += len(block)
    if not start:
        raise UnbraidError(f"{path} is empty. Give one text a line.")


def _dataset(
    table: Table, path: Path, options: ReadOptions, expected: InputSpec | None
) -> tuple[Holds, Dataset]:
    table = _with_dicom_fields(table, path, options, expected)
    roles = find_roles(table, options, expected)
    inputs, roles = _inputs(table, roles, options)
    taken = {*single_names(roles.values()), *roles.values()}
    trained = set(expected.features) if expected else set()
    apart = (taken | table.ignored | table.annotations) - trained
    offered = inputs or [name for name in table.columns if name not in apart]
    holds, columns = contents(table, offered, bool(inputs), expected, path.parent)
    if not columns:
        among = some_of(table.columns, 8)
        raise UnbraidError(f"{path} has no column of {holds} among {among}. Name it with --input.")
    codes = (*(expected.missing_codes if expected else ()), *options.missing_codes)
    numeric = single_names([roles.get("target"), roles.get("covariates"), roles.get("order")])
    table = without_codes(table, numeric + columns * (holds == "features"), codes)
    dataset = _samples(table, path, holds, columns, bool(inputs))
    dataset = replace(dataset, source=str(path), missing_codes=codes)
    dataset = replace(dataset, first_id=table.start, unused=_unused(table, {*taken, *columns}))
    if dataset.pairs:
        if named_in(replace(options, split=None)):
            raise UnbraidError(
                "A table of pairs takes no label, site or subject. Name one column with --input. "
                "If the two are channels, merge each row's files into one TIFF."
            )
        log.info(f"Read {len(table):,} pairs from the columns {some_of(columns)}")
        dataset = replace(dataset, pairs=Pairs(dataset.pairs.rows, _changes(table)))
        split = {role: name for role, name in roles.items() if role == "split"}
        return holds, with_roles(dataset, table, split, options, expected)
    if holds != "features":
        roles = {"input": JOINED.join(columns)} | roles
    if not table.start and not (expected and holds == "features"):
        supervised = expected or {"label", "target"} & roles.keys()
        hint = "" if supervised else ". It has no label; --label or --target names one"
        known = f", with {told(roles, options)}" if roles else ""
        log.info(f"Read {len(table):,} rows of {holds.replace('paths', 'pictures')}{known}{hint}")
    dataset = with_roles(dataset, table, roles, options, expected)
    if dataset.labels and not ("subject" in roles or expected):
        known_columns = taken - {roles.get("id")} | set(columns * (holds != "features"))
        leak = warn_of_subjects(
            table, dataset.labels, known_columns, () if inputs else set(columns)
        )
        dataset = replace(dataset, leak=leak)
        dataset = dataset if dataset.leak else with_dicom_leak(dataset)
    return holds, dataset


def _with_dicom_fields(
    table: Table, path: Path, options: ReadOptions, expected: InputSpec | None
) -> Table:
    """Adds the columns that a table of DICOM files lacks, if they are fields of their headers."""
    names = named_in(options), remembered_by(expected)
    asked, remembered = ([name for name in some if not table.find(name)] for some in names)
    if table.is_matrix or not (asked or (remembered and expected and expected.holds == "paths")):
        return table
    for column in listings.path_columns(table, path.parent, table.described)[:1]:
        if (files := listings.files_in(table, path.parent, column)).has_dicom:
            with suppress(NoSuchField):  # then it is a misspelt column, and is named as one
                fields = dicom_columns(files, asked, remembered)
                return replace(table, columns={**table.columns, **fields})
    return table


def _inputs(
    table: Table, roles: dict[str, str], options: ReadOptions
) -> tuple[list[str], dict[str, str]]:
    """Gives the columns that --input names, and the roles left. A glob takes no role's column."""
    named = [table.find(name) for name in named_in(options)]
    exact = [name for name in map(table.find, options.inputs) if name]
    if both := [name for name in exact if name in named]:
        raise UnbraidError(
            f"The column {some_of(both)} cannot be an input and the label, site or subject too, "
            "nor the target, a covariate, the id or the split."
        )
    roles = {role: name for role, name in roles.items() if name not in exact}
    apart = {*single_names(roles.values()), *table.ignored}.difference(exact)
    found = (matching(table.columns, [name]) or [table.named(name)] for name in options.inputs)
    inputs = [name for name in dict.fromkeys(chain(*found)) if name not in apart]
    if options.inputs and not inputs:
        raise UnbraidError(
            "Every column that --input fits is ignored, or has another role. Name others."
        )
    return inputs, roles


def _samples(table: Table, path: Path, holds: Holds, columns: list[str], chosen: bool) -> Dataset:
    if holds == "paths":
        return listings.listed_pictures(table, path, columns)
    if holds == "text":
        return _texts(table, columns)
    features = replace(table, columns={name: table.columns[name] for name in columns})
    return Dataset(Records(features, chosen=chosen or table.is_matrix))


def _unused(table: Table, used: set[str]) -> dict[str, list[str]]:
    unused = defaultdict(list)
    for name in (name for name in table.columns if name not in used):
        reason = "annotations" if name in table.annotations else "not the input"
        unused["asked with --ignore" if name in table.ignored else reason].append(name)
    return dict(unused)


def _texts(table: Table, columns: list[str]) -> Dataset:
    """Reads the texts. Several columns, such as a title and a body, are joined unless partners."""
    cells = [table.words(name) for name in columns]
    if are_partners(columns):
        rows = np.arange(2 * len(table)).reshape(2, -1).T
        return Dataset(Texts.of(cells[0] + cells[1]), pairs=Pairs(rows))
    return Dataset(Texts.of(map(JOINED.join, zip(*cells, strict=True))))


def _changes(table: Table) -> np.ndarray | None:
    name = table.find("k")
    return as_changes(table.numbers.read(name, table.columns[name]), len(table)) if name else None
