"""Emptying the cells whose value, as the user says, stands for a missing one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from unbraid.data.cells import Numbers, Parsed
from unbraid.data.table import Table
from unbraid.readers.numbers import any_values, as_stored


def without_codes(table: Table, names: Iterable[str], codes: Sequence[str]) -> Table:
    """In these columns. A number matches however it is spelled, as -99 does -99.0."""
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
