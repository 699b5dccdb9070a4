"""Scaling logits so that a probability of 0.8 is right four times in five."""

import numpy as np
from scipy.special import log_softmax, softmax

_SCALES = np.geomspace(0.02, 20, 70)
_STRENGTHS = np.linspace(0, 1, 11)


def inverse_temperature(logits: np.ndarray, y: np.ndarray) -> float:
    """The factor with the lowest Brier score on these rows, which must not have trained.

    Every class counts alike. As in Platt's method the targets stop short of 1, so that a few rows
    without a mistake do not make the model certain.
    """
    doubt, weights = 1 / (len(y) + 2), 1 / np.bincount(y)[y]
    target = np.eye(logits.shape[1])[y] * (1 - doubt) + doubt / logits.shape[1]
    errors = [weights @ np.square(softmax(s * logits, 1) - target).sum(1) for s in _SCALES]
    return float(_SCALES[np.argmin(errors)])


def offset_strength(logits: np.ndarray, offsets: np.ndarray, y: np.ndarray) -> float:
    """How much of the groups' offsets the logits still lack, for data like the training data."""
    rows = np.arange(len(y))
    fits = [log_softmax(logits + share * offsets, 1)[rows, y].mean() for share in _STRENGTHS]
    return float(_STRENGTHS[np.argmax(fits)])
