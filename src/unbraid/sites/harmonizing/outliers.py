"""Cutting wild values before anything is estimated, so that one does not move its whole site."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from unbraid.core.grouping import numbered

# Where values are cut. "Sensitivity" in benchmarks/RESULTS.md tries other values.
_FENCE = 4  # times the range of the middle 80%, beyond it: for normal data, 11 standard deviations
_COUNTS_FENCE = 10  # times one more than a site's ninth decile


def cells_within(sites: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Groups the rows to winsorise together. A rare class with enough rows may lie far out."""
    cells = numbered(sites, groups)
    return cells if len(sites) > 3 * cells.max() else sites


def winsorised(
    scaled: np.ndarray, sites: np.ndarray, counts: Any = False, depths: Any = 1.0
) -> np.ndarray:
    """Cuts values of (N, F) rows far from their site's. `counts` go with the (N, 1) depths."""
    x, middle = scaled / np.where(counts, depths, 1), np.empty(scaled.shape)
    for site in np.unique(sites):
        middle[sites == site] = np.where(counts, *_deciles(x[sites == site], 9, 5))
    low, high = _deciles(x - middle, 1, 9)
    reach = np.where(high > low, _FENCE * (high - low), np.inf)
    most = np.where(counts, _COUNTS_FENCE * (middle + 1) * depths, middle + high + reach)
    return scaled.clip(np.where(counts, 0, middle + low - reach), most)


def _deciles(x: np.ndarray, *deciles: int) -> Iterator[np.ndarray]:
    """Gives each column's deciles without its gaps, rounded inwards so that none is an outlier."""
    ordered, last = np.ascontiguousarray(x.T), ((~np.isnan(x)).sum(0) - 1).clip(0)
    ordered = np.sort(ordered)  # several times faster than down the columns
    for decile in deciles:
        places = (np.ceil if decile < 5 else np.floor)(last * decile / 10)
        yield ordered[np.arange(len(ordered)), places.astype(int)]
