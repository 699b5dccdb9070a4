"""How far a column moves a model's answers, in the way that a shortcut does.

By Bayes' rule, a model that uses a shortcut adds log p(class | site) to its log-odds, whatever the
true class. A site that is harder, or that training saw too little of, moves each class in a way of
its own. So the shift counts only what the classes share.
"""

import math

import numpy as np
from scipy.stats import chi2

from unbraid.core.grouping import centred_by, numbered
from unbraid.sites.harmonizing.regression import basis_of

_LEAST = 1e-6  # of a probability, below which float32 has lost its complement
_MAX_CLASSES = 7  # as in PACS, on which the least shift that counts was set
_PRIOR_ROWS = 5  # so that a class of a few samples does not decide the shift
_MOST = 10.0  # where the answers follow the column exactly, the shift has no end
_DISAGREE = 0.025  # the level at which the classes' shifts count as different


def log_odds(shares: np.ndarray) -> np.ndarray:
    """Gives the centred logarithms of (N, K) probabilities."""
    logs = np.log(shares.clip(_LEAST))
    return np.asarray(logs - logs.mean(1, keepdims=True))


def shared_shift(scores: np.ndarray, design: np.ndarray, whole: np.ndarray, y: np.ndarray) -> float:
    """Gives twice Cohen's f, or his d between one level and the rest, if that is larger.

    The truth is taken out of the (N, D) scores and the (N, Q) design, but not out of the `whole`
    design. By that, the shift does not shrink as the confounding grows.
    """
    pushes = np.square(design.T @ scores) / np.square(design).sum(0).clip(1e-9)[:, None]
    # A push towards one of many classes, or by one rare level, must not be lost among the rest.
    axes = np.argsort(-pushes.sum(0))[:_MAX_CLASSES]
    scores, tries = scores[:, axes], scores.shape[1] / len(axes)
    shift = _shift(scores, design, whole, y, tries)
    if not len(levels := np.flatnonzero(np.isin(whole, (0, 1)).all(0))):
        return shift
    one, tries = levels[[pushes[levels].sum(1).argmax()]], tries * max(1, len(levels) - 1)
    return max(shift, _shift(scores, design[:, one], np.array([[0.0], [1]]), y, tries))


def _shift(
    scores: np.ndarray, design: np.ndarray, whole: np.ndarray, y: np.ndarray, tries: float
) -> float:
    """Gives twice Cohen's f, less what chance adds to the largest of so many `tries`."""
    # A class whose answers hardly vary could not have shown a shift, as in a logistic model.
    spreads = np.sqrt(np.bincount(y, np.square(scores).sum(1)) / np.bincount(y))
    if not (varies := spreads[y] > 1e-6 * spreads.max()).any():
        return 0.0
    scale = np.sqrt(np.square(scores).sum(1).mean())
    scores, design = scores[varies] / spreads[y[varies], None], design[varies]
    design, y = design * spreads[y[varies], None] / scale, numbered(y[varies])
    if not (basis := basis_of(design)).size:
        return 0.0
    each = [(basis[rows], scores[rows]) for rows in (y == k for k in range(y.max() + 1))]
    sums = np.array([x.T @ answers for x, answers in each])
    own = [basis_of(x).T @ answers for x, answers in each]
    pooled, separate = np.square(sums.sum(0)).sum(), sum(np.square(one).sum() for one in own)
    count, free = basis.shape[1], sum(map(len, own))
    noise = max(np.square(scores).sum() - separate, 1e-9) / max(1, len(y) - len(own) - free)
    shared, axes = pooled - count * noise, max(1, scores.shape[1] - 1)
    # Once more with the classes counting alike, or a small one could not speak against a large one.
    masses = np.array([x.T @ x for x, _ in each])
    alike = np.linalg.inv(masses + _PRIOR_ROWS / len(y) * np.eye(count))
    alike = np.linalg.solve((alike @ masses).sum(0), alike)
    evened = np.square((alike @ sums).sum(0)).sum() - noise * (alike @ masses * alike).sum()
    chance = noise * chi2.isf(_DISAGREE, (free - count) * axes) / axes if free > count else np.inf
    if (between := separate - pooled) > chance:
        # The products of different classes' shifts estimate the square of the one they share.
        overlap = 1 - np.square(masses).sum() / count
        products = (pooled - np.square(sums).sum()) / overlap
        shared += (1 - chance / between) * (products - shared)
    shared = min(shared, evened) - 2 * math.log(tries) * noise
    slopes = np.linalg.lstsq(design, basis @ sums.sum(0), 1e-9)[0]
    spread = np.square(centred_by(whole, np.zeros(len(whole), int)) @ slopes).sum(1).mean()
    return min(_MOST, 2 * math.sqrt(max(shared, 0) / max(pooled, 1e-300) * spread / noise))
