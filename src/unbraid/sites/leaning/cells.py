"""How a model does on each class at each level of a column."""

from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import numbered
from unbraid.data.dataset import Categories
from unbraid.data.predictions import Predictions
from unbraid.metrics.intervals import mean_interval, share_interval


class Cell(NamedTuple):
    """The samples of one `level` and one class. Without classes, the `label` is empty.

    Attributes:
        score: the accuracy, or the mean absolute error, with a 95% interval from `low` to `high`.
    """

    level: str
    label: str
    samples: int
    subjects: int
    score: float
    low: float
    high: float


def cells_of(predictions: Predictions, levels: Categories, subjects: np.ndarray) -> list[Cell]:
    """Scores each cell that has samples."""
    classes, outcomes, found = predictions.classes, predictions.outcomes, []
    cells = numbered(levels.numbers, predictions.truth if classes else 0 * subjects)
    for rows in np.split(np.argsort(cells, kind="stable"), np.bincount(cells).cumsum()[:-1]):
        own, who = outcomes[rows], subjects[rows]
        count = len(np.unique(who))
        if classes:
            label, ends = classes[predictions.truth[rows[0]]], share_interval(own.mean(), count)
        else:
            label, ends = "", mean_interval(own, who) if count > 1 else (0.0, np.inf)
        level = levels.names[levels.numbers[rows[0]]]
        found.append(Cell(level, label, len(rows), count, float(own.mean()), *ends))
    return found
