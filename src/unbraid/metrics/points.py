"""What a metric is given and gives, and the steps that several metrics share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.seeds import at_most, stream

BINS = 20
TRAIN_POINTS, TEST_POINTS = 10_000, 5_000
_MAX_VALUES = {"whole": 256, "real": 64}


@dataclass(frozen=True)
class Details:
    """The full result that a metric gives with `details=True`.

    Attributes:
        score: the figure that is usually reported.
        matrix: (dimensions, factors), from which it was computed.
        per_factor: (factors,). A constant factor has NaN here and in the matrix.
        parts: the metric's other figures, by name.
    """

    score: float
    matrix: np.ndarray
    per_factor: np.ndarray
    parts: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Points:
    """Codes with the factors that vary: their `values`, and `levels`, each value's rank or bin."""

    code: np.ndarray
    values: np.ndarray
    levels: np.ndarray
    varying: np.ndarray

    def __len__(self) -> int:
        return len(self.code)

    def __getitem__(self, rows: np.ndarray) -> "Points":
        return Points(self.code[rows], self.values[rows], self.levels[rows], self.varying)

    def standard_sample(self, seed: int) -> "Points":
        """Keeps no more points than the literature uses."""
        return self[at_most(np.arange(len(self)), TRAIN_POINTS, seed)]

    def result(
        self, details: bool, score: Any, matrix: np.ndarray, per_factor: np.ndarray, **parts: Any
    ) -> Any:
        """Gives the score, or its `Details` with the constant factors put back."""
        if not details:
            return float(score)
        full = np.full((len(matrix) + 1, len(self.varying)), np.nan)
        full[:, self.varying] = np.vstack([matrix, per_factor])
        return Details(float(score), full[:-1], full[-1], {k: float(v) for k, v in parts.items()})


def as_matrix(values: Any, name: str) -> np.ndarray:
    """Gives the values as finite float64 of shape (N, columns). `name` is for the error message."""
    values = values.detach().cpu().double() if hasattr(values, "detach") else values
    try:
        matrix = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise UnbraidError(
            f"{name} must be a rectangular array of numbers. Number any names first."
        ) from error
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or not matrix.size:
        raise UnbraidError(f"{name} needs a row for each sample, but its shape is {matrix.shape}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise UnbraidError(
            f"{name} holds {matrix[row, column]} in row {row}, column {column}. Remove that row."
        )
    return matrix


def checked(
    metric: str, code: Any, factors: Any, min_dimensions: int = 1, min_factors: int = 1
) -> Points:
    """Gives the points, if this metric can be computed on them."""
    code, values = as_matrix(code, "code"), as_matrix(factors, "factors")
    if len(code) != len(values) or len(code) < 6:
        raise UnbraidError(
            f"code has {len(code):,} rows and factors {len(values):,}. Give both for the same "
            "samples, at least 6 and ideally 15,000."
        )
    varying = np.ptp(values, axis=0) > 0
    if code.shape[1] < min_dimensions:
        raise UnbraidError(
            f"{metric} compares dimensions, so the code needs at least {min_dimensions}."
        )
    if varying.sum() < min_factors:
        raise UnbraidError(
            f"{metric} needs {min_factors} or more factors that vary, and has {varying.sum()}."
        )
    levels = np.stack([_levels(values[:, n], n) for n in np.flatnonzero(varying).tolist()], 1)
    return Points(code, values[:, varying], levels, varying)


def _levels(values: np.ndarray, column: int) -> np.ndarray:
    distinct, ranks = np.unique(values, return_inverse=True)
    most = _MAX_VALUES["real" if (distinct % 1).any() else "whole"]
    if len(distinct) <= min(most, max(BINS, len(values) // 2)):
        return ranks
    warn(f"Factor {column} is continuous, so it is cut into {BINS} equally full bins.")
    edges = np.quantile(values, np.linspace(0, 1, BINS + 1)[1:-1])
    bins = np.searchsorted(edges, values, side="right") + np.searchsorted(edges, values)
    return np.unique(bins, return_inverse=True)[1]


def train_and_test(
    metric: str, code: Any, factors: Any, test: tuple[Any, Any] | None, seed: int, min_factors: int
) -> tuple[Points, Points]:
    """Splits off the given test points, or else a seeded third, within the standard sizes."""
    if test is None:
        points = checked(metric, code, factors, 2, min_factors)
        order = stream(seed, "metric split").permutation(len(points))[: TRAIN_POINTS + TEST_POINTS]
        cut = 2 * len(order) // 3
        return points[order[:cut]], points[order[cut:]]
    code, factors = as_matrix(code, "code"), as_matrix(factors, "factors")
    held, truth = as_matrix(test[0], "test code"), as_matrix(test[1], "test factors")
    if held.shape != (len(truth), code.shape[1]) or truth.shape[1] != factors.shape[1]:
        raise UnbraidError("The test code and factors need one length, and the others' columns.")
    points = checked(metric, np.vstack([code, held]), np.vstack([factors, truth]), 2, min_factors)
    return points[np.arange(len(code))], points[np.arange(len(code), len(points))]


def binned(columns: np.ndarray) -> np.ndarray:
    """Cuts each column into 20 bins of equal width between its least and greatest value."""
    edges = np.linspace(columns.min(0), columns.max(0), BINS + 1)[1:-1]
    return np.stack([np.digitize(c, e) for c, e in zip(columns.T, edges.T, strict=True)], 1)


def top_gap(matrix: np.ndarray) -> np.ndarray:
    """Gives each column's largest entry less its second."""
    ordered = np.sort(matrix, axis=0)
    return ordered[-1] - ordered[-2]


def ratio(top: Any, bottom: Any) -> np.ndarray:
    """Divides `top` by `bottom`, and gives 0 where `bottom` is 0."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 0.0)
