"""A metric's full result."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Details:
    """What a metric gives with `details=True`.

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
