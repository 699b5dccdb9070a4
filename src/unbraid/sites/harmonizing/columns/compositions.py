"""Finding the columns that are parts of a whole, and giving their rows back their sums."""

import numpy as np

# Chosen by judgement.
_MAX_OTHERS, _STEADIER = 30, 0.03  # columns beside the parts; the variance that each must add
_OF_SUM, _OF_PART = 0.005, 0.02  # how far a usual sum may be off, beside itself and the widest part
_MIN_COMPLETE = 5  # rows without a gap; with fewer, all rows are used and gaps count as 0


def find_sums(x: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Gives the (F,) number from 1 of each column's composition, or 0 for others, such as age."""
    found, columns = np.zeros(len(allowed), int), np.flatnonzero(allowed)
    complete = ~np.isnan(x[:, columns]).any(1)
    x = np.nan_to_num((x[complete] if complete.sum() >= _MIN_COMPLETE else x)[:, columns])
    centred, kept = x - x.mean(0), np.ones(len(columns), bool)
    squares, total = np.square(centred).sum(0), centred.sum(1)
    for _ in range(min(_MAX_OTHERS, len(columns) - 2)):
        gains = (2 * total @ centred - squares) * kept
        if gains.max() <= _STEADIER * total @ total:
            break
        kept[gains.argmax()], total = False, total - centred[:, gains.argmax()]
    if kept.sum() < 2:
        return found
    # Where several stand side by side, the running sum is steady at the end of each.
    sums = x[:, kept].cumsum(1)
    usual = np.median(sums, 0)
    off = np.median(np.abs(sums - usual), 0)
    steady = off < np.minimum(_OF_SUM * usual, _OF_PART * x[:, kept].std(0).max())
    if steady[-1]:
        levels = np.round(100 * usual / usual[-1])
        among = (np.flatnonzero(steady & (levels == n)) for n in set(levels[steady]) - {0, 100})
        ends = sorted(own[np.square(sums - usual)[:, own].sum(0).argmin()] for own in among)
        found[columns[kept]] = 1 + np.searchsorted(ends, np.arange(kept.sum()))
    return found


def closed(before: np.ndarray, after: np.ndarray, whole: bool) -> np.ndarray:
    """Scales each row to the sum that it had. Whole numbers stay whole, and at least 1."""
    totals = before.sum(1, keepdims=True)
    after = after * (totals / np.maximum(after.sum(1, keepdims=True), 1e-300))
    if not whole:
        return after
    ones = before > 0
    spare, left = (after - 1).clip(1e-9) * ones, totals - ones.sum(1, keepdims=True)
    spare *= left / np.maximum(spare.sum(1, keepdims=True), 1e-300)
    # The largest remainders are rounded up.
    ranks = np.argsort(np.argsort(np.where(ones, -(spare % 1), 1), 1, kind="stable"), 1)
    rounded = ones + spare // 1 + (ranks < left - (spare // 1).sum(1, keepdims=True))
    return np.where((before % 1 == 0).all(1, keepdims=True), rounded, after)
