"""Scores of a classifier, and of what a code gives away."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, roc_auc_score

from unbraid.core.errors import UnbraidError
from unbraid.core.grouping import numbered
from unbraid.core.seeds import stream
from unbraid.metrics.points import ratio


def recalls(guesses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Gives the accuracy within each class that occurs."""
    counts = np.bincount(labels)
    return (np.bincount(labels, guesses == labels) / np.maximum(counts, 1))[counts > 0]


def macro_aupr(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Gives the mean, over the classes that occur, of each's average precision against the rest."""
    each = [average_precision_score(labels == k, probabilities[:, k]) for k in np.unique(labels)]
    return float(np.mean(each))


def worst_group_accuracy(guesses: np.ndarray, labels: np.ndarray, styles: np.ndarray) -> float:
    """Gives the lowest accuracy among the combinations of class and style that occur."""
    cell = numbered(labels, styles)
    return float((np.bincount(cell, guesses == labels) / np.bincount(cell)).min())


def leakage(code: np.ndarray, labels: np.ndarray, seed: int = 0) -> float:
    """Scores how well a small network reads the label from the code: 0 is chance and 1 is perfect.

    It is the balanced accuracy over two folds, each predicted by a network fitted to the other.
    """
    usable = np.bincount(labels)[labels] >= 2
    classes, labels = np.unique(labels[usable], return_inverse=True)
    if len(classes) < 2:
        raise UnbraidError("Style leakage needs two classes with two or more samples each.")
    code = code[usable].astype(np.float64)
    code = ratio(code - code.mean(0), code.std(0))
    order = np.lexsort((stream(seed, "folds").random(len(labels)), labels))
    guesses = np.empty_like(labels)
    from sklearn.neural_network import MLPClassifier

    probe = MLPClassifier((64,), learning_rate_init=0.01, max_iter=60, random_state=seed % 2**32)
    for known, asked in ((order[::2], order[1::2]), (order[1::2], order[::2])):
        weights = 1 / np.bincount(labels[known])[labels[known]] * len(known) / len(classes)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            probe.fit(code[known], labels[known], sample_weight=weights)
        guesses[asked] = probe.predict(code[asked])
    chance = 1 / len(classes)
    return float((recalls(guesses, labels).mean() - chance) / (1 - chance))


def macro_auroc(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Gives the area under each occurring class's ROC curve against the rest, averaged."""
    each = [roc_auc_score(labels == k, probabilities[:, k]) for k in np.unique(labels)]
    return float(np.mean(each))


def reliability(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Gives (bins, 3) the weight, mean confidence and accuracy in each used tenth of confidence.

    Every class counts alike, as the balanced prior assumes.
    """
    confidence, right = probabilities.max(1), probabilities.argmax(1) == labels
    bins, weights = np.minimum(10 * confidence, 9).astype(int), 1 / np.bincount(labels)[labels]
    total, *sums = (np.bincount(bins, weights * values, 10) for values in (1, confidence, right))
    return np.stack([total / total.sum(), *ratio(np.array(sums), total)], 1)[total > 0]


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Gives the expected calibration error: the bins' mean gap between confidence and accuracy."""
    weight, confidence, accuracy = reliability(probabilities, labels).T
    return float(weight @ np.abs(confidence - accuracy))
