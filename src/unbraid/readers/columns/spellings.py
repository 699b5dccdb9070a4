"""Which cells stand for a missing value, and which spell the same class, site or subject."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from unbraid.core.errors import some_of, warn
from unbraid.data.cells import Numbers, Parsed
from unbraid.data.dataset import plain_name
from unbraid.data.table import InputSpec, Table
from unbraid.readers.numbers import any_values, as_stored
from unbraid.readers.read_options import ReadOptions

# What programs write for a missing value. "None", "unknown" and "-" are often classes.
_MISSING = frozenset(
    ("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "\\N", ".", "?")
    + ("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?")
)
_PUNCTUATION = frozenset(",;:!")


def as_meant(
    cells: Sequence[str], where: str, options: ReadOptions, expected: InputSpec | None
) -> Sequence[str]:
    """Empties missing values, and applies --merge-spellings. The run's own names stay."""
    distinct, known = set(cells), expected.names if expected else ()
    kept = {*options.not_missing, *(part for name in known for part in name.split(" / "))}
    if not _PUNCTUATION.isdisjoint(distinct):  # then the classes are signs, as in handwriting
        kept |= {".", "?"}
    gaps, meant = sorted(_MISSING.intersection(distinct) - kept), {}
    if gaps and not expected and len(distinct - {"", *gaps}) < 2:
        warn(
            f"In {where}, {some_of(gaps)} may mean a missing value. It is kept as a name, since no "
            "two others are there. If it means none, leave those cells empty."
        )
    elif gaps:
        meant = dict.fromkeys(gaps, "")
        warn(
            f"In {where}, {some_of(gaps)} counts as missing, in "
            f"{sum(map(cells.count, gaps)):,} row(s). If it is a name, as NA is of North "
            f"America, pass --not-missing {gaps[0]!r}."
        )
    if options.merge_spellings:
        usual = [*known, *(name for name, _ in Counter(cells).most_common() if name not in meant)]
        spelled = {plain_name(name): name for name in reversed(usual)}
        meant = {name: spelled[plain_name(name)] for name in usual} | meant
    return [meant.get(cell, cell) for cell in cells] if meant else cells


def without_codes(table: Table, names: Iterable[str], codes: Sequence[str]) -> Table:
    """Empties the user's missing codes in these columns, however spelled: -99 matches -99.0."""
    if not (codes := [code for code in codes if code != "none"]):
        return table
    columns, numbers = dict(table.columns), as_stored(any_values(codes))
    for name in filter(columns.__contains__, names):
        coded = np.isin(table.numbers.read(name, cells := columns[name]), numbers)
        if isinstance(cells, Parsed) and not (coded | np.isnan(cells.values)).any():
            continue
        if not isinstance(cells, Numbers):
            each = zip(cells, coded, strict=True)
            columns[name] = ["" if is_code or cell in codes else cell for cell, is_code in each]
        elif coded.any():
            columns[name] = np.where(coded, np.nan, cells)
    return replace(table, columns=columns)
