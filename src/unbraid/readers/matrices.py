"""Bringing a table to a row for each sample, whichever way round its file is."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.data.cells import Cells, words
from unbraid.data.table import Arranged, InputSpec, Table, matching
from unbraid.readers.columns.roles import named_in
from unbraid.readers.decimal_marks import NumberReader
from unbraid.readers.layout.headers import ROW_NAMES, told_apart
from unbraid.readers.numbers import are_limits, is_gap
from unbraid.readers.orientation import has_features_in_rows, is_numeric, names_column
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.rows import INDEX, UNNAMED
from unbraid.readers.sample_sheets import described_in, find_keys, joined, read_sheet
from unbraid.readers.tables import table_blocks

SAMPLE = "sample"
# HTSeq and STAR add these to the genes.
_TALLY = re.compile(r"__[a-zA-Z_]+|N_(unmapped|multimapping|noFeature|ambiguous)").fullmatch
_OF_FEATURES = re.compile(r"(?i)chr|start|end|strand|(gene|effective)?[\W_]?length|entrez.*")


def turned_back(source: Arranged, numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Puts some features' numbers back in the columns of a turned file. The others get NaN."""
    assert source.samples is not None
    values = np.full((len(source.file), len(source.samples)), np.nan)
    features = (name for name in source.table.columns if name not in source.table.annotations)
    for row, name in zip(values, features, strict=True):
        row[:] = numbers.get(name, np.nan)
    return dict(zip(source.samples, values.T, strict=True))


def sample_blocks(
    path: Path,
    whole: bool,
    names: Collection[str],
    options: ReadOptions,
    expected: InputSpec | None,
) -> Iterator[Table]:
    """Yields a table's blocks, turned if its samples are columns, and joined to any sheet."""
    whole = whole or bool(options.sample_sheet) or options.samples_in == "columns"
    blocks = table_blocks(path, whole, names, options, expected)
    first = next(blocks)
    if not whole and _may_be_turned(first, expected):
        yield from sample_blocks(path, True, names, options, expected)
        return
    turned = (read := arranged(first, options, expected)).table
    for pattern in () if expected else options.ignore:
        if not matching([*first.columns, *turned.columns], [pattern]):
            hint = suggestion(pattern, turned.described)
            raise UnbraidError(f"--ignore {pattern!r} fits no column. {hint}")
    for source in chain([read], (Arranged(block, block) for block in blocks)):
        table = source.table
        ignored = frozenset([*matching(table.columns, options.ignore), *table.ignored])
        yield replace(_without_unnamed(table, options, expected), ignored=ignored, source=source)


def arranged(file: Table, options: ReadOptions, expected: InputSpec | None) -> Arranged:
    """Puts the samples in rows, in the file's order, and joins the sample sheet to them."""
    sheet = read_sheet(options.sample_sheet) if options.sample_sheet else None
    keys = find_keys(file, sheet, options) if sheet else None
    if not (keys.in_matrix is None if keys else has_features_in_rows(file, options, expected)):
        return Arranged(file, joined(file, sheet, keys) if sheet and keys else file)
    described = described_in(list(file.columns), sheet, keys) if sheet and keys else set()
    names = names_column(file, described, expected.features if expected else ())
    samples = _sample_columns(file, names, described, options)
    table = _transposed(file, names, samples)
    log.info(
        f"Reading {len(samples):,} samples from the columns, with {len(file):,} features in the "
        "rows"
    )
    if sheet and keys:
        table = joined(table, sheet, keys, matching(file.columns, options.ignore))
    return Arranged(file, table, samples)


def _may_be_turned(first: Table, expected: InputSpec | None) -> bool:
    """Tells whether a header lacks the run's features. Any block may name them, but no array's."""
    features = expected.features[:1] if expected and not first.is_matrix else ()
    return bool(features) and not (re.fullmatch(r"x\d+", features[0]) or first.find(*features))


def _sample_columns(
    file: Table, of_names: str | None, described: set[str], options: ReadOptions
) -> list[str]:
    """Picks the columns that a sheet has `described`, or else all that describe no features."""
    names = [name for name in file.columns if name not in (of_names, INDEX)]
    ignored = set(matching(names, options.ignore))
    others = [name for name in names if name not in described and name not in ignored]
    if not described:
        others = [
            name
            for name in others
            if UNNAMED in name or _OF_FEATURES.fullmatch(name) or not is_numeric(file.columns[name])
        ]
    if others and described:
        warn(
            f"The sample sheet has no row for {some_of(others)}, so each is taken for a note on "
            "the features, and is left as it is. If it is a sample, give it a row."
        )
    elif others:
        warn(
            f"Left out the column {some_of(others)}, which describes the features and is no sample."
        )
    ignored.update(others)
    if not (samples := [name for name in names if name not in ignored]):
        raise UnbraidError("No column of the matrix holds a sample's numbers. Check --samples-in.")
    return samples


def _transposed(file: Table, of_names: str | None, samples: list[str]) -> Table:
    if of_names is None:
        warn(
            "No column names the features, so they are numbered, and new data must keep their "
            "order."
        )
    names = enumerate(file.words(of_names) if of_names else [""] * len(file))
    features = told_apart([name.replace(UNNAMED, "") or f"row {n}" for n, name in names], {SAMPLE})
    values = np.column_stack([file.numbers.read(name, file.columns[name]) for name in samples])
    columns: dict[str, Cells] = {SAMPLE: samples, **dict(zip(features, values, strict=True))}
    limited = np.any([are_limits(file.columns[name]) for name in samples], 0)
    for row in np.flatnonzero(np.isnan(values).any(1) | limited).tolist():
        cells = [words(file.columns[name][row : row + 1])[0] for name in samples]
        unread = np.flatnonzero(np.isnan(values[row]))
        if limited[row] or not all(is_gap(cells[place]) for place in unread):
            columns[features[row]] = cells  # such as a row of labels
    numbers = NumberReader(file.numbers.separator, file.numbers.mark_of(samples[0]))
    if tallies := list(filter(_TALLY, features)):
        warn(f"Left out the row {some_of(tallies)}, which counts the reads of no gene.")
    known = frozenset([SAMPLE])
    return Table(columns, numbers, 0, known, SAMPLE, is_matrix=True, ignored=frozenset(tallies))


def _without_unnamed(table: Table, options: ReadOptions, expected: InputSpec | None) -> Table:
    """Drops columns without a heading. The first is an index, as R and pandas write one."""
    if others := [name for name in table.columns if UNNAMED in name and name != INDEX]:
        places = ", ".join(str(int(name.removeprefix(UNNAMED)) + 1) for name in others[:5])
        warn(f"Left out column {places} of the table, which has no heading. Give it one to use it.")
    trained_id = expected.columns.get("id") if expected else None
    is_id = table.row_names == INDEX or bool(trained_id and not table.find(trained_id))
    if INDEX in table.columns and (is_id or ROW_NAMES in named_in(options)):
        named = {ROW_NAMES: table.columns[INDEX], **table.columns}
        table = replace(table, columns=named, row_names=ROW_NAMES)
    kept = {name: cells for name, cells in table.columns.items() if UNNAMED not in name}
    return replace(table, columns=kept, annotations=table.annotations.intersection(kept))
