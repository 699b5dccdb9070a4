"""An embedding of cells in which the sites mix within each type, after Harmony.

Korsunsky et al. (2019) alternate between soft clusters that favour a mix of sites, and taking each
site's offset out of each cluster.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from unbraid.core.grouping import means_by, members
from unbraid.sites.harmonizing.components import components

# The fewest rows to embed, the components, and the rows for each cluster up to a cap. Chosen by
# judgement.
MIN_ROWS, SIZE = 200, 20
_ROWS_A_CLUSTER, _MAX_CLUSTERS = 30, 100
# The customary total of a cell's counts, and the value above which a table is taken, by judgement,
# to hold no logarithms.
_DEPTH, _MAX_LOGARITHM = 1e4, 30
# Caps on time: rounds of correction and of clustering. Each sweep updates the rows in blocks.
_ROUNDS, _SWEEPS, _BLOCKS = 10, 4, 20
_SOFTNESS, _DIVERSITY, _RIDGE = 0.1, 2.0, 1.0  # the paper's sigma, theta and lambda


def embedded(
    x: np.ndarray, sites: np.ndarray, are_counts: bool, further: Iterable[np.ndarray] = ()
) -> np.ndarray:
    """Gives (N, 20) principal components of rows in a shuffled order, with their sites mixed.

    The components are those of `x`, and any `further` rows follow it. The columns are not scaled,
    or components that are given as columns would all weigh the same.
    """

    def normalised(x: np.ndarray) -> np.ndarray:
        return x * (_DEPTH / np.nansum(x, 1, keepdims=True).clip(1)) if are_counts else x

    x = normalised(x)
    bent = np.log1p if np.nanmin(x) >= 0 and np.nanmax(x) > _MAX_LOGARITHM else np.asarray
    centre = means_by(x := bent(x), np.zeros(len(x), int), 1)
    scores, axes = components(np.nan_to_num(x - centre), SIZE)
    others = (np.nan_to_num(bent(normalised(part)) - centre) @ axes for part in further)
    z = first = np.vstack([scores, *others])
    count, by_site = min(_MAX_CLUSTERS, len(z) // _ROWS_A_CLUSTER), members(sites)
    centres = KMeans(count, n_init=1, random_state=0).fit(normalize(z)).cluster_centers_
    for _ in range(_ROUNDS):
        shares, centres = _clustered(normalize(z), centres, sites)
        sizes = by_site @ shares
        z = first.copy()
        for cluster, size in zip(shares.T, sizes.T, strict=True):
            means = by_site @ (cluster[:, None] * first) / size[:, None].clip(1e-12)
            trust = size / (size + _RIDGE)
            offsets = trust[:, None] * (means - np.average(means, 0, trust + 1e-12))
            z -= cluster[:, None] * offsets[sites]
    return z


def _clustered(
    unit: np.ndarray, centres: np.ndarray, sites: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each row's (N, K) shares in the clusters, and their new centres."""
    usual, count = np.bincount(sites)[:, None] / len(sites), sites.max() + 1
    blocks = [np.s_[n::_BLOCKS] for n in range(_BLOCKS)]
    shares = np.empty((len(unit), len(centres)))
    for block in blocks:  # which spares the memory of whole copies
        shares[block] = softmax(2 * unit[block] @ normalize(centres).T / _SOFTNESS, 1)
    found = members(sites) @ shares
    for _ in range(_SWEEPS):
        centres = normalize(shares.T @ unit)
        # All rows at once would overshoot, since each reacts to the same shortage.
        for block in blocks:
            by_site = members(sites[block], count)
            found -= by_site @ shares[block]
            expected = usual * found.sum(0)
            shortage = np.log((2 * expected + 1) / (found + expected + 1))
            nearness = 2 * unit[block] @ centres.T / _SOFTNESS
            shares[block] = softmax(nearness + _DIVERSITY * shortage[sites[block]], 1)
            found += by_site @ shares[block]
    return shares, centres
