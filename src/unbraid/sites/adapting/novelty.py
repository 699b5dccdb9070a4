"""How far new samples lie from the training data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import means_by
from unbraid.core.seeds import at_most
from unbraid.sites.effects import SiteEffects, distances

# A cap on time, since all pairs of rows are compared, and the fewest rows that can show a shift.
_MAX_ROWS, _MIN_ROWS = 1000, 8
# The shift and the scatter, in standard deviations, from which rows are new, and the standard
# errors that the shift must pass. With the fewest rows, they were chosen by judgement.
_SHIFTED, _SCATTERED, _SURE = 0.22, 2.0, 4.0


class Novelty(NamedTuple):
    """Two distances from the training data, in its standard deviations, for an average feature.

    Attributes:
        shift: of the rows together, each from its nearest class at a training site.
        scatter: of the median row from that class. It is about 1 for rows like training's.
        is_new: they are clearly from none of the training sites.
    """

    shift: float
    scatter: float
    is_new: bool


def novelty(
    effects: SiteEffects, z: np.ndarray, subjects: np.ndarray, more: Sequence[np.ndarray] = ()
) -> Novelty:
    """Measures how far whitened rows lie from the training data.

    The shift is net of what chance, and the error in the means, would give.

    `more` holds the centres of other sites that count as known.
    """
    few, means = at_most(np.arange(len(z)), _MAX_ROWS), np.vstack([*effects.fitted.means, *more])
    z, subjects = z[few], subjects[few]
    nearest, (count, width) = distances(z, means).argmin(1), z.shape
    products = (z - means[nearest]) @ (z - means[nearest]).T / width
    scatter = float(np.median(np.diag(products)) ** 0.5)
    # Two rows of one subject agree by themselves, so they are paired only if there is no other.
    units = len(set(subjects))
    pairs = products[np.triu((subjects[:, None] != subjects) | (units == 1), 1)]
    if count < _MIN_ROWS:
        return Novelty(0.0, scatter, scatter > 2 * _SCATTERED)
    shares = np.bincount(nearest, minlength=len(means))[: effects.counts.size] / count
    squared = max(0.0, pairs.mean() - shares**2 @ effects.fitted.error_variances.ravel())
    shifted = squared > max(_SHIFTED**2, _SURE * pairs.std() / max(1, math.comb(units, 2)) ** 0.5)
    return Novelty(squared**0.5, scatter, bool(shifted or scatter > _SCATTERED))


def centres_of(effects: SiteEffects, z: np.ndarray) -> np.ndarray:
    """Gives the means of whitened rows, grouped by their nearest class once they are centred."""
    classes = effects.fitted.means.mean(0)
    nearest = distances(z - z.mean(0), classes - classes.mean(0)).argmin(1)
    return means_by(z, nearest, len(classes))[np.unique(nearest)]
