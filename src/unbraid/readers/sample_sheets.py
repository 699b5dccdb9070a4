"""A second file that describes the samples of a matrix, joined to it by their names."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.data.cells import Cells, Levels, Numbers, words
from unbraid.data.table import NumberParser, Table
from unbraid.readers.exporters import PREFIXES
from unbraid.readers.layout.headers import ROW_NAMES
from unbraid.readers.numbers import any_values
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.rows import UNNAMED
from unbraid.readers.tables import is_table, table_blocks

_FIRST_COLUMNS = 3  # in which a matrix may name its rows; Parquet's index comes last
_SEARCHED_COLUMNS = 200


class Keys(NamedTuple):
    """The columns that name the samples. A matrix has none if its header names them."""

    in_matrix: str | None
    in_sheet: str


def read_sheet(name: str) -> Table:
    """Reads a sample sheet, and works out its layout, since --sep and the like are the matrix's."""
    if not is_table(path := Path(os.path.expanduser(name))):
        raise UnbraidError(
            f"The sample sheet {name} is no table, or is not there. Give a CSV, TSV, Parquet or "
            ".xlsx file with a row for each sample."
        )
    return next(table_blocks(path, whole=True))


def find_keys(matrix: Table, sheet: Table, options: ReadOptions) -> Keys:
    """Finds the two lists of names that agree. Words outrank numbers, which may by chance."""
    asked = sheet.find(options.id or "")
    of_sheet = [asked] if asked else list(islice(sheet.columns, _SEARCHED_COLUMNS))
    of_sheet = [name for name in of_sheet if _mostly_differ(sheet.words(name))] or of_sheet[:1]
    lists, ranks, joins = _lists_of_names(matrix, of_sheet, options), {}, {}
    for keys in (Keys(key, name) for key in lists for name in of_sheet):
        names, described = lists[keys.in_matrix], sheet.words(keys.in_sheet)
        rows = _rows(names, described)
        found = {name for name, row in zip(names, rows, strict=True) if row >= 0}
        alike = keys.in_matrix is not None and matrix.find(keys.in_sheet) == keys.in_matrix
        enough = 2 * len(found) >= min(len(set(names)), len(described)) and len(found) > 1
        if enough and (alike or _mostly_differ(names)):
            worded = any(re.search(r"[^\d.]", name) for name in found)
            ranks[keys] = (worded, alike and UNNAMED not in keys.in_sheet, len(found))
            joins[keys] = (keys.in_matrix is None, rows)
    if not ranks:
        in_rows, in_header = next(iter(lists.values()), [])[:2], lists.get(None, [])[-2:]
        shown = some_of(dict.fromkeys(in_rows + in_header))
        raise UnbraidError(
            f"The sample sheet and the matrix have few names in common, or none. The matrix has "
            f"{shown}, and the sheet {some_of(sheet.words(of_sheet[0]), 3)}. Spell the samples "
            "alike in both, and name their column with --id."
        )
    best = max(ranks, key=ranks.__getitem__)
    for other in (keys for keys in ranks if ranks[keys] == ranks[best]):
        if joins[other][0] != joins[best][0]:
            raise UnbraidError(
                "The sample sheet's names are both in the rows of the matrix and in its columns. "
                "Pass --samples-in rows or --samples-in columns."
            )
        if joins[other] != joins[best]:
            raise UnbraidError(
                f"The samples may be named by {_called(best.in_sheet)} of the sample sheet or by "
                f"{_called(other.in_sheet)}. Name the column with --id."
            )
    return best


def _lists_of_names(
    matrix: Table, of_sheet: list[str], options: ReadOptions
) -> dict[str | None, list[str]]:
    """Lists what may name the matrix's samples: some of its columns, and under None its header."""
    headings, lists = list(matrix.columns), dict[str | None, list[str]]()
    if options.samples_in != "columns":
        own = matrix.find(options.id or "") or matrix.row_names
        in_both = filter(None, map(matrix.find, of_sheet))
        likely = [*headings[:_FIRST_COLUMNS], headings[-1], *in_both]
        lists |= {name: matrix.words(name) for name in ([own] if own else likely)}
    if options.samples_in != "rows" and not matrix.is_matrix:
        lists[None] = [name for name in headings if UNNAMED not in name]
    return lists


def _mostly_differ(names: list[str]) -> bool:
    return 2 * len(set(names)) > len(names)


def _called(column: str) -> str:
    return "the column without a heading" if UNNAMED in column else f"the column {column!r}"


def _rows(names: Sequence[str], described: Sequence[str]) -> list[int]:
    """Finds each name's row in the sheet, or -1. R writes 1-a as X1.a, featureCounts as 1-a.bam."""
    row_of = {name: row for row, name in enumerate(described) if name}
    by_r = {re.sub(r"^(?=\d)", "X", re.sub(r"\W", ".", name)): row for name, row in row_of.items()}
    files = (re.fullmatch(r"(?:.*/)?([^.]+)\..*[bs]am", name) for name in names)
    by_file = {found[0]: row_of.get(found[1], -1) for found in files if found}
    for prefix in PREFIXES:
        prefixed = {prefix + name: row for name, row in row_of.items()}
        if not prefixed.keys().isdisjoint(names):
            by_file |= prefixed
            break
    known, folded = by_file | by_r | row_of, {name.casefold(): row for name, row in row_of.items()}
    folded = folded if len(folded) == len(row_of) else {}
    return [known.get(name, folded.get(name.casefold(), -1)) for name in names]


def described_in(names: list[str], sheet: Table, keys: Keys) -> set[str]:
    """Picks those of the names that the sheet has a row for."""
    rows = _rows(names, sheet.words(keys.in_sheet))
    return {name for name, row in zip(names, rows, strict=True) if row >= 0}


def joined(matrix: Table, sheet: Table, keys: Keys, ignored: Collection[str] = ()) -> Table:
    """Adds the sheet's columns as annotations to a matrix that has its samples in rows."""
    key = keys.in_matrix or matrix.row_names or ""
    names, described = matrix.words(key), sheet.words(keys.in_sheet)
    rows = np.array(_rows(names, described))
    used = {described[row] for row in rows[rows >= 0]}
    if twice := [name for name, count in Counter(described).items() if count > 1 and name in used]:
        raise UnbraidError(
            f"The sample sheet has several rows for {some_of(twice)}. Keep one each."
        )
    log.info(f"Joined {(rows >= 0).sum():,} samples to {_called(keys.in_sheet)} of the sheet")
    matches = {name: described[row] for name, row in zip(names, rows, strict=True) if row >= 0}
    _warn_of_unmatched(names, [name for name in described if name not in ignored], matches)
    added = {name: _taken(sheet, name, rows) for name in sheet.columns if UNNAMED not in name}
    added.pop(keys.in_sheet, None)
    id_name = (ROW_NAMES if key in added else key) if UNNAMED in keys.in_sheet else keys.in_sheet
    own = {name: cells for name, cells in matrix.columns.items() if name != key}
    for name in (added.keys() & own.keys()) - matrix.annotations:
        _require_same(name, added.pop(name), own[name], rows >= 0)
    columns: dict[str, Cells] = {id_name: names, **added}
    columns |= {name: cells for name, cells in own.items() if name not in columns}
    known = {id_name, *added, *matrix.annotations.intersection(columns)}
    numbers = _Parsers(matrix.numbers, sheet.numbers, frozenset(added), matrix.numbers.separator)
    return replace(
        matrix, columns=columns, numbers=numbers, annotations=frozenset(known), row_names=id_name
    )


def _warn_of_unmatched(names: list[str], described: list[str], matches: dict[str, str]) -> None:
    for name in [name for name, match in matches.items() if match != name][:1]:
        warn(
            f"Names that a program has changed are matched to the sheet's, as {name!r} to "
            f"{matches[name]!r}."
        )
    if lacking := dict.fromkeys(name for name in names if name not in matches):
        warn(f"The sample sheet has no row for {some_of(lacking)}, so nothing is known of them.")
    used = {"", *matches.values()}
    if absent := [name for name in described if name not in used]:
        warn(f"The matrix lacks {some_of(absent)} of the sample sheet, which are passed over.")


def _require_same(name: str, of_sheet: Cells, of_matrix: Cells, joined: np.ndarray) -> None:
    a, b = words(of_sheet), words(of_matrix)
    same = (np.array(a) == np.array(b)) | (any_values(a) == any_values(b))
    if not same[joined].all():
        raise UnbraidError(
            f"The matrix and the sample sheet both have {name!r}, with other values. Rename it in "
            "one."
        )


def _taken(sheet: Table, name: str, rows: np.ndarray) -> Cells:
    cells = sheet.columns[name]
    if isinstance(cells, Numbers):
        return np.where(rows < 0, np.nan, cells[rows])
    taken = words([*cells, ""], rows)
    return Levels(taken) if isinstance(cells, Levels) else taken


@dataclass
class _Parsers:
    """A number parser for a matrix and its sheet, which may write numbers in two ways."""

    of_matrix: NumberParser
    of_sheet: NumberParser
    in_sheet: frozenset[str]
    separator: str

    def _of(self, name: str) -> NumberParser:
        return self.of_sheet if name in self.in_sheet else self.of_matrix

    def read(self, name: str, cells: Cells, trained_mark: str | None = None) -> np.ndarray:
        return self._of(name).read(name, cells, trained_mark)

    def mark_of(self, name: str) -> str | None:
        return self._of(name).mark_of(name)
