"""The column of a table that says which rows train, and which are held out."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, suggestion, warn
from unbraid.data.dataset import MISSING, PART_NAMES, Dataset, Part
from unbraid.data.table import Table
from unbraid.readers.numbers import is_gap

_SURE_NAME = re.compile(r"(?i)((data|dataset|train[\W_]?test)[\W_]?)?split|partition")
_LIKELY_NAME = re.compile(r"(?i)(sub|data)?[\W_]?set|usage|fold|phase|stage|mode|(.*[\W_])split")
_WORDS = PART_NAMES | {"dev": Part.VALIDATION, "eval": Part.VALIDATION, "holdout": Part.TEST}
_MAX_FOLDS = 10


def find_split(table: Table, asked: str | None, taken: Collection[str]) -> str | None:
    """The column, if there is one. `asked` is COL, COL=VALUE, or "none"."""
    if asked:
        return (
            None if asked == "none" else table.find(asked) or table.named(asked.partition("=")[0])
        )
    for name in table.described:
        sure = _SURE_NAME.fullmatch(name)
        if name in taken or not (sure or _LIKELY_NAME.fullmatch(name)):
            continue
        values = {_plain(cell) for cell in set(table.words(name))} - {""}
        numbered = all(map(str.isdecimal, values)) and len(values) <= _MAX_FOLDS
        if len(values) > 1 and (
            values <= _WORDS.keys() or (sure and (numbered or values & _WORDS.keys()))
        ):
            return name
    return None


def parts_in(table: Table, name: str, asked: str | None) -> np.ndarray:
    """Each row's `Part`, or MISSING."""
    if asked and not table.find(asked):
        return _held_out_by(table, name, asked.partition("=")[2])
    parts = _parts(table, name)
    if not asked:
        numbered = _plain(table.words(name)[parts.argmax()]).isdecimal()
        meaning = ": 0 trains, and the highest number is held out" * numbered
        warn(
            f"The column {name!r} is used as the data's own split{meaning}. For a seeded split, "
            f"pass --ignore {name}."
        )
    return parts


def with_parts(dataset: Dataset, parts: np.ndarray, name: str) -> Dataset:
    """`parts` has a value for each row of the table, which may be a pair."""
    if lacking := int((parts == MISSING).sum()):
        warn(f"Left out {lacking:,} of the rows, which have no value in the column {name!r}.")
    if dataset.pairs:  # a picture that is in a held-out pair must not train
        of_pairs, parts = parts, np.full(len(dataset), MISSING)
        np.maximum.at(parts, dataset.pairs.rows, of_pairs[:, None])
    dataset = replace(dataset, parts=parts.clip(Part.TRAIN))
    return dataset.without(parts == MISSING) if lacking else dataset


def _plain(cell: str) -> str:
    return "" if is_gap(cell) else cell.casefold().removesuffix(".0")


def _parts(table: Table, name: str) -> np.ndarray:
    cells = list(map(_plain, table.words(name)))
    counts, meanings = Counter(filter(None, cells)), _WORDS
    # That is how CelebA, Waterbirds and WILDS count. Elsewhere 1 may mark the rows that train.
    if counts.keys() <= set("012") and counts and counts["0"] > max(counts["1"], counts["2"]):
        meanings = {str(int(part)): part for part in Part}
    if not counts or not counts.keys() <= meanings.keys():
        rarest = min(counts, key=counts.__getitem__, default="test")
        raise UnbraidError(
            f"Cannot tell which rows the column {name!r} holds out, since it has "
            f"{some_of(sorted(counts), 6) or 'no values'}. Name their value, as in --split "
            f"{name}={rarest}, or write train, val and test in it. If it is no split, pass "
            f"--ignore {name} or --split none."
        )
    return np.array([meanings.get(cell, MISSING) for cell in cells])


def _held_out_by(table: Table, name: str, value: str) -> np.ndarray:
    cells = np.array(list(map(_plain, table.words(name))))
    if not (held := cells == _plain(value.strip())).any():
        hint = suggestion(value, sorted(set(table.words(name))))
        raise UnbraidError(f"No row has {value!r} in the column {name!r}. {hint}")
    return np.where(held, Part.TEST, np.where(cells == "", MISSING, Part.TRAIN))
