"""What each column of a table is, judged from the training rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.core.settings import Settings
from unbraid.data.cells import Levels, Parsed
from unbraid.data.dataset import spelled_alike
from unbraid.data.records import Records
from unbraid.readers.columns.column_types import DATE, is_id_name, is_prose
from unbraid.readers.exporters import bookkeeping_among, is_measured
from unbraid.readers.numbers import is_gap

ColumnKind = Literal["numeric", "binary", "categorical"]
MAX_LEVELS = 200
_SKEWED = 2.0
_FEW, _BLOCK_VALUES = 10, 2**21
_IDLE = ("constant", "empty")
_ENOUGH_TO_JUDGE = 20
_LONG, _LARGE, _MAX_LONG_IDS = "long numbers", 1e7, 4


class Column(Settings):
    """A column, seen as (value - centre) / spread, of asinh(value / knee) where there is a knee.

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
    """Gives the features, and the columns that are constant or empty. It prints what was done."""
    columns, left_out = judge_columns(records, rows)
    log.info(f"Features: {by_kind(columns)}")
    if gappy := [column.name for column in columns if column.gaps or "" in column.levels]:
        log.info(f"Missing values in {some_of(gappy)} are marked as such for the model")
    if idle := {reason: names for reason, names in left_out.items() if reason in _IDLE}:
        log.info(f"Left out {by_reason(idle)}")
    return columns, [name for names in idle.values() for name in names]


def numbers_among(records: Records, names: Sequence[str]) -> list[str]:
    """Gives those of these columns that hold numbers which vary, judged from all rows."""
    found = _described(records, names, np.arange(len(records))).values()
    return [one.name for one in found if isinstance(one, Column) and one.kind != "categorical"]


def judge_columns(
    records: Records, rows: np.ndarray
) -> tuple[tuple[Column, ...], dict[str, list[str]]]:
    """Gives the features, and the other columns by the reason. Where that is a guess, it warns."""
    columns, left_out = [], defaultdict(list)
    bookkeeping = set() if records.chosen else bookkeeping_among(records.table.columns)
    names = list(records.table.columns)
    judged = dict.fromkeys(names, "bookkeeping") | _described(
        records, [n for n in names if n not in bookkeeping], rows
    )
    large = sum(one == _LONG or getattr(one, "high", 0) >= _LARGE for one in judged.values())
    for name, found in judged.items():
        if found == _LONG:  # intensities come many to a table, and such ids are few
            measured = large > _MAX_LONG_IDS or is_measured(name)
            found = (
                _described(replace(records, chosen=True), [name], rows)[name] if measured else "ids"
            )
        if isinstance(found, Column):
            columns.append(found)
        else:
            left_out[found].append(name)
    if not columns:
        raise UnbraidError(
            f"No column is left to learn from, after leaving out {by_reason(left_out) or 'none'}. "
            + either("Add features, or name them with --input.", "Add features.")
        )
    if guessed := {reason: names for reason, names in left_out.items() if reason not in _IDLE}:
        remedy = either(
            "name them with --id or --ignore. To learn from one, name all the features with "
            "--input",
            "drop them from X. To learn from one, save the table and name all the features with "
            "--input",
        )
        warn(f"Left out {by_reason(guessed)}. To confirm that, {remedy}.")
    for column in columns:
        if doubled := spelled_alike(column.levels):
            warn(
                f"In the column {column.name!r}, {some_of(doubled)} differ only in case, spacing "
                "or a full stop, and are kept apart. If they mean the same, spell them alike."
            )
    return tuple(columns), dict(left_out)


def by_kind(columns: Sequence[Column]) -> str:
    """Lists columns by kind, as in "2 numeric ('age', 'weight'); 1 binary ('smoker')"."""
    kinds = {kind: [c.name for c in columns if c.kind == kind] for kind in get_args(ColumnKind)}
    told = (f"{len(some):,} {kind} ({some_of(some, 4)})" for kind, some in kinds.items() if some)
    return "; ".join(told)


def by_reason(left_out: Mapping[str, list[str]], limit: int = 5) -> str:
    """Lists the columns that were left out, as in "'MRN' as ids; 'unit' as constant"."""
    return "; ".join(f"{some_of(names, limit)} as {reason}" for reason, names in left_out.items())


def _described(records: Records, names: Sequence[str], rows: np.ndarray) -> dict[str, Column | str]:
    """Describes each of these columns, or says why it is left out."""
    found = {name: _of_words(records, name, rows) for name in names}
    numeric, step = [name for name in names if found[name] is None], 1 + _BLOCK_VALUES // len(rows)
    for few in (numeric[start : start + step] for start in range(0, len(numeric), step)):
        x = np.array([records.numbers(name)[rows] for name in few])
        found.update(zip(few, _of_numbers(records, few, x), strict=True))
    return {name: one for name, one in found.items() if one}


def _of_words(records: Records, name: str, rows: np.ndarray) -> Column | str | None:
    """Describes a column, or says why it is left out. It gives None for a column of numbers."""
    if not records.chosen and is_id_name(name):
        return "ids"
    if isinstance(column := records.table.columns[name], np.ndarray | Parsed):
        return None
    if not (declared := isinstance(column, Levels)):
        values = records.numbers(name)[rows]
        numbers = values[~np.isnan(values)]
        others = sum(not is_gap(cell) for cell in records.words(name, rows[np.isnan(values)]))
        # Where only a few numbers mix with words, as in 1, 2 and "3 or more", all are categories.
        share = 0.5 if others and len(set(numbers)) > _FEW else 0.95
        if len(numbers) and len(numbers) >= share * (len(numbers) + others):
            return None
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


def _of_numbers(records: Records, names: Sequence[str], x: np.ndarray) -> Iterator[Column | str]:
    """Describes (columns, rows) numbers, all at once, since a table may have tens of thousands."""
    refused = (np.abs(x) > np.finfo(np.float32).max).any(1)
    x = np.where(refused[:, None], 0, x)
    known, low, high = (~np.isnan(x)).sum(1), np.fmin.reduce(x, 1), np.fmax.reduce(x, 1)
    distinct = (known > 0) + (np.diff(np.sort(x)) > 0).sum(1)
    centre, spread = _moments(x)
    decimals = _decimals(x, np.where(spread > 0, spread, np.abs(low)))
    standard, knee = (x - centre[:, None]) / np.where(spread, spread, 1)[:, None], np.zeros(len(x))
    skewed = (np.abs(_moments(standard * standard * standard)[0]) > _SKEWED) & (distinct > 2)
    if skewed.any():
        knee[skewed] = np.nanmedian(np.abs(np.where(x[skewed], x[skewed], np.nan)), 1) / 2
        centre[skewed], spread[skewed] = _moments(np.arcsinh(x[skewed] / knee[skewed, None]))
    binary, gaps = distinct == 2, known < x.shape[1]
    centre, spread = np.where(binary, low, centre), np.where(binary, high - low, spread)
    fields = {"centre": centre, "spread": np.where(spread, spread, 1), "knee": knee, "gaps": gaps}
    fields |= {"low": low, "high": high, "decimals": decimals}
    unique = (distinct == x.shape[1]) & (distinct >= _ENOUGH_TO_JUDGE) & (decimals == 0)
    each = zip(*(values.tolist() for values in fields.values()), strict=True)
    for n, (name, values) in enumerate(zip(names, each, strict=True)):
        is_text = not isinstance(records.table.columns[name], np.ndarray)
        mark = records.table.numbers.mark_of(name) if is_text else None
        if refused[n]:  # later, when its row is known
            yield Column(name=name, kind="numeric", mark=mark)
        elif distinct[n] < 2 and not (distinct[n] and gaps[n]):
            yield "constant" if distinct[n] else "empty"
        elif unique[n] and not records.chosen and (reason := _as_ids(x[n])):
            yield reason
        else:
            kind: ColumnKind = "binary" if binary[n] else "numeric"
            yield Column(name=name, kind=kind, mark=mark, **dict(zip(fields, values, strict=True)))


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives each row's mean and standard deviation, without its gaps."""
    known = (~np.isnan(x)).sum(1).clip(1)
    mean = np.nansum(x, 1) / known
    return mean, np.sqrt(np.nansum(np.square(x - mean[:, None]), 1) / known)


def _decimals(x: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Counts the decimals that each row uses, up to four digits finer than its size."""
    found = (4 - np.log10(np.where(sizes > 0, sizes, 1))).clip(1, 300).astype(int)
    for count in range(found.max()):
        open_ = np.flatnonzero(found > count)
        found[open_[~(np.abs(x[open_].round(count) - x[open_]) > 0).any(1)]] = count
    return found


def _as_ids(values: np.ndarray) -> str:
    """Says whether whole numbers that all differ count the rows, or are long and of one length."""
    if np.ptp(values) < (10 if (np.diff(values) > 0).all() else 2) * len(values):
        return "ids"
    first, last = (len(f"{end:.0f}") for end in (values.min(), values.max()))
    return _LONG if values.min() >= 1e5 and first == last > 7 else ""
