"""Cross-validation within the training rows. No subject is on both sides of a fold."""

import numpy as np

from unbraid.core.seeds import stream

Fold = tuple[np.ndarray, np.ndarray]  # positions to fit on, and to test on


def row_folds(cells: np.ndarray, subjects: np.ndarray, count: int, seed: int) -> list[Fold]:
    """Deals out the subjects of each cell in turn, so every fold is like the whole."""
    _, firsts, subject = np.unique(subjects, return_index=True, return_inverse=True)
    order = np.lexsort((stream(seed, "row folds").random(len(firsts)), cells[firsts]))
    return _folds((order.argsort() % count)[subject], subjects)


def cell_folds(
    y: np.ndarray, groups: np.ndarray, subjects: np.ndarray, count: int, seed: int
) -> list[Fold]:
    """Holds out whole combinations of class and group, so the shortcut earns nothing.

    A class's cells are spread over the folds. A class with only one cell is never held out.
    """
    rng, fold, dealt = stream(seed, "cell folds"), np.full(len(y), -1), 0
    for label in rng.permutation(np.unique(y)):
        cells, cell = np.unique(groups[y == label], return_inverse=True)
        if len(cells) > 1:
            fold[y == label] = (dealt + rng.permutation(len(cells))[cell]) % count
            dealt += len(cells)
    return _folds(fold, subjects)


def site_folds(sites: np.ndarray, subjects: np.ndarray, count: int) -> list[Fold]:
    """Holds out whole sites, dealt out in order of size."""
    _, site, sizes = np.unique(sites, return_inverse=True, return_counts=True)
    return _folds((np.argsort(-sizes, kind="stable").argsort() % count)[site], subjects)


def _folds(fold: np.ndarray, subjects: np.ndarray) -> list[Fold]:
    tests = [np.flatnonzero(fold == number) for number in np.unique(fold[fold >= 0])]
    folds = [(np.flatnonzero(~np.isin(subjects, subjects[test])), test) for test in tests]
    return [(train, test) for train, test in folds if len(train) > 1]
