"""Each site's spread: how much wider or narrower its noise is than that of the others."""

import numpy as np
from scipy.special import digamma

from unbraid.core.grouping import centred_by, means_by, numbered

# Where values are cut, the fewest rows or subjects for a variance, and the most that a spread may
# differ from the pooled one. "Sensitivity" in benchmarks/RESULTS.md tries other values.
WILD = 4.0  # standard deviations, beyond which a value neither counts nor is stretched further
_MIN_ROWS, _MAX_RATIO = 3, 4.0


def pooled_deviations(noise: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Gives the (F,) pooled deviations of rows about their sites' means, with NaN for gaps."""
    rows = means_by(1.0 * ~np.isnan(noise), sites, sites.max() + 1) * np.bincount(sites)[:, None]
    free = (rows - 1).clip(0).sum(0)
    deviations = np.full(noise.shape[1], np.inf)
    for _ in range(2):
        squares = np.nansum(np.minimum(np.abs(noise), WILD * deviations) ** 2, 0)
        deviations = np.sqrt(squares / free.clip(1))
    return deviations


def within_parts(noise: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Centres a site's (N, F) rows of `shared` subjects, and the others, each on their own.

    What sets the two apart is real, and would make the site seem wide.
    """
    if shared.all() or not shared.any() or len(noise) <= _MIN_ROWS:
        return noise
    return centred_by(noise, 1 * shared) * np.sqrt((len(noise) - 1) / (len(noise) - 2))


def spread_of(noise: np.ndarray, deviations: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Gives a site's (F,) deviations as multiples of the pooled ones, from its centred rows."""
    rows = (~np.isnan(noise)).sum(0)
    used = (rows >= _MIN_ROWS) & (deviations > 0) & (np.nansum(np.abs(noise), 0) > 0)
    if not used.any():
        return np.ones(len(used))
    squares, free = np.square(noise[:, used] / deviations[used]), rows[used] - 1
    # A site that is wider all round has no wild values for that.
    squares = np.minimum(squares, WILD**2 * max(1, 2 * np.nanmedian(squares)))
    means = np.nanmean(squares, 0)
    logs = np.log(means * (free + 1) / 2) - digamma(free / 2)
    errors = _error(squares / means, numbered(subjects)) * len(noise) / (free - 0.9) + 1e-12
    centre = np.average(logs, weights=1 / (errors + logs.var()))
    # Without half the noise: all of it is best on normal data, and none on real tables.
    prior, result = max(0, logs.var() - np.median(errors) / 2), np.zeros(len(used))
    result[used] = centre + (logs - centre) * prior / (prior + errors)
    return np.exp(result / 2).clip(1 / _MAX_RATIO, _MAX_RATIO)


def _error(ratios: np.ndarray, subjects: np.ndarray) -> float:
    """Gives the variance of the mean of a column's squares, which come as multiples of that mean.

    The columns are drawn to their common spread, so only what they do not share is noise.
    """
    apart = ratios - means_by(ratios.T, np.zeros(ratios.shape[1], int), 1).T
    # Few rows understate the tails, which are taken to be at least a normal distribution's.
    variance = np.nanvar(apart) * max(1, 2 / (np.nanvar(ratios) + 1e-12)) / len(ratios)
    if (count := subjects.max() + 1) < _MIN_ROWS:
        return float(variance)
    return float(max(variance, means_by(apart, subjects, count).var() / count))
