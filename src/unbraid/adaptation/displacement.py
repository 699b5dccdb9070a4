"""Sites that lie so far from the training sites that the classifier is no guide to them."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from unbraid.adaptation.cells import Cells
from unbraid.groups.shifts import place

_GAIN, _GAIN_A_ROW = 6.0, 0.05  # in nats
_FAIR, _CLOSE = 1.75, (0.8, 1.25)  # variances about the shifted means, where training's is 1
_PRESENT, _ABSENT, _LOST = 0.25, 0.05, 0.4  # of an even share, and of the class's own
_FAR = 0.25  # of the gap between two classes


class Displacement(NamedTuple):
    """What one shift of all the classes says of a site.

    Attributes:
        logits: better ones, if the shift has clearly misled the classifier.
        is_ambiguous: the site lies far off and lacks classes, so a shift could as well lay one
            class on another. Or it has one class, which EM would split in two.
    """

    logits: np.ndarray | None
    is_ambiguous: bool


def displacement(cells: Cells, z: np.ndarray, logits: np.ndarray) -> Displacement:
    """From one site's whitened rows, and the classifier's logits for them."""
    means, usual = cells.fitted.means.mean(0), cells.fitted.variances.sites
    best, as_read = place(z, means, usual), place(z, means, usual, softmax(logits, 1))
    if best.variance > _FAIR:
        return Displacement(None, False)
    found, read = (np.bincount(v.argmax(1), minlength=len(means)) for v in (best.posterior, logits))
    if found.min() < max(3, _PRESENT * found.mean()):
        present = found > _ABSENT * found.mean()
        return Displacement(None, present.sum() == 1 or (not present.all() and best.reach > _FAR))
    # Real sites seldom differ by a shift alone, so a fair fit counts only if a class went missing.
    trusted = _CLOSE[0] < best.variance < _CLOSE[1] or (read < _LOST * found).any()
    better = best.fit - as_read.fit > _GAIN + _GAIN_A_ROW * len(z)
    return Displacement(best.logits if trusted and better else None, False)
