"""SAP: how much better the best single dimension predicts a factor than the next."""

import warnings
from typing import Any

import numpy as np
from sklearn.svm import LinearSVC

from unbraid.metrics.few_rows import check_rows
from unbraid.metrics.points import Points, checked, ratio, top_gap, train_and_test


def sap(
    code: Any,
    factors: Any,
    *,
    continuous: bool = False,
    test: tuple[Any, Any] | None = None,
    details: bool = False,
    seed: int = 0,
) -> Any:
    """Gives separated attribute predictability (Kumar et al., 2018).

    For each factor, it is how much better the best single dimension predicts it than the second.

    Args:
        code: (N, D), the code of each sample.
        factors: (N, K), its true factors.
        continuous: judge by squared correlation. The standard, discrete form judges by the test
            accuracy of a linear SVM.
        test: (code, factors) of other samples to test on. By default a third of the points.
        details: give a `Details` in place of the score.
        seed: of the split of the points.

    Returns:
        A score from 0 to 1. The discrete form stays far below 1 even for a perfect code.
    """
    if continuous:
        train = checked("SAP", code, factors, min_dimensions=2).standard_sample(seed)
        matrix, tested = _squared_correlations(train), 0
    else:
        train, held = train_and_test("SAP", code, factors, test, seed, min_factors=1)
        dimensions, columns = range(train.code.shape[1]), range(train.levels.shape[1])
        matrix = np.array([[_accuracy(train, held, i, j) for j in columns] for i in dimensions])
        tested = len(held)
    gaps = top_gap(matrix)
    check_rows("SAP", train, gaps.mean(), tested=tested)
    return train.result(details, gaps.mean(), matrix, gaps)


def _squared_correlations(points: Points) -> np.ndarray:
    code, values = (part - part.mean(0) for part in (points.code, points.values))
    scale = np.outer(np.square(code).sum(0) * (code.var(0, ddof=1) > 1e-12), (values**2).sum(0))
    return ratio(np.square(code.T @ values), scale)


def _accuracy(train: Points, test: Points, dimension: int, factor: int) -> float:
    known, truth = train.levels[:, factor], test.levels[:, factor]
    if np.ptp(known) == 0:
        return float((truth == known[0]).mean())
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of convergence
        machine = LinearSVC(C=0.01, class_weight="balanced").fit(train.code[:, [dimension]], known)
    return float((machine.predict(test.code[:, [dimension]]) == truth).mean())
