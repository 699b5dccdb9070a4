"""The column of a table that says which rows train, and which are held out."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, suggestion, warn
from unbraid.data.dataset import MISSING, PART_NAMES, Dataset, Part, spelling
from unbraid.data.table import Table
from unbraid.readers.numbers import any_values, is_gap

_SURE_NAME = re.compile(r"(?i)((data|dataset|train[\W_]?test)[\W_]?)?split")
_LIKELY_NAME = re.compile(r"(?i)(sub|data)?[\W_]?set|partition|usage|fold|phase|stage|mode|.*split")
_WORDS = {
    **PART_NAMES,
    **dict.fromkeys(("tr", "trn"), Part.TRAIN),
    **dict.fromkeys(("va", "validate", "dev", "eval", "evaluation"), Part.VALIDATION),
    **dict.fromkeys(("te", "tst", "holdout", "hold-out", "heldout", "held-out"), Part.TEST),
}
_MAX_FOLDS = 10


def find_split(table: Table, asked: str | None, taken: Collection[str]) -> str | None:
    """Finds the column of the split, if there is one. `asked` is COL, COL=VALUE, or "none"."""
    if asked:
        return (
            None if asked == "none" else table.find(asked) or table.named(asked.partition("=")[0])
        )
    return next((n for n in table.described if n not in taken and _is_split(table, n)), None)


def _is_split(table: Table, name: str) -> bool:
    """Tells whether a column is the split, even if `parts_in` will refuse its values."""
    if not ((sure := _SURE_NAME.fullmatch(name)) or _LIKELY_NAME.fullmatch(name)):
        return False
    counts = Counter(filter(None, _plain(table.words(name))))
    if len(counts) < 2 or counts.keys() <= _WORDS.keys():
        return len(counts) > 1
    if not sure:  # CelebA's has this name
        is_most = 2 * counts["0"] > counts.total()
        return name.casefold() == "partition" and counts.keys() == set("012") and is_most
    if not all(map(str.isdecimal, counts)) or len(counts) > _MAX_FOLDS:
        mostly_parts = sum(counts[number] for number in "012") > 0.9 * counts.total()
        return mostly_parts or bool(counts.keys() & _WORDS.keys())
    if counts.keys() == set("012") or 2 * max(counts.values()) > 1.1 * counts.total():
        return True
    warn(
        f"The column {name!r} may hold folds, and is not used as the split. Hold one out with "
        f"--split '{name}={max(counts)}', or leave it out with --ignore {name!r}."
    )
    return False


def parts_in(table: Table, name: str, asked: str | None) -> np.ndarray:
    """Gives each row's `Part`, or MISSING."""
    if asked and not table.find(asked):
        return _held_out_by(table, name, asked.partition("=")[2])
    parts = _parts(table, name)
    if not asked:
        numbered = _plain(table.words(name))[parts.argmax()].isdecimal()
        meaning = ": 0 trains, and the highest number is held out" * numbered
        warn(
            f"The column {name!r} is used as the data's own split{meaning}. For a seeded split, "
            f"pass --ignore {name!r}."
        )
    return parts


def with_parts(dataset: Dataset, parts: np.ndarray, name: str) -> Dataset:
    """Gives the data set its split. `parts` has a value for each row, which may be a pair."""
    if lacking := int((parts == MISSING).sum()):
        warn(f"Left out {lacking:,} of the rows, which have no value in the column {name!r}.")
    if dataset.pairs:  # a picture that is in a held-out pair must not train
        of_pairs, parts = parts, np.full(len(dataset), MISSING)
        np.maximum.at(parts, dataset.pairs.rows, of_pairs[:, None])
    dataset = replace(dataset, parts=parts.clip(Part.TRAIN))
    return dataset.without(parts == MISSING) if lacking else dataset


def _plain(cells: Sequence[str]) -> list[str]:
    """Puts cells in lower case, with numbers spelled one way, and gaps empty."""
    distinct = list(set(cells))
    numbers = dict(zip(distinct, map(spelling, any_values(distinct)), strict=True))
    return ["" if is_gap(cell) else numbers[cell] or cell.casefold() for cell in cells]


def _parts(table: Table, name: str) -> np.ndarray:
    cells = _plain(table.words(name))
    counts, meanings = Counter(filter(None, cells)), _WORDS
    # That is how CelebA, Waterbirds and WILDS count. Elsewhere 1 may mark the rows that train.
    if counts.keys() == set("012") or (
        counts.keys() <= set("012") and 2 * counts["0"] > counts.total()
    ):
        meanings = {str(int(part)): part for part in Part}
    if not counts or not counts.keys() <= meanings.keys():
        rarest = min(counts, key=lambda cell: (cell != "test", counts[cell]), default="test")
        raise UnbraidError(
            f"Cannot tell which rows the column {name!r} holds out, since it has "
            f"{some_of(sorted(counts), 6) or 'no values'}. Name their value, as in --split "
            f"'{name}={rarest}', or write train, val and test in it. If it is no split, pass "
            f"--ignore {name!r} or --split none."
        )
    return np.array([meanings.get(cell, MISSING) for cell in cells])


def _held_out_by(table: Table, name: str, value: str) -> np.ndarray:
    cells = np.array(_plain(table.words(name)))
    if not (held := cells == _plain([value.strip()])[0]).any():
        hint = suggestion(value, sorted(set(table.words(name))))
        raise UnbraidError(f"No row has {value!r} in the column {name!r}. {hint}")
    # Rows that are called test or val must not train, whichever are held out.
    spare = np.isin(cells, [word for word, part in _WORDS.items() if part != Part.TRAIN])
    return np.select([held, spare, cells == ""], [Part.TEST, Part.VALIDATION, MISSING], Part.TRAIN)
