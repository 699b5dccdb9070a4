"""Finding the numbers, such as -99, that stand for a missing value."""

from collections.abc import Sequence

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError
from unbraid.readers.numbers import as_stored

# The codes are customary in surveys and clinical tables. The limits after them were chosen by
# judgement.
_NINES = np.array([99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 99_999, 999_999])
_OTHERS = [-1, -9, -77, -88, -98, 777, 888, 997, 998, -888, -998]
USUAL_CODES = as_stored([*_NINES, *-_NINES, *_OTHERS])
LEAST_IN_COUNTS = 999  # among thousands of genes, some real outlier is bound to be 99
_REPEATS = 3  # a measurement far from all others is seldom made so often, to the last digit
_MOST_CODES = 3  # at one end of a column
_DIPPING = 0.1  # the share of columns


def are_logarithms(low: np.ndarray, high: np.ndarray) -> bool:
    """Tells from the columns' (F,) ends whether many are mostly positive, but dip below 0."""
    dips = (low < 0) & (low > np.floor(low)) & (high > -2 * low)
    return bool(dips.sum() >= max(_REPEATS, _DIPPING * len(dips)))


def lie_apart(
    values: np.ndarray,
    low: np.ndarray | float,
    high: np.ndarray | float,
    by_sign: np.ndarray | bool = True,
) -> np.ndarray:
    """Marks values further from a range than it is wide, or `by_sign` negative where it is not."""
    width = high - low
    return (values < low - width) | (values > high + width) | ((values < 0) & (low >= 0) & by_sign)


def find_codes(x: np.ndarray) -> np.ndarray:
    """Marks the cells of (N, F) rows whose value lies apart, and is a usual code or repeats."""
    found = np.zeros(x.shape, bool)
    ends = np.fmin.reduce(x), np.fmax.reduce(x)
    suspect = [np.isin(end, USUAL_CODES) | ((x == end).sum(0) >= _REPEATS) for end in ends]
    are_logs = are_logarithms(*ends)
    for column in np.flatnonzero((suspect[0] & (ends[0] != 0)) | suspect[1]):
        found[:, column] = np.isin(x[:, column], _codes_of(x[:, column], are_logs))
    return found


def may_be_counts(x: np.ndarray) -> np.ndarray:
    """Marks the cells that are no codes among counts, however far apart they lie."""
    usual = np.isin(x, USUAL_CODES) & (x >= LEAST_IN_COUNTS)
    return (x >= 0) & ~(usual & (usual.sum(0) >= _REPEATS))


def _codes_of(column: np.ndarray, are_logs: bool) -> np.ndarray:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    is_zero = np.abs(values) <= 1e-12 * np.abs(values[len(values) // 2])  # but for rounding
    likely = (np.isin(values, USUAL_CODES) | (counts >= _REPEATS)) & ~is_zero
    below, above = (np.cumprod(part[:_MOST_CODES]).sum() for part in (likely, likely[::-1]))
    best, is_whole = values[:0], not (values % 1).any()
    for first, last in np.ndindex(below + 1, above + 1):
        rest = values[first : len(values) - last]
        codes = np.r_[values[:first], values[len(values) - last :]]
        # Small negative values beside 0, 1 and 2 are steps of a scale.
        steps = is_whole and ((codes > -9) & (codes < -1)).any()
        if len(rest) > 2 and len(codes) > len(best) and not steps:
            apart = lie_apart(codes, rest[0], rest[-1], is_whole or not are_logs)
            best = codes if apart.all() else best
    return best


def refuse_doubtful_codes(x: np.ndarray, names: Sequence[str]) -> None:
    """Stops at a usual code that is far commoner than any other value, but lies among them."""
    codes = USUAL_CODES[np.abs(USUAL_CODES) >= 99]
    for column in np.flatnonzero(np.isin(x, codes).sum(0) >= _REPEATS).tolist():
        values, counts = np.unique(x[~np.isnan(x[:, column]), column], return_counts=True)
        usual = np.isin(values, codes)
        others, top = counts[~usual & (values != 0)], (counts * usual).argmax()
        if len(others) >= 10 and counts[top] >= _REPEATS * others.max():
            code = f"{values[top]:g}"
            raise UnbraidError(
                f"The column {names[column]!r} holds {code} in {counts[top]:,} rows, which may "
                "stand for a missing value. If it does, pass "
                + either(
                    f"--missing-code {code}, and if not, --missing-code none.",
                    f"missing_codes=[{code}], and if not, missing_codes=[].",
                )
            )
