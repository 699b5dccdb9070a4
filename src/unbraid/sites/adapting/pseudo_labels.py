"""Which of a site's pictures self-training may learn from, and at which sites it may."""

import numpy as np
from scipy.special import softmax

from unbraid.sites.adapting.deciding import MIN_ROWS, Decided
from unbraid.sites.adapting.em import SiteFit
from unbraid.sites.adapting.novelty import centres_of, novelty
from unbraid.sites.effects import SiteEffects

_MIN_PREDICTED = 4  # pictures of every class, or training might wear one away
_SCALINGS = 200


def pseudo_labels(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the (N, classes) probabilities to learn, and each row's chance of being drawn.

    The surer half of each predicted class is drawn, by the square root of the class's size. Drawn
    evenly, a class that the site lacks would grow from its few mistakes.
    """
    shares = softmax(logits, 1)
    y, sureness = shares.argmax(1), shares.max(1)
    medians = {one: np.median(sureness[y == one]) for one in np.unique(y)}
    kept = sureness >= [medians[one] for one in y]
    chances = kept / np.sqrt(np.bincount(y, kept)[y])
    return shares, chances / chances.sum()


def offsets_against_drift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Gives what to add to self-trained logits, so that class shares move only towards even ones.

    On X-rays self-training ranked no better, and only drifted towards one class.
    """
    old, new = (softmax(logits, 1).mean(0) for logits in (before, after))
    wanted = new.clip(np.minimum(old, 1 / len(old)), np.maximum(old, 1 / len(old)))
    offsets = np.zeros(len(old))
    for _ in range(_SCALINGS):  # as in Sinkhorn's algorithm
        offsets += np.log(wanted / wanted.sum() / softmax(after + offsets, 1).mean(0))
    return offsets


def decided_on(
    effects: SiteEffects, z: np.ndarray, logits: np.ndarray, subjects: np.ndarray
) -> Decided:
    """Allows self-training at a site that is new, and where every class is predicted.

    Its fit says where the site's whitened rows `z` gather, and gets its offsets after training.
    """
    if len(z) < MIN_ROWS:
        return Decided("few")
    if not novelty(effects, z, subjects).is_new:
        return Decided("alike")
    if np.bincount(logits.argmax(1), minlength=logits.shape[1]).min() < _MIN_PREDICTED:
        return Decided("ambiguous")
    fit = SiteFit(centres_of(effects, z), np.zeros(1), weights=np.zeros((z.shape[1], 1)))
    return Decided("adapted", "self-training", fit)
