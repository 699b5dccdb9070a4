"""Whether a label or a covariate shows an effect within the sites, and in which columns.

Keeping an effect that is only noise would write that noise between the sites, where it passes for
a finding (Nygaard, Rødland and Hovig, 2016).
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from unbraid.core.grouping import centred_by, means_by
from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.regression import basis_of

# The two tests together have the customary level of 1%. The grids were chosen by judgement.
_LEVEL = 0.005  # of each of the two tests
_SIZES = (1, 4, 16, 64)  # numbers of leading components
_SHAPES = np.array([1, 0.4, 0.2, 0.1, 0.03])  # of the p-values' beta densities; 1 is no effect


def evidence(
    features: np.ndarray, sites: np.ndarray, units: np.ndarray, blocks: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Gives for each (N, Q) block of a design the (F,) probabilities that it affects each column.

    They are all 0 unless the table as a whole shows the block, beyond the sites and the earlier
    blocks that it shows. The rows of one of the `units` count as one.
    """
    count = units.max() + 1
    rest = means_by(np.nan_to_num(centred_by(features, sites)), units, count)
    sizes, found = np.linalg.norm(rest, axis=0), []
    known = basis_of(means_by(np.eye(sites.max() + 1)[sites], units, count))
    for block in blocks:
        own, rest = (x - known @ (known.T @ x) for x in (means_by(block, units, count), rest))
        varies, basis = np.linalg.norm(rest, axis=0) > 1e-6 * sizes, basis_of(own)
        found.append(probabilities := np.zeros(len(sizes)))
        if 0 < basis.shape[1] < (free := count - known.shape[1]) and varies.any():
            probabilities[varies] = _probabilities(rest[:, varies], basis, free)
        if probabilities.any():
            known = np.hstack([known, basis])
    return found


def _probabilities(rest: np.ndarray, basis: np.ndarray, free: int) -> np.ndarray:
    """Gives each column's probability of an effect along the orthonormal `basis`.

    That and `rest` lie in a space of `free` dimensions.
    """
    rest, tested = rest / np.linalg.norm(rest, axis=0), basis.shape[1]
    shares = np.square(basis.T @ rest).sum(0)
    p = stats.beta.sf(shares, tested / 2, (free - tested) / 2).clip(1e-100)
    return non_null(p) * (min(len(p) * p.min(), _together(rest, basis, free)) < _LEVEL)


def _together(rest: np.ndarray, basis: np.ndarray, free: int) -> float:
    """Gives the p-value of Pillai's trace on the leading components, as columns may correlate."""
    scores = components(rest, min(_SIZES[-1], max(1, (free - 1) // 2)))[0]
    traces = np.square(basis.T @ (scores / np.linalg.norm(scores, axis=0))).sum(0).cumsum()
    sizes, tested = np.unique(np.minimum(_SIZES, len(traces))), basis.shape[1]
    least, most = np.minimum(sizes, tested), np.maximum(sizes, tested)
    p = stats.beta.sf(traces[sizes - 1] / least, least * most / 2, least * (free - most) / 2)
    return float(len(p) * p.min())


def non_null(p: np.ndarray) -> np.ndarray:
    """Gives one less the local false discovery rate, from a mixture fitted to the p-values."""
    densities = _SHAPES * p[:, None] ** (_SHAPES - 1)
    weights = np.ones(len(_SHAPES))
    for _ in range(100):
        weights = weights * ((1 / (densities @ weights)) @ densities)
    return 1 - weights[0] / (densities @ weights)
