"""95% intervals for scores. A subject counts once, however many samples it has."""

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from sklearn.metrics import roc_auc_score

from unbraid.core.grouping import numbered
from unbraid.core.seeds import stream
from unbraid.metrics.classification import recalls

_DRAWS = 2000  # a cap on time
_Z = stats.norm.ppf(0.975)


def balanced_accuracy_draws(
    right: np.ndarray, y: np.ndarray, subjects: np.ndarray, weight: float = 1.0
) -> np.ndarray:
    """Draws from a balanced accuracy's posterior. Each class's recall has Jeffreys' prior."""
    sizes = weight * np.array([len(set(subjects[y == k])) for k in np.unique(y)])
    hits = sizes * recalls(np.where(right, y, -1), y)
    prior = 0.5 / len(sizes)  # shared out, or many small classes would drag the mean towards 0.5
    rng = stream(0, "forecast")
    return rng.beta(hits + prior, sizes - hits + prior, (_DRAWS, len(sizes))).mean(1)


def balanced_accuracy_interval(
    right: np.ndarray, y: np.ndarray, subjects: np.ndarray
) -> tuple[float, float]:
    """Gives the central interval of those draws, widened to hold the score itself."""
    low, high = np.quantile(balanced_accuracy_draws(right, y, subjects), [0.025, 0.975])
    value = recalls(np.where(right, y, -1), y).mean()
    return float(min(low, value)), float(max(high, value))


def share_interval(share: float, count: int) -> tuple[float, float]:
    """Gives Jeffreys' interval for a share of `count` subjects, widened to hold the share."""
    low, high = stats.beta.ppf([0.025, 0.975], share * count + 0.5, (1 - share) * count + 0.5)
    return float(min(low, share)), float(max(high, share))


def auc_with_interval(
    probabilities: np.ndarray, y: np.ndarray, subjects: np.ndarray
) -> tuple[float, float, float]:
    """Gives the AUC of each class against the rest, and its interval's ends, each averaged.

    It is Newcombe's (2006) score interval, which does not shrink to a point at an AUC of 1.
    """
    each = []
    for k in np.unique(y):
        auc = float(roc_auc_score(y == k, probabilities[:, k]))
        sizes = len(set(subjects[y == k])), len(set(subjects[y != k]))
        each.append((auc, _lower_end(auc, *sizes), 1 - _lower_end(1 - auc, *sizes)))
    auc, low, high = np.mean(each, 0).tolist()
    return auc, low, high


def _lower_end(auc: float, m: int, n: int) -> float:
    def beyond(true: float) -> float:
        pairs = (1 - true) / (2 - true) + true / (1 + true)
        variance = true * (1 - true) * (1 + ((m + n) / 2 - 1) * pairs) / (m * n)
        return float(auc - true - _Z * variance**0.5)

    return float(brentq(beyond, 0, min(auc, 1 - 1e-12))) if auc else 0.0


def mean_interval(errors: np.ndarray, subjects: np.ndarray) -> tuple[float, float]:
    """Gives Student's interval for the mean of these errors, from two subjects or more."""
    sums = np.bincount(numbered(subjects), errors - errors.mean())
    error = np.sqrt(np.square(sums).sum() * len(sums) / (len(sums) - 1)) / len(errors)
    margin = stats.t.ppf(0.975, len(sums) - 1) * error
    return float(max(0, errors.mean() - margin)), float(errors.mean() + margin)
