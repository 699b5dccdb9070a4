"""DCI: which dimensions a boosted classifier of each factor relies on."""

from typing import Any

import numpy as np
from scipy.stats import entropy

from unbraid.metrics.points import train_and_test

_EPSILON = 1e-11


def dci(
    code: Any,
    factors: Any,
    *,
    test: tuple[Any, Any] | None = None,
    details: bool = False,
    seed: int = 0,
) -> Any:
    """DCI's disentanglement (Eastwood and Williams, 2018), with the reference's boosted trees.

    The parts are `disentanglement`, `completeness`, `informativeness` (accuracy on
    `test=(code, factors)`, or on a third of the points) and `informativeness_train`. The matrix is
    the importances, and a factor's score is its completeness.
    """
    from unbraid.metrics.boosting import boost  # importing numba takes a while

    train, held = train_and_test("DCI", code, factors, test, seed, min_factors=2)
    fits = [boost(train.code, factor, held.code, seed) for factor in train.levels.T]
    importance = np.stack([fit.importance for fit in fits], 1)
    by_dimension = 1 - entropy(importance + _EPSILON, base=importance.shape[1], axis=1)
    by_factor = 1 - entropy(importance + _EPSILON, base=importance.shape[0], axis=0)
    weights = importance if importance.any() else np.ones_like(importance)
    score = np.average(by_dimension, weights=weights.sum(1))
    return train.result(
        details,
        score,
        importance,
        by_factor,
        disentanglement=score,
        completeness=np.average(by_factor, weights=weights.sum(0)),
        informativeness=(np.stack([fit.test_guesses for fit in fits], 1) == held.levels).mean(),
        informativeness_train=(
            np.stack([fit.train_guesses for fit in fits], 1) == train.levels
        ).mean(),
    )
