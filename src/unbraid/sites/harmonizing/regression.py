"""Weighted least squares for many columns at once, each with its own weights."""

import numpy as np
from scipy import sparse

from unbraid.core.grouping import members

_BLOCK_VALUES = 2**23  # a cap on memory
# Where a class or a covariate cannot be told from the site, this gives their effect to the site.
# Both are numerical, and far smaller than the sums that they are added to.
_RIDGE, _TINY = 1e-4, 1e-9


def basis_of(design: np.ndarray) -> np.ndarray:
    """Gives orthonormal columns that span those of a design, whose values are about 1 in size."""
    vectors, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return vectors[:, sizes > 1e-6]


def regress(
    x: np.ndarray, weights: np.ndarray, groups: np.ndarray, sites: np.ndarray, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fits x = the group's effect + the site's + design @ slopes, and gives those three.

    `x` is (N, F) without NaN, and `weights` are (N, F) or (N, 1). The groups are solved for in
    closed form, so there may be thousands.
    """
    by_group, count = members(groups), sites.max() + 1
    terms = sparse.vstack([members(sites), sparse.csr_array(design.T)], format="csr")
    rows, size = [terms[[n]] for n in range(terms.shape[0])], terms.shape[0]
    products = sparse.vstack([terms * row for row in rows] + [by_group * row for row in rows])
    ridge = np.where(np.arange(size) < count, 0, _RIDGE)
    effects, slopes = np.empty((by_group.shape[0], x.shape[1])), np.empty((size, x.shape[1]))
    step = x.shape[1] if weights.shape[1] == 1 else max(1, _BLOCK_VALUES // products.shape[0])
    for start in range(0, x.shape[1], step):
        block = np.s_[:, start : start + step]
        sums, weighted = (products @ weights[block]).T, weights[block] * x[block]
        gram = sums[:, : size**2].reshape(-1, size, size)
        cross = sums[:, size**2 :].reshape(len(sums), size, -1)  # (columns, terms, groups)
        totals = (1 + _RIDGE) * (by_group @ weights[block]).T[:, None] + _TINY
        gram = gram + np.eye(size) * (ridge * gram + _TINY) - (cross / totals) @ cross.mT
        means = (by_group @ weighted).T[..., None] / totals.mT
        found = np.linalg.inv(gram) @ ((terms @ weighted).T[..., None] - cross @ means)
        slopes[block] = found[..., 0].T
        effects[block] = (means - (cross / totals).mT @ found)[..., 0].T
    return effects, slopes[:count], slopes[count:]
