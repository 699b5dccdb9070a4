"""A data set from a table that lists pictures: one path a row, or two for a ready-made pair."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of
from unbraid.data.arrays import as_changes
from unbraid.data.dataset import Categories, Dataset, Pairs
from unbraid.data.picture_files import SUFFIXES, PictureFiles
from unbraid.data.tables import Table, column_named, read_table

_LABEL_NAMES = ("label", "class", "y")


def read_listing(
    path: Path,
    label: str | None,
    inputs: Sequence[str],
    style: str | None,
    usual: Mapping[str, str],
) -> Dataset:
    """Paths count from the table's own folder. `usual` are the columns that a run trained on."""
    table = read_table(path)
    if not inputs and usual.get("input") in table:
        inputs = [usual["input"]]
    columns = [column_named(table, name) for name in inputs] or _path_columns(table)
    if len(columns) not in (1, 2):
        raise UnbraidError(
            f"{path} must list pictures, with one column of paths or two for pairs, but "
            f"{len(columns)} of its columns {some_of(table, 8)} do. Name them with --input."
        )
    for column in columns:
        if _is_picture(column):
            raise UnbraidError(f"{path} has no header. Add a first row that names the columns.")
        if "" in table[column]:
            raise UnbraidError(
                f"Row {table[column].index('')} of {path}, counting from 0, has no path in "
                f"{column!r}. Fill it in or remove the row."
            )
    paths = [[_on_disk(path.parent, cell) for cell in table[column]] for column in columns]
    if len(columns) == 2:
        if label or style:
            raise UnbraidError(
                "A table of pairs takes no --label or --style. Name one column with --input."
            )
        log.info(f"Read {len(paths[0]):,} pairs from the columns {some_of(columns)}")
        return _pairs(path, paths, table)
    roles = {"input": columns[0]}
    for role, asked, common in (("label", label, _LABEL_NAMES), ("style", style, ("style",))):
        names = [usual[role]] if role in usual else common
        if name := column_named(table, asked) if asked else _usual_column(table, names):
            roles[role] = name
    found = ", ".join(f"the {role} in {name!r}" for role, name in roles.items())
    log.info(f"Read {len(paths[0]):,} rows, with {found}")
    labels, styles = (
        Categories.of(table[roles[role]]) if role in roles else None for role in ("label", "style")
    )
    files = PictureFiles(path.parent, paths[0])
    return Dataset(files, str(path), paths[0], labels, styles, columns=roles)


def _is_picture(cell: str) -> bool:
    return PurePosixPath(cell).suffix.lower() in SUFFIXES


def _path_columns(table: Table) -> list[str]:
    return [
        name
        for name, cells in table.items()
        if 2 * sum(map(_is_picture, cells[:99])) > len(cells[:99])
    ]


def _usual_column(table: Table, names: Sequence[str]) -> str | None:
    return next(
        (column for name in names for column in table if column.casefold() == name.casefold()), None
    )


def _on_disk(root: Path, cell: str) -> str:
    """Windows writes backslashes, and macOS may store accents apart from their letters."""
    forward = cell.replace("\\", "/")
    forms = (cell, forward, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD")))
    found = next((form for form in dict.fromkeys(forms) if os.path.exists(root / form)), cell)
    return PurePosixPath(found).as_posix()


def _pairs(path: Path, paths: list[list[str]], table: Table) -> Dataset:
    names = list(dict.fromkeys(paths[0] + paths[1]))
    row = {name: number for number, name in enumerate(names)}
    rows = np.array([[row[name] for name in column] for column in paths]).T
    changes = None
    if column := _usual_column(table, ("k",)):
        changes = as_changes([_number(cell) for cell in table[column]], len(rows))
    return Dataset(PictureFiles(path.parent, names), str(path), names, pairs=Pairs(rows, changes))


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError as error:
        raise UnbraidError(
            f"The column k holds {cell!r}. Give each pair a whole number."
        ) from error
