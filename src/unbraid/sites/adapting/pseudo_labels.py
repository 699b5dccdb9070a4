"""Which of a site's pictures self-training may learn from, and at which sites it may."""

import numpy as np
from scipy.special import softmax

from unbraid.sites.adapting.deciding import MIN_ROWS, Decided
from unbraid.sites.adapting.em import SiteFit
from unbraid.sites.adapting.novelty import centres_of, novelty
from unbraid.sites.effects import SiteEffects

# Every class needs so many pictures that are so sure, or training might wear it away.
_MIN_SURE, _SURE = 4, 0.9


def pseudo_labels(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the positions of the surer half of each predicted class, and their classes."""
    y, sureness = logits.argmax(1), softmax(logits, 1).max(1)
    medians = {one: np.median(sureness[y == one]) for one in np.unique(y)}
    kept = np.flatnonzero(sureness >= [medians[one] for one in y])
    return kept, y[kept]


def decided_on(
    effects: SiteEffects, z: np.ndarray, logits: np.ndarray, subjects: np.ndarray
) -> Decided:
    """Allows self-training at a site that is new, and shows every class.

    Its fit changes no logit, and only says where the site's whitened rows `z` gather.
    """
    if len(z) < MIN_ROWS:
        return Decided("few")
    if not novelty(effects, z, subjects).is_new:
        return Decided("alike")
    if (softmax(logits, 1) > _SURE).sum(0).min() < _MIN_SURE:
        return Decided("ambiguous")
    fit = SiteFit(centres_of(effects, z), np.zeros(1), weights=np.zeros((z.shape[1], 1)))
    return Decided("adapted", "self-training", fit)
