"""Judging the kind of each column from its values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import chi2, poisson

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.core.grouping import centred_by, means_by
from unbraid.data.table import matching
from unbraid.sites.harmonizing.columns.compositions import find_sums
from unbraid.sites.harmonizing.columns.kinds import KINDS, Kinds
from unbraid.sites.harmonizing.columns.missing_codes import (
    USUAL_CODES,
    find_codes,
    may_be_counts,
    refuse_doubtful_codes,
)

# These rules were chosen by judgement, with `TUNED` in benchmarks/harmonizing_sets.py in view.
# Those for counts and piles were then revised where a trial on other data showed faults.
_CODE_SPAN = 10  # whole numbers within so small a range are categories or grades
_MAX_LEVELS = 5  # distinct values, for a column to hold levels
_MIN_COUNTED, _MANY = 10, 50  # columns, for a row's sum to be its depth
_MAX_COUNT = 1e5  # of the median column's mean; larger whole numbers are intensities
_PILED = 3  # times as many rows as any other value has
_PILED_ROWS, _PILED_SHARE = 6, 0.05  # the least count and share of the rows in a pile
_NEAR_100 = 80  # a column that reaches beyond this, and not beyond 100, may hold percentages
# Within so small a deviation a logarithm is nearly straight, and such columns are analysed as they
# are: thicknesses, or values that are logarithms already.
_NARROW = 0.25
_TOPS = {"fraction": 1.0, "percentage": 100.0}


class Told(NamedTuple):
    """The facts about the columns that are known beforehand.

    Attributes:
        kinds: the user's, by the names of columns or by glob patterns.
        codes: the user's for missing values. Others are looked for only if this is None.
        is_matrix: all columns are measurements, so none holds categories.
    """

    kinds: Mapping[str, str] = {}
    codes: Sequence[float] | None = None
    is_matrix: bool = False


def judge_kinds(x: np.ndarray, sites: np.ndarray, columns: Sequence[str], told: Told) -> Kinds:
    """Judges the kind of each column, from (N, F) rows and their site numbers."""
    given, raw, is_matrix = _given(columns, told.kinds), x, told.is_matrix
    found = np.zeros(x.shape, bool) if told.codes is not None else find_codes(x)
    x = np.where(found & (x < 0), np.nan, x)
    counts = np.where(given == "", _are_counts(x, is_matrix), given == "counts")
    found &= ~(counts & may_be_counts(raw))
    x = np.where(found, np.nan, x)
    if told.codes is None:
        refuse_doubtful_codes(x[:, ~counts], np.array(columns)[~counts].tolist())
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    whole = ~(x > np.floor(x)).any(0)
    few = ~((x > low) & (x < high)).any(0) | (whole & (high - low < _CODE_SPAN)) | _are_levels(x)
    parts = (low >= 0) & ((given == "") | counts) & (counts | ~(few & whole) & (high > low))
    sums = 1 * (given == "composition") if "composition" in given else find_sums(x, parts)
    summed = sums > 0
    names, top = np.full(len(low), "real", "U11"), np.full(len(low), np.inf)
    if (open_ := (low >= 0) & ~(counts | summed) & (is_matrix | ~few)).any():
        names[open_], top[open_] = _likeliest_scales(x[:, open_], sites, high[open_])
    names[few & ~(is_matrix & (high > low))] = "unchanged"
    names[summed], names[counts] = "composition", "counts"
    names = np.where(given == "", names, given)
    _refuse_misfits(given, columns, low, high)
    top[given != ""] = np.inf
    top[names == "fraction"], top[names == "percentage"] = 1, 100
    bounds = np.array([np.where(low >= 0, 0, -np.inf), top])
    size = np.maximum(-low, high)
    bounds[:, (low < 0) & (size > 0.9) & (size <= 1)] = [[-1], [1]]
    bounds[:, given == "real"] = [[-np.inf], [np.inf]]
    depths = np.nansum(x[:, counts], 1) * (counts.sum() >= _MIN_COUNTED)
    whole &= (given == "") | counts | summed
    codes = np.zeros(0) if told.codes is not None else np.union1d(raw[found], USUAL_CODES)
    piles = _piles(np.where(counts | summed | few | ((x == 0) & (low >= 0)), np.nan, x))
    ranges = np.array([low, high])
    named = np.array([code for code in told.codes or () if code % 1 == 0], float)
    return Kinds(names, bounds, piles, whole, sums, ranges, codes, named, float(depths.mean()))


def _are_levels(x: np.ndarray) -> np.ndarray:
    """Marks the columns of a few values that all repeat, such as 0, 0.5 and 1, or doses."""
    distinct = 1 + (np.diff(np.sort(x, 0), axis=0) > 0).sum(0)
    return (distinct <= _MAX_LEVELS) & ((np.abs(x) > 0).sum(0) >= _MAX_LEVELS * distinct)


def _piles(x: np.ndarray) -> np.ndarray:
    """Finds each column's value that is far commoner than any other, or a ceiling or floor, or NaN.

    Shifted, it would become a number of each site's own, and mark the site as it did not before.
    """
    least, ordered = max(_PILED_ROWS, int(_PILED_SHARE * len(x))) - 1, np.sort(x, 0)
    piles = np.full(x.shape[1], np.nan)
    for column in np.flatnonzero((ordered[least:] == ordered[:-least]).any(0)):
        values, counts = np.unique(x[~np.isnan(x[:, column]), column], return_counts=True)
        if len(values) > 2 and counts.max() >= _PILED * np.sort(counts)[-2]:
            piles[column] = values[counts.argmax()]
        elif len(values) > 2 and (tied := [end for end in (-1, 0) if counts[end] > least]):
            piles[column] = values[tied[0]]
    return piles


def _given(columns: Sequence[str], named: Mapping[str, str]) -> np.ndarray:
    """Gives each column's kind as the user names it, or "". Of two patterns the later holds."""
    given = dict.fromkeys(columns, "")
    for pattern, kind in named.items():
        if kind not in KINDS:
            raise UnbraidError(f"There is no kind of column {kind!r}. {suggestion(kind, KINDS)}")
        if not (fitting := matching(columns, [pattern])):
            raise UnbraidError(
                f"{pattern!r} is to be of the kind {kind}, but fits no column of numbers. "
                f"{suggestion(pattern, columns)}"
            )
        given |= dict.fromkeys(fitting, kind)
    return np.array([given[name] for name in columns], "U11")


def _refuse_misfits(
    given: np.ndarray, columns: Sequence[str], low: np.ndarray, high: np.ndarray
) -> None:
    tops = np.array([_TOPS.get(kind, np.inf) for kind in given])
    bounded = ~np.isin(given, ("", "real", "unchanged"))
    for column in np.flatnonzero(bounded & ((low < 0) | (high > tops)))[:1]:
        raise UnbraidError(
            f"The column {columns[column]!r} runs from {low[column]:g} to {high[column]:g}, so it "
            f"cannot be of the kind {given[column]}. Name another, such as real."
        )


def _are_counts(x: np.ndarray, is_matrix: bool) -> np.ndarray:
    """Marks counts: many columns of whole numbers that vary at least as Poisson's law has it."""
    known = np.ma.masked_invalid(x)
    low, high, mean, variance = (
        part.filled(0) for part in (known.min(0), known.max(0), known.mean(0), known.var(0))
    )
    rows, whole = known.count(0), ~(x > np.floor(x)).any(0) & (low >= 0) & (high > 0)
    narrow = chi2.cdf(rows * variance / mean.clip(1e-9), rows - 1) < 1e-3
    # Small counts tail off, where categories end at their last.
    capped = poisson.cdf(high, mean.clip(0)) ** rows < 1e-3
    codes = (high - low < _CODE_SPAN) & (narrow | capped)
    counts = whole & ~codes & (high > 1)
    others = (high > low) & ~counts & (codes | ~whole)
    if counts.sum() < max(_MIN_COUNTED, 2 * others.sum()):
        return np.zeros(len(counts), bool)
    # Laboratory values and volumes are whole too, but are seldom near 0, and vary less.
    variation = np.median(np.sqrt(variance[counts]) / mean[counts])
    wide = counts.sum() >= 10 * _MANY or variation > (0.25 if counts.sum() >= _MANY else 0.5)
    graded = np.mean(high[counts] == high[counts].max()) > 0.5  # as answers on one scale are
    unlike = graded or narrow[counts].mean() > 0.5 or np.median(mean[counts]) > _MAX_COUNT
    if unlike or not (is_matrix or wide or np.mean(low[counts] <= 2) >= 0.5):
        return np.zeros(len(counts), bool)
    return whole if is_matrix else counts


def _likeliest_scales(
    x: np.ndarray, sites: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the kinds and upper bounds of columns that are never negative.

    Each gets the scale on which it is most like a shift for each site plus normal noise, by Box and
    Cox's (1964) likelihood. The prior is fitted to all columns, so that those which show little go
    with the others.
    """
    top = np.where(high <= 1, 1, np.inf)
    if (near := (high > _NEAR_100) & (high <= 100)).any():
        near = high <= 100 if high.max() <= 100 else near
        own = np.where((x[:, near] > 0) & (x[:, near] < 100), x[:, near], np.nan)
        rivals = np.maximum(_fit(own, 0 * own, sites).sum(), _bent_fit(own, np.inf, sites).sum())
        top[near & (_bent_fit(own, 100, sites).sum() > rivals)] = 100
    x = np.where((x > 0) & (x < top), x, np.nan)
    shares = likelihoods = softmax([_fit(x, 0 * x, sites), _bent_fit(x, top, sites)], 0)
    for _ in range(50):
        shares = likelihoods * (shares.sum(1, keepdims=True) + 0.5)
        shares /= shares.sum(0)
    bent = np.select([top == 1, top == 100], ["fraction", "percentage"], "positive")
    wide = np.ma.masked_invalid(np.log(x) - np.log1p(-x / top)).std(0).filled(0) > _NARROW
    return np.where((shares[1] > shares[0]) & wide, bent, "real"), top


def _bent_fit(x: np.ndarray, top: np.ndarray | float, sites: np.ndarray) -> np.ndarray:
    """Gives `_fit` on the logit scale up to `top`, or on the log scale where that is infinite."""
    logs, room = np.log(x), np.log1p(-x / top)
    return _fit(logs - room, -logs - room, sites)


def _fit(scaled: np.ndarray, log_slopes: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Gives each column's log-likelihood on this scale, but for a constant."""
    count, known = sites.max() + 1, ~np.isnan(scaled)
    squares = np.nansum(np.square(centred_by(scaled, sites)), 0)
    free = known.sum(0) - (means_by(1.0 * known, sites, count) > 0).sum(0)
    slope = np.nansum(log_slopes, 0) / known.sum(0).clip(1)
    return np.where(squares > 0, free * (slope - np.log(squares.clip(1e-300)) / 2), 0)
