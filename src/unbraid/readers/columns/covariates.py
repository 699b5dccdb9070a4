"""Columns that are no features, and may hold numbers: the target, covariates and the order."""

from typing import Any

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.data.cells import Levels
from unbraid.data.table import Table
from unbraid.readers.frames import of_array, of_frame
from unbraid.readers.numbers import is_gap

_MOSTLY = 0.9


def values_in(table: Table, name: str) -> np.ndarray:
    """Reads a column of mostly numbers with NaN for gaps, and any other as text with ""."""
    if isinstance(table.columns[name], Levels):
        return np.array(table.words(name))
    numbers, words = _numbers_and_words(table, name)
    if len(words) > (1 - _MOSTLY) * (len(words) + (~np.isnan(numbers)).sum()):
        return np.array(["" if is_gap(cell) else cell for cell in table.words(name)])
    if words:
        odd = some_of(dict.fromkeys(words))
        warn(f"In the column {name!r}, {odd} is no number, and counts as missing.")
    return numbers


def targets_in(table: Table, name: str, strict: bool) -> np.ndarray:
    """Reads a column as numbers with NaN for gaps. If `strict`, a column of words is refused."""
    values = values_in(table, name)
    numbers, words = _numbers_and_words(table, name)
    if values.dtype.kind != "f" and words and strict:
        raise UnbraidError(
            f"--target is a number to predict, but the column {name!r} holds "
            f"{some_of(dict.fromkeys(words), 3)}. Use --label for classes."
        )
    return numbers


def places_in(table: Table, name: str) -> np.ndarray:
    """Reads places in an order, which are numbers or times, with NaN for gaps."""
    numbers, words = _numbers_and_words(table, name)
    if not words:
        return np.where(np.isinf(numbers), np.nan, numbers)
    cells = pandas.Series([None if is_gap(cell) else cell for cell in table.words(name)])
    times = pandas.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    if len(odd := cells[times.isna() & cells.notna()]):
        shown = dict.fromkeys(word for word in words if word in set(odd)) or odd
        raise UnbraidError(
            f"The order in {name!r} holds {some_of(shown, 3)}. Give numbers throughout, or times "
            "such as 2024-03-01 14:05."
        )
    return (times - pandas.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def order_from(given: Any, count: int) -> np.ndarray | None:
    """Reads places in an order from a Series, or from an (N,) array."""
    if given is None:
        return None
    if np.shape(given) not in ((count,), (count, 1)):
        raise UnbraidError(
            f"order has the shape {np.shape(given)}, for {count:,} samples. Give one each."
        )
    column = pandas.DataFrame(given).iloc[:, 0]
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    column = column.astype(str).mask(column.isna(), "")
    return places_in(of_frame(column.to_frame("order")).table, "order")


def covariates_from(given: Any, count: int, called: str = "covariate") -> dict[str, np.ndarray]:
    """Reads covariates from a DataFrame, Series or dict of columns, or an (N,) or (N, C) array."""
    if given is None:
        return {}
    given = given.detach().cpu().double() if hasattr(given, "detach") else given
    if isinstance(given, dict) or hasattr(given, "to_frame"):
        given = pandas.DataFrame(given) if isinstance(given, dict) else given.to_frame()
    if hasattr(given, "columns"):
        records = of_frame(given)
    else:
        array = np.asarray(given, object)
        array = array.reshape(len(array), -1) if array.ndim else array.reshape(1, 1)
        records = of_array(array, [f"{called} {n}" for n in range(array.shape[1])])
    if not records.table.columns:
        return {}
    if len(records) != count:
        raise UnbraidError(
            f"{called}s has {len(records):,} rows, but there are {count:,} samples. Give one each."
        )
    return {name: values_in(records.table, name) for name in records.table.columns}


def _numbers_and_words(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    numbers, cells = table.numbers.read(name, table.columns[name]), table.words(name)
    return numbers, [
        cells[row] for row in np.flatnonzero(np.isnan(numbers)) if not is_gap(cells[row])
    ]
