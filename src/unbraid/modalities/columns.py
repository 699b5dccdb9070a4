"""What each column of a table is, judged from the training rows."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.core.settings import Settings
from unbraid.data.cells import Levels
from unbraid.data.dataset import spelled_alike
from unbraid.data.records import Records
from unbraid.readers.columns.column_types import DATE, is_id_name, is_prose
from unbraid.readers.exporters import bookkeeping_among, is_measured
from unbraid.readers.numbers import is_gap

ColumnKind = Literal["numeric", "binary", "categorical"]
MAX_LEVELS = 200
_SKEWED = 2.0
_FEW = 10
_IDLE = ("constant", "empty")
_ENOUGH_TO_JUDGE = 20
_LONG, _LARGE, _MAX_LONG_IDS = "long numbers", 1e7, 4


class Column(Settings):
    """A network sees (value - centre) / spread, of asinh(value / knee) where there is a knee.

    Attributes:
        gaps: some values were missing, so the column has a flag beside it.
        low, high, decimals: decoded values are kept in this range, and rounded.
        mark: the decimal mark that training's file used.
    """

    name: str
    kind: ColumnKind
    levels: tuple[str, ...] = ()
    centre: float = 0.0
    spread: float = 1.0
    knee: float = 0.0
    gaps: bool = False
    low: float = 0.0
    high: float = 1.0
    decimals: int = 0
    mark: str | None = None


def describe_columns(records: Records, rows: np.ndarray) -> tuple[tuple[Column, ...], list[str]]:
    """The features, and the columns that are constant or empty. What was done is printed."""
    columns, left_out = judge_columns(records, rows)
    log.info(f"Features: {by_kind(columns)}")
    if gappy := [column.name for column in columns if column.gaps or "" in column.levels]:
        log.info(f"Missing values in {some_of(gappy)} are marked as such for the model")
    if idle := {reason: names for reason, names in left_out.items() if reason in _IDLE}:
        log.info(f"Left out {by_reason(idle)}")
    return columns, [name for names in idle.values() for name in names]


def numbers_among(records: Records, names: Sequence[str]) -> list[str]:
    """Those of these columns that hold numbers which vary, judged from all rows."""
    found = (_describe(records, name, np.arange(len(records))) for name in names)
    return [one.name for one in found if isinstance(one, Column) and one.kind != "categorical"]


def judge_columns(
    records: Records, rows: np.ndarray
) -> tuple[tuple[Column, ...], dict[str, list[str]]]:
    """The features, and the other columns by the reason. Where that is a guess, it warns."""
    columns, left_out = [], defaultdict(list)
    bookkeeping = set() if records.chosen else bookkeeping_among(records.table.columns)
    judged = {
        name: "bookkeeping" if name in bookkeeping else _describe(records, name, rows)
        for name in records.table.columns
    }
    large = sum(one == _LONG or getattr(one, "high", 0) >= _LARGE for one in judged.values())
    for name, found in judged.items():
        if found == _LONG:  # intensities come many to a table, and such ids are few
            measured = large > _MAX_LONG_IDS or is_measured(name)
            found = _describe(replace(records, chosen=True), name, rows) if measured else "ids"
        if isinstance(found, Column):
            columns.append(found)
        else:
            left_out[found].append(name)
    if not columns:
        raise UnbraidError(
            f"No column is left to learn from, after leaving out {by_reason(left_out) or 'none'}. "
            "Add features, or name them with --input."
        )
    if guessed := {reason: names for reason, names in left_out.items() if reason not in _IDLE}:
        warn(
            f"Left out {by_reason(guessed)}. To confirm that, name them with --id or --ignore. To "
            "learn from one, name all the features with --input."
        )
    for column in columns:
        if doubled := spelled_alike(column.levels):
            warn(
                f"In the column {column.name!r}, {some_of(doubled)} differ only in case, spacing "
                "or a full stop, and are kept apart. If they mean the same, spell them alike."
            )
    return tuple(columns), dict(left_out)


def by_kind(columns: Sequence[Column]) -> str:
    """Such as "2 numeric ('age', 'weight'); 1 binary ('smoker')"."""
    kinds = {kind: [c.name for c in columns if c.kind == kind] for kind in get_args(ColumnKind)}
    told = (f"{len(some):,} {kind} ({some_of(some, 4)})" for kind, some in kinds.items() if some)
    return "; ".join(told)


def by_reason(left_out: Mapping[str, list[str]], limit: int = 5) -> str:
    """Such as "'MRN' as ids; 'unit' as constant"."""
    return "; ".join(f"{some_of(names, limit)} as {reason}" for reason, names in left_out.items())


def _describe(records: Records, name: str, rows: np.ndarray) -> Column | str:
    """The column, or why it is left out."""
    if not records.chosen and is_id_name(name):
        return "ids"
    if isinstance(records.table.columns[name], np.ndarray):
        return _of_numbers(name, records.numbers(name)[rows], records.chosen)
    if not (declared := isinstance(records.table.columns[name], Levels)):
        values = records.numbers(name)[rows]
        numbers = values[~np.isnan(values)]
        others = sum(not is_gap(cell) for cell in records.words(name, rows[np.isnan(values)]))
        # Where only a few numbers mix with words, as in 1, 2 and "3 or more", all are categories.
        share = 0.5 if others and len(set(numbers)) > _FEW else 0.95
        if len(numbers) and len(numbers) >= share * (len(numbers) + others):
            found = _of_numbers(name, values, records.chosen)
            mark = {"mark": records.table.numbers.mark_of(name)}
            return found if isinstance(found, str) else found.model_copy(update=mark)
    cells = records.words(name, rows)
    filled, counts = np.array([not is_gap(cell) for cell in cells]), Counter(cells)
    if len(counts) == 1:
        return "constant" if filled.any() else "empty"
    if not records.chosen and not declared:
        if 2 * sum(n for cell, n in counts.items() if DATE.fullmatch(cell)) > filled.sum():
            return "dates"
        if filled.sum() >= _ENOUGH_TO_JUDGE / 2 and 2 * len(counts) > filled.sum():
            return "free text" if is_prose(cells) else "ids"
    levels = sorted(level for level, _ in counts.most_common(MAX_LEVELS))
    return Column(name=name, kind="categorical", levels=tuple(levels))


def _of_numbers(name: str, values: np.ndarray, chosen: bool) -> Column | str:
    known = values[np.isfinite(values)]
    distinct, gaps = np.unique(known), len(known) < len(values)
    if np.isinf(values).any() or np.abs(known).max(initial=0) > np.finfo(np.float32).max:
        return Column(name=name, kind="numeric")  # refused later, when its row is known
    if len(distinct) < 2 and not (len(distinct) and gaps):
        return "constant" if len(distinct) else "empty"
    whole = not (distinct % 1).any()
    if whole and not chosen and _ENOUGH_TO_JUDGE <= len(values) == len(distinct):
        counting = np.ptp(distinct) < (10 if (np.diff(known) > 0).all() else 2) * len(distinct)
        first, last = (len(f"{end:.0f}") for end in distinct[[0, -1]])
        if counting or (distinct[0] >= 1e5 and first == last > 7):
            return "ids" if counting else _LONG
    low, high = float(distinct[0]), float(distinct[-1])
    finest = int(np.clip(4 - np.log10(known.std() or abs(low) or 1), 1, 300))
    decimals = next((n for n in range(finest) if (distinct.round(n) == distinct).all()), finest)
    column = Column(name=name, kind="numeric", gaps=gaps, low=low, high=high, decimals=decimals)
    if len(distinct) == 2:
        return column.model_copy(update={"kind": "binary", "centre": low, "spread": high - low})
    knee = 0.0
    if known.std() and abs((((known - known.mean()) / known.std()) ** 3).mean()) > _SKEWED:
        knee = float(np.median(np.abs(known[known != 0]))) / 2
        known = np.arcsinh(known / knee)
    scale = {"centre": float(known.mean()), "spread": float(known.std()) or 1.0, "knee": knee}
    return column.model_copy(update=scale)
