"""Cutting wild values before anything is estimated, so that one does not move its whole site."""

from typing import Any

import numpy as np

from unbraid.core.grouping import numbered

_FENCE = 4  # times the range of the middle 80%, beyond it: for normal data, 11 standard deviations
_COUNTS_FENCE = 10  # times one more than a site's ninth decile


def cells_within(sites: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The rows to winsorise together. A rare class may lie far out, if it has rows to show so."""
    cells = numbered(sites, groups)
    return cells if len(sites) > 3 * cells.max() else sites


def winsorised(
    scaled: np.ndarray, sites: np.ndarray, counts: Any = False, depths: Any = 1.0
) -> np.ndarray:
    """(N, F) rows with no value far from its site's. The `counts` go with the (N, 1) depths."""
    x, middle = scaled / np.where(counts, depths, 1), np.empty(scaled.shape)
    for site in np.unique(sites):
        own = x[sites == site]
        middle[sites == site] = np.where(counts, _decile(own, 9), _decile(own, 5))
    low, high = (_decile(x - middle, decile) for decile in (1, 9))
    reach = np.where(high > low, _FENCE * (high - low), np.inf)
    most = np.where(counts, _COUNTS_FENCE * (middle + 1) * depths, middle + high + reach)
    return scaled.clip(np.where(counts, 0, middle + low - reach), most)


def _decile(x: np.ndarray, decile: int) -> np.ndarray:
    """Of each column without its gaps, rounded towards the median so that it is no outlier."""
    places = ((~np.isnan(x)).sum(0, keepdims=True) - 1).clip(0) * decile / 10
    places = np.ceil(places) if decile < 5 else np.floor(places)
    return np.take_along_axis(np.sort(x, 0), places.astype(int), 0)[0]
