"""Scores of predicted numbers."""

from typing import NamedTuple

import numpy as np


class Errors(NamedTuple):
    """The mean absolute error, the mean error, and R², or None where the truth is constant."""

    samples: int
    mae: float
    bias: float
    r2: float | None

    @classmethod
    def of(cls, predicted: np.ndarray, true: np.ndarray) -> "Errors":
        """Measures the errors from two (N,) arrays."""
        errors = predicted - true
        r2 = float(1 - np.square(errors).mean() / true.var()) if np.ptp(true) else None
        return cls(len(true), float(np.abs(errors).mean()), float(errors.mean()), r2)
