"""How much of a site's mean is owed to its mixture of populations, and how sure that is.

A site moves each population a little differently. So the shift that its shared populations show is
inexact, and a mixture that differs by no more than that error is no reason to leave a site apart.
"""

import numpy as np

from unbraid.core.grouping import contingency_table, means_by
from unbraid.data.dataset import MISSING
from unbraid.sites.harmonizing.components import standardised
from unbraid.sites.harmonizing.regression import regress


def mixtures(
    effects: np.ndarray, populations: np.ndarray, sites: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Gives what the populations' (P, F) effects add to the (S, F) site means, beyond all sites'.

    The effects on the columns `counts` are logarithms of factors.
    """
    sizes = sizes_of(populations, sites)
    shares = np.vstack([sizes, sizes.sum(0)])
    shares /= shares.sum(1, keepdims=True).clip(1)
    means = shares @ effects
    means[:, counts] = np.log((shares @ np.exp(effects[:, counts])).clip(1e-300))
    return (means[:-1] - means[-1]) * sizes.any(1, keepdims=True)


def doubt_of_mixtures(x: np.ndarray, populations: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Gives the (S,) share of each site's `mixtures` that error explains, by James and Stein."""
    sizes = sizes_of(populations, sites)
    shared = sizes * ((sizes > 0).sum(0) > 1)
    if not shared.any():
        return np.zeros(len(sizes))
    within, means = standardised(x, sites)
    joined, (site, population) = populations != MISSING, sizes.nonzero()
    cell = (sizes > 0).cumsum().reshape(sizes.shape)[sites, populations] - 1
    cells = means_by(within[joined], cell[joined], len(site)) + means[site]
    effects, shifts, _ = regress(
        cells, sizes[site, population, None], population, site, cells[:, :0]
    )
    # A residual is smaller than its error by the cell's own pull on its site and its population.
    at_site, in_population = (shared / shared.sum(n, keepdims=True).clip(1) for n in (1, 0))
    pulled = ((1 - at_site) * (1 - in_population))[site, population].clip(1e-3)
    squares = np.square(cells - effects[population] - shifts[site]).sum(1) / pulled
    errors = np.bincount(site, at_site[site, population] ** 2 * squares, len(sizes))
    found = mixtures(effects, populations, sites, np.zeros(x.shape[1], bool))
    return (errors / np.square(found).sum(1).clip(1e-300)).clip(0, 1)


def sizes_of(populations: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Counts each site's rows in each population, as (S, P)."""
    shape, joined = (sites.max() + 1, populations.max() + 1), populations != MISSING
    return 1.0 * contingency_table(sites[joined], populations[joined], shape)
