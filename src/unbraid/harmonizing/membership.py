"""Which class a row is likely to be of, from the row and its site alone."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from unbraid.core.seeds import at_most

_INVERSE_PENALTY, _MAX_ROWS = 1.0, 5000
_CELL_ROWS = 2  # added to each cell's size, so that a single row does not weigh as a whole cell


@dataclass(frozen=True)
class Membership:
    """Logits are `rows @ weight + bias`, less `closeness` times the distance from the class.

    All classes are taken as equally likely, or their shares would mark the site.
    """

    weight: np.ndarray
    bias: np.ndarray
    closeness: float

    @classmethod
    def by_distance(cls, width: int, classes: int) -> Self:
        """For classes that are normal about their means."""
        return cls(np.zeros((width, classes)), np.zeros(classes), 0.5)

    @classmethod
    def fit(cls, rows: np.ndarray, y: np.ndarray, cells: np.ndarray, distances: np.ndarray) -> Self:
        """Adds logistic regression, which does better where a site has shown few rows of a class.

        `rows` are without their site's overall shift, and `distances` are (N, K) and squared.
        """
        from sklearn.linear_model import LogisticRegression

        few = at_most(np.arange(len(y)), _MAX_ROWS)
        few = np.union1d(few, np.unique(y, return_index=True)[1])
        rows, y, cells, distances = rows[few], y[few], cells[few], distances[few]
        weights = 1 / (np.bincount(cells)[cells] + _CELL_ROWS)
        weights /= np.bincount(y, weights)[y]
        centre, spread = rows.mean(0), np.where(rows.std(0) > 0, rows.std(0), 1)
        with warnings.catch_warnings(action="ignore"):  # of convergence
            model = LogisticRegression(C=_INVERSE_PENALTY)
            model.fit((rows - centre) / spread, y, weights / weights.mean())
        weight, bias = model.coef_.T / spread[:, None], model.intercept_
        if len(bias) == 1:
            weight, bias = np.c_[0 * weight, weight], np.r_[0, bias]
        bias = bias - centre @ weight
        closeness = min(0.5, _margin(rows @ weight + bias) / (_margin(-distances) + 1e-9))
        return cls(weight, bias, closeness)

    def __call__(self, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """(N, K) probabilities."""
        return softmax(rows @ self.weight + self.bias - self.closeness * distances, 1)


def _margin(logits: np.ndarray) -> float:
    return float(np.median(np.diff(np.sort(logits, 1)[:, -2:])))
