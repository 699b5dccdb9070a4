"""Bringing a table to a row for each sample, whichever way round its file is."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.data.table import Cells, InputSpec, Table, matching, words
from unbraid.readers.columns.roles import LABEL_NAMES
from unbraid.readers.decimal_marks import NumberReader
from unbraid.readers.headers import ROW_NAMES, told_apart
from unbraid.readers.numbers import any_values, is_gap
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.sample_sheets import Keys, find_keys, joined, read_sheet
from unbraid.readers.tables import UNNAMED, table_blocks

SAMPLE = "sample"
_FEATURES_HEADING = re.compile(
    r"(?i)#?((ensembl|entrez|hugo|hgnc)?[\W_]?(gene|probe|probeset|transcript|otu|asv|cpg)s?|hugo"
    r"|ensembl)([\W_]?(id|name|symbol)s?)?|id_ref|ilmnid"
)
_FEATURE_NAME = re.compile(
    r"(?i)ENS[A-Z]*[GT]\d{6,}.*|\d+(_\w)?_at|ILMN_\d+|cg\d{8}|(gene|probe|otu|asv)[\W_]?\d+"
)
_SAMPLE_NAME = re.compile(
    r"(?i)(sample|patient|subject|donor|GSM|[SED]RR|TCGA)[\W_]?\d.*|[ACGT]{12}.*"
)
_WELL_KNOWN_GENES = frozenset(
    ("ACTB", "GAPDH", "TP53", "B2M", "MALAT1", "EGFR", "MYC", "A1BG", "A2M")
)
_OF_FEATURES = re.compile(r"(?i)chr|start|end|strand|(gene|effective)?[\W_]?length|entrez.*")
_LOOKED_AT = 50


class Arranged(NamedTuple):
    """A whole `file` and the `table` that it gives. If it was turned, `samples` are its columns."""

    file: Table
    table: Table
    samples: list[str] | None = None


def sample_blocks(
    path: Path,
    whole: bool,
    names: Collection[str],
    options: ReadOptions,
    expected: InputSpec | None,
) -> Iterator[Table]:
    """As `table_blocks`, turned if its samples are columns, and with the sample sheet's columns."""
    whole = whole or bool(options.sample_sheet) or options.samples_in == "columns"
    blocks = table_blocks(path, whole, names, options, unnamed=True, expected=expected)
    first = next(blocks)
    if not whole and _has_features_in_rows(first, options, expected):
        yield from sample_blocks(path, True, names, options, expected)
        return
    turned = arranged(first, options, expected).table
    for pattern in () if expected else options.ignore:
        if not matching([*first.columns, *turned.columns], [pattern]):
            hint = suggestion(pattern, turned.described)
            raise UnbraidError(f"--ignore {pattern!r} fits no column. {hint}")
    for table in chain([turned], blocks):
        ignored = frozenset(matching(table.columns, options.ignore))
        yield replace(_without_unnamed(table, options), ignored=ignored)


def arranged(file: Table, options: ReadOptions, expected: InputSpec | None) -> Arranged:
    """The samples keep the order that they have in the file."""
    sheet = read_sheet(options.sample_sheet) if options.sample_sheet else None
    keys = find_keys(file, sheet, options) if sheet else None
    if not (keys.in_matrix is None if keys else _has_features_in_rows(file, options, expected)):
        return Arranged(file, joined(file, sheet, keys) if sheet and keys else file)
    samples = _sample_columns(file, options, sheet.words(keys.in_sheet) if sheet and keys else ())
    table = _transposed(file, samples)
    log.info(
        f"Reading {len(samples):,} samples from the columns, with {len(file):,} features in the "
        "rows"
    )
    if sheet and keys:
        table = joined(table, sheet, Keys(None, keys.in_sheet))
    return Arranged(file, table, samples)


def _has_features_in_rows(table: Table, options: ReadOptions, expected: InputSpec | None) -> bool:
    """The user says so, or the run's features are there. Where it only looks so, they must say."""
    if table.is_matrix and options.samples_in == "columns":
        raise UnbraidError("AnnData always has its samples in rows. Leave --samples-in out.")
    if options.samples_in or table.is_matrix:
        return options.samples_in == "columns"
    first = next(iter(table.columns))
    if expected:
        features = set(expected.features)
        in_rows = len(features.intersection(table.words(first)))
        return in_rows > max(1, len(features.intersection(table.columns)))
    answers = [options.label or options.target or "", *LABEL_NAMES]
    if not table.find(*answers) and (sign := _sign_of_genes(table, first)):
        raise UnbraidError(
            f"This table seems to have a row for each feature and a column for each sample, since "
            f"{sign}. Give the samples' labels with --sample-sheet FILE, or pass --samples-in "
            "columns. If the rows are the samples, pass --samples-in rows."
        )
    return False


def _sign_of_genes(table: Table, first: str) -> str:
    others, names = list(islice(table.columns, 1, _LOOKED_AT)), table.words(first)
    numeric = sum(_is_numeric(table.columns[name]) for name in others)
    if 2 * numeric <= len(others) or len(others) < 2 or 2 * len(set(names)) < len(names):
        return ""
    if _FEATURES_HEADING.fullmatch(first):
        return f"its first column is {first!r}"
    few = names[:_LOOKED_AT]
    known = _WELL_KNOWN_GENES.intersection(map(str.upper, names))
    if 2 * sum(bool(_FEATURE_NAME.fullmatch(name)) for name in few) > len(few) or len(known) > 1:
        return f"its rows are named {some_of(few, 2).partition(' and ')[0]} and so on"
    if 2 * sum(bool(_SAMPLE_NAME.fullmatch(name)) for name in others) > len(others):
        return "" if _is_numeric(names) else f"its columns are named {others[-1]!r} and the like"
    return ""


def _is_numeric(cells: Cells) -> bool:
    if isinstance(cells, np.ndarray):
        return True
    filled = [cell for cell in cells[: 4 * _LOOKED_AT] if not is_gap(cell)]
    return bool(2 * np.isnan(any_values(filled)).sum() <= len(filled))


def _sample_columns(file: Table, options: ReadOptions, described: Collection[str]) -> list[str]:
    """All but the first, which names the features, and those that say more of them."""
    names, described = list(file.columns)[1:], set(described)
    ignored = set(matching(names, options.ignore))
    others = [
        name
        for name in names
        if name not in described and name not in ignored
        if UNNAMED in name or _OF_FEATURES.fullmatch(name) or not _is_numeric(file.columns[name])
    ]
    if others:
        warn(
            f"Left out the column {some_of(others)}, which describes the features and is no sample."
        )
    if not (samples := [name for name in names if name not in ignored and name not in others]):
        raise UnbraidError("No column of the matrix holds a sample's numbers. Check --samples-in.")
    return samples


def _transposed(file: Table, samples: list[str]) -> Table:
    features = told_apart(file.words(next(iter(file.columns))), {SAMPLE})
    values = np.column_stack([file.numbers.read(name, file.columns[name]) for name in samples])
    columns: dict[str, Cells] = {SAMPLE: samples, **dict(zip(features, values, strict=True))}
    for row in np.flatnonzero(np.isnan(values).any(1)).tolist():
        cells = [words(file.columns[name][row : row + 1])[0] for name in samples]
        if not all(is_gap(cells[place]) for place in np.flatnonzero(np.isnan(values[row]))):
            columns[features[row]] = cells  # such as a row of labels
    numbers = NumberReader(file.numbers.separator, file.numbers.mark_of(samples[0]))
    return Table(columns, numbers, 0, frozenset([SAMPLE]), SAMPLE, is_matrix=True)


def _without_unnamed(table: Table, options: ReadOptions) -> Table:
    """A first column without a heading is an index, as R and pandas write one."""
    index = f"{UNNAMED}0"
    if others := [name for name in table.columns if UNNAMED in name and name != index]:
        places = ", ".join(str(int(name.removeprefix(UNNAMED)) + 1) for name in others[:5])
        warn(f"Left out column {places} of the table, which has no heading. Give it one to use it.")
    if index in table.columns and (table.row_names == index or options.id == ROW_NAMES):
        named = {ROW_NAMES: table.columns[index], **table.columns}
        table = replace(table, columns=named, row_names=ROW_NAMES)
    kept = {name: cells for name, cells in table.columns.items() if UNNAMED not in name}
    return replace(table, columns=kept, annotations=table.annotations.intersection(kept))
