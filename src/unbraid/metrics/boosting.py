"""scikit-learn's default GradientBoostingClassifier, on the compiled trees of `trees`.

The estimator is part of DCI's definition, and other libraries' boosting shifts the score by up to
0.1. This is the same algorithm; only the tie-breaking between equal splits differs.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from unbraid.core.seeds import stream
from unbraid.metrics.trees import add_tree, sorted_code

_ROUNDS, _RATE = 100, 0.1


class Boosted(NamedTuple):
    """Each dimension's importance, and the predicted factor for both sets of points."""

    importance: np.ndarray
    train_guesses: np.ndarray
    test_guesses: np.ndarray


def boost(code: np.ndarray, factor: np.ndarray, test_code: np.ndarray, seed: int) -> Boosted:
    """Fits the trees to one factor, from the (N, D) code."""
    values, classes = np.unique(factor, return_inverse=True)
    count, rng, points = len(factor), stream(seed, "boosting"), sorted_code(code, test_code)
    targets = classes == np.arange(len(values))[:, None]  # class, point
    scores = np.log(targets.mean(1, keepdims=True)).repeat(count + len(test_code), axis=1)
    binary = len(values) == 2  # one logistic tree a round, for the second class
    rate = _RATE if binary else _RATE * (len(values) - 1) / len(values)
    importance, shares = np.zeros(code.shape[1]), np.empty(targets.shape)
    for _ in range(_ROUNDS):
        known = scores[:, :count]
        if binary:
            expit(known - known[0], out=shares)
        else:  # a softmax in place, which takes half the time of SciPy's
            np.exp(np.subtract(known, known.max(0), out=shares), out=shares)
            shares /= shares.sum(0)
        for k in range(int(binary), len(values)):
            turns = rng.permutation(len(importance))
            add_tree(points, turns, targets[k], shares[k], rate, scores[k], importance)
    guesses = values[scores.argmax(0)]
    return Boosted(importance / (importance.sum() or 1), guesses[:count], guesses[count:])
