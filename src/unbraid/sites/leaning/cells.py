"""How a model does on each class at each level of a column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import numbered
from unbraid.data.dataset import Categories
from unbraid.data.predictions import Predictions
from unbraid.data.targets import ranges
from unbraid.metrics.intervals import mean_interval, share_interval

POOLED, _FEW = "(rare levels)", 10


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


def worst_of(cells: Sequence[Cell]) -> Cell:
    """Gives the cell with the lowest accuracy, or the largest error."""
    return min(cells, key=lambda cell: cell.score if cell.label else -cell.score)


def interval_of(values: np.ndarray, subjects: np.ndarray, are_shares: bool) -> tuple[float, float]:
    """Gives a 95% interval for the mean of ones and zeros, or of errors. A subject counts once."""
    count = len(np.unique(subjects))
    if are_shares:
        return share_interval(values.mean(), count)
    return mean_interval(values, subjects) if count > 1 else (0.0, np.inf)


def cells_of(predictions: Predictions, levels: Categories, subjects: np.ndarray) -> list[Cell]:
    """Scores each cell that has samples."""
    classes, outcomes, found = predictions.classes, predictions.outcomes, []
    cells = numbered(levels.numbers, predictions.truth if classes else 0 * subjects)
    for rows in np.split(np.argsort(cells, kind="stable"), np.bincount(cells).cumsum()[:-1]):
        own, who = outcomes[rows], subjects[rows]
        count, ends = len(np.unique(who)), interval_of(own, who, bool(classes))
        label = classes[predictions.truth[rows[0]]] if classes else ""
        level = levels.names[levels.numbers[rows[0]]]
        found.append(Cell(level, label, len(rows), count, float(own.mean()), *ends))
    return found


def steady_cells(predictions: Predictions, levels: Categories, subjects: np.ndarray) -> list[Cell]:
    """Scores cells whose worst is worth comparing between models.

    A class's small ones count as one, since their lowest score is mostly chance. A number's levels
    are cut at the truth's thirds, since a shortcut pays within a whole level.
    """
    truth = predictions.truth
    if not predictions.classes:
        thirds = ranges(truth, np.unique(np.quantile(truth, [1 / 3, 2 / 3])).tolist())
        levels = Categories.combined([levels.spelled(), thirds.spelled()])
    kinds = numbered(truth * bool(predictions.classes))
    cells = numbered(levels.numbers, kinds)
    is_small = np.bincount(cells)[cells] < _FEW
    several = np.bincount(kinds, is_small / np.bincount(cells)[cells]).round() > 1
    numbers = np.where(is_small & several[kinds], len(levels.names), levels.numbers)
    return cells_of(predictions, Categories(numbers, (*levels.names, POOLED)), subjects)
