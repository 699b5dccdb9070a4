"""A data set from a table, which holds paths of pictures, texts, or features."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of
from unbraid.data.dataset import Dataset, Pairs
from unbraid.data.records import Records
from unbraid.data.table import Holds, InputSpec, Table
from unbraid.data.texts import Texts
from unbraid.readers.arrays import as_changes
from unbraid.readers.column_types import is_id_name, is_prose
from unbraid.readers.headers import without_ends
from unbraid.readers.pictures import listings
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.roles import JOINED, find_roles, with_roles
from unbraid.readers.subjects import warn_of_subjects
from unbraid.readers.tables import suffix_of, table_blocks
from unbraid.readers.text_files import lines_of

_TEXT_NAMES = ("text", "sentence", "review", "reviewText")
_FEATURES_BESIDE_TEXT = 3  # beside so many other columns, a text column is taken for notes
_WORDED = re.compile(r"[^0-9.,eE+\-NA]").search


def table_datasets(
    path: Path, options: ReadOptions, expected: InputSpec | None, whole: bool
) -> Iterator[Dataset]:
    """One data set, or one for each block. The first block settles what the columns are."""
    if expected and expected.holds == "text" and _is_bare_text(path, options, expected):
        yield from _lines(path, options, whole)
        return
    names = [*_TEXT_NAMES, *options.inputs, *(expected.columns.values() if expected else ())]
    labelled = None
    for table in table_blocks(path, whole, names, options):
        holds, dataset = _dataset(table, path, options, expected)
        labelled = bool(dataset.labels) if labelled is None else labelled
        if dataset.pairs and not whole:  # partners are numbered after all the first members
            yield from table_datasets(path, options, expected, whole=True)
            return
        yield dataset if labelled else replace(dataset, labels=None)
        expected = replace(expected or InputSpec(holds), columns=dataset.columns)


def _is_bare_text(path: Path, options: ReadOptions, expected: InputSpec) -> bool:
    """A .txt whose first line is no header holds one text a line."""
    if suffix_of(path) != ".txt" or options.inputs or options.sep:
        return False
    cells = re.split("[,;|\t]", next(_text_lines(path, options), "").strip().casefold())
    names = [*_TEXT_NAMES, *expected.columns.get("input", "text").split(JOINED)]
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
    roles = find_roles(table, options, expected)
    inputs = [table.named(name) for name in options.inputs]
    asked = options.label, options.style, options.subject, options.target
    named = [table.named(n) for n in (*asked, *options.covariates) if n]
    if both := [name for name in inputs if name in (*named, *map(table.named, options.sites))]:
        raise UnbraidError(
            f"The column {some_of(both)} cannot be an input and the label, site or subject too, "
            "nor the target or a covariate."
        )
    roles = {role: name for role, name in roles.items() if name not in inputs}
    taken = JOINED.join(roles.values()).split(JOINED) + list(roles.values())
    offered = inputs or [name for name in table.columns if name not in taken]
    holds, columns = contents(table, offered, bool(inputs), expected)
    if not columns:
        among = some_of(table.columns, 8)
        raise UnbraidError(f"{path} has no column of {holds} among {among}. Name it with --input.")
    if holds == "paths":
        dataset = listings.listed_pictures(table, path, columns)
    elif holds == "text":
        dataset = _texts(table, columns)
    else:
        features = replace(table, columns={name: table.columns[name] for name in columns})
        dataset = Dataset(Records(features, chosen=bool(options.inputs)))
    dataset = replace(dataset, source=str(path), first_id=table.start)
    if dataset.pairs:
        if named or options.sites:
            raise UnbraidError(
                "A table of pairs takes no label, site or subject. Name one column with --input."
            )
        log.info(f"Read {len(table):,} pairs from the columns {some_of(columns)}")
        return holds, replace(dataset, pairs=Pairs(dataset.pairs.rows, _changes(table)))
    if holds != "features":
        roles = {"input": JOINED.join(columns)} | roles
    called = {role: "site" if role == "style" and options.sites else role for role in roles}
    found = [f"the {called[r]} in {some_of(name.split(JOINED))}" for r, name in roles.items()]
    if not table.start and not (expected and holds == "features"):
        supervised = expected or {"label", "target"} & roles.keys()
        hint = "" if supervised else ". It has no label; --label or --target names one"
        known = f", with {', '.join(found)}" if found else ""
        log.info(f"Read {len(table):,} rows of {holds}{known}{hint}")
    dataset = with_roles(dataset, table, roles, options, expected)
    if dataset.labels and not (dataset.subjects or expected):
        leak = warn_of_subjects(table, dataset.labels, taken + columns * (holds != "features"))
        dataset = replace(dataset, leak=leak)
    return holds, replace(dataset, columns=roles, has_sites=bool(options.sites))


def contents(
    table: Table, offered: list[str], chosen: bool, expected: InputSpec | None
) -> tuple[Holds, list[str]]:
    """What the offered columns hold, and in which of them. The user may have `chosen` them."""
    holds = expected.holds if expected else None
    if holds == "features":
        return holds, offered
    if not chosen and expected and "input" in expected.columns:
        usual = [table.find(name) or "" for name in expected.columns["input"].split(JOINED)]
        offered, chosen = (usual, True) if all(usual) else (offered, False)
    worded = {n: cells[:2000] for n in offered if isinstance(cells := table.columns[n], list)}
    # A quick first look, since a wide table has thousands of columns of numbers.
    named = table.find(*_TEXT_NAMES)
    worded = {n: cells for n, cells in worded.items() if n == named or _WORDED("".join(cells))}
    paths = [name for name, cells in worded.items() if listings.lists_pictures(cells)]
    if holds == "paths" or (paths and not holds):
        return "paths", offered if chosen else paths
    prose = [n for n, cells in worded.items() if _holds_text(cells, n == named, bool(holds))]
    if chosen or (holds and len(offered) == 1):
        return ("text" if holds or prose == offered else "features"), offered
    others = [name for name in set(offered) - set(prose) if not is_id_name(name)]
    if not holds and (not prose or (named not in prose and len(others) >= _FEATURES_BESIDE_TEXT)):
        return "features", offered
    if not prose or _are_partners(prose):
        return "text", prose
    return "text", [max(prose, key=lambda name: (name == named, sum(map(len, worded[name]))))]


def _holds_text(cells: list[str], named: bool, wanted: bool) -> bool:
    """A column named "review" may as well hold stars, or yes and no."""
    filled = [cell for cell in cells if cell]
    varied = 4 * len({cell for cell in filled if re.search(r"[^\W\d]", cell)}) > len(filled)
    full = 2 * len(filled) > len(cells)
    return (named and wanted) or (full and ((named and varied) or is_prose(cells)))


def _are_partners(names: list[str]) -> bool:
    """Such as text1 and text2."""
    return len(names) == 2 and names[0] != names[1] == re.sub("1$", "2", names[0])


def _texts(table: Table, columns: list[str]) -> Dataset:
    """Several columns, such as a title and a body, are joined unless they are partners."""
    cells = [table.words(name) for name in columns]
    if _are_partners(columns):
        rows = np.arange(2 * len(table)).reshape(2, -1).T
        return Dataset(Texts.of(cells[0] + cells[1]), pairs=Pairs(rows))
    return Dataset(Texts.of(map(JOINED.join, zip(*cells, strict=True))))


def _changes(table: Table) -> np.ndarray | None:
    name = table.find("k")
    return as_changes(table.numbers.read(name, table.columns[name]), len(table)) if name else None
