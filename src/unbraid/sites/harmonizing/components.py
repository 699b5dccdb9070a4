"""The leading principal components of a table of any size."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from unbraid.core.grouping import centred_by, means_by
from unbraid.sites.whitening import principal_axes

# A cap on time: a table that is larger both ways gets a randomised SVD.
_EXACT = 600  # rows or columns
# Where values are cut. "Sensitivity" in benchmarks/RESULTS.md tries other values.
_WILD = 6.0  # standard deviations


def components(x: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the (N, R) scores and (F, R) axes of centred rows, the largest first."""
    if min(x.shape) <= _EXACT:
        axes = principal_axes(x, most)[1][:, ::-1]
    else:
        _, sizes, rows = randomized_svd(x, most, n_iter=4, random_state=0)
        axes = rows[sizes > 1e-5 * sizes[0]].T
    return x @ axes, axes


def standardised(x: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the rows about their site's mean, and the (S, F) means about the mean of all.

    Both are in standard deviations within a site. Gaps become 0, and wild values are cut.
    """
    count, everywhere = sites.max() + 1, np.zeros(len(x), int)
    x = x - means_by(x, everywhere, 1)
    means = means_by(x, sites, count)
    within = x - means[sites]
    spread = np.sqrt(means_by(np.square(within), everywhere, 1))
    spread = np.where(spread > 1e-9 * np.abs(means).max(0), spread, np.inf)
    within = np.nan_to_num(within / spread).clip(-_WILD, _WILD)
    return centred_by(within, sites), means / spread
