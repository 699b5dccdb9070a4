"""DCI: which dimensions a boosted classifier of each factor relies on."""

from typing import Any

import numpy as np
from scipy.stats import entropy

from unbraid.metrics.few_rows import check_rows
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
    """Gives DCI's disentanglement (Eastwood and Williams, 2018), by the reference's boosted trees.

    Trees predict each factor from the code. The score is high when each dimension matters to the
    trees of one factor only.

    Args:
        code: (N, D), the code of each sample.
        factors: (N, K), its true factors.
        test: (code, factors) of other samples to test on. By default a third of the points.
        details: give a `Details` in place of the score.
        seed: of the split of the points, and of ties in the trees.

    Returns:
        A score from 0 to 1. The parts of its details are `disentanglement`, `completeness`,
        `informativeness` (the trees' test accuracy) and `informativeness_train`. The matrix is the
        importances, and a factor's score is its completeness.

    Examples:
        >>> import numpy as np
        >>> import unbraid
        >>> factors = np.indices((4, 5)).reshape(2, -1).T.repeat(10, axis=0)
        >>> found = unbraid.metrics.dci(factors[:, ::-1], factors, details=True)
        >>> round(found.score, 2), found.parts["informativeness"]
        (1.0, 1.0)
        >>> found.matrix.argmax(0).tolist()  # the dimension of each factor
        [1, 0]
    """
    from unbraid.metrics.boosting import boost  # importing numba takes a while

    train, held = train_and_test("DCI", code, factors, test, seed, min_factors=2)
    fits = [boost(train.code, factor, held.code, seed) for factor in train.levels.T]
    importances, trained, tested = zip(*fits, strict=True)
    importance = np.stack(importances, 1)
    by_dimension = 1 - entropy(importance + _EPSILON, base=importance.shape[1], axis=1)
    by_factor = 1 - entropy(importance + _EPSILON, base=importance.shape[0], axis=0)
    weights = importance if importance.any() else np.ones_like(importance)
    score = np.average(by_dimension, weights=weights.sum(1))
    check_rows("DCI", train, score, tested=len(held))
    parts = {
        "disentanglement": score,
        "completeness": np.average(by_factor, weights=weights.sum(0)),
        "informativeness": (np.stack(tested, 1) == held.levels).mean(),
        "informativeness_train": (np.stack(trained, 1) == train.levels).mean(),
    }
    return train.result(details, score, importance, by_factor, **parts)
