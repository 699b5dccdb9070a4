"""A covariance that can be estimated from fewer rows than columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh

# Caps on time and memory: the directions kept, and the columns beyond which `few_axes` keeps fewer.
_MAX_AXES, _WIDE = 384, 5000
# A numerical floor, which keeps every variance above 0.
_MIN_SHRINKAGE = 1e-3


@dataclass(frozen=True)
class Whitener:
    """A noise covariance: in units of `spread`, it has the `variances` along its (F, R) `axes`.

    `variances` has one more entry, which holds in every other direction.
    """

    spread: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(
        cls,
        noise: np.ndarray,
        fitted: int = 0,
        shrinkage: float = _MIN_SHRINKAGE,
        least: np.ndarray | float = 0.0,
        most: int = _MAX_AXES,
    ) -> Self:
        """Fits the covariance to (N, F) residuals of a model with `fitted` parameters.

        Correlations are shrunk as by Ledoit and Wolf (2004), and at least by `shrinkage`. No
        column's spread is taken to be below `least`, and there are at `most` so many axes.
        """
        count, width = noise.shape
        spread = np.sqrt(np.square(noise).sum(0) / max(1, count - fitted))
        spread = np.where(spread > 0, np.maximum(spread, least), np.where(least, least, 1.0))
        variances, axes = principal_axes(unit := noise / spread, most)
        squares = np.square(unit).sum(1)
        usual = squares.mean() / width or 1.0
        rest = (squares.mean() - variances.sum()) / max(1, width - len(variances))
        energy = np.square(variances).sum() + rest**2 * (width - len(variances))
        error = (np.square(squares).mean() - energy) / max(1, count - fitted)
        share = float(np.clip(error / max(energy - width * usual**2, 1e-12), shrinkage, 1))
        return cls(spread, axes, (1 - share) * np.r_[variances, max(rest, 0)] / usual + share)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Whitens rows, so that their noise is uncorrelated and has the variance 1."""
        return self._power(x / self.spread, -0.5)

    def inverse(self, white: np.ndarray) -> np.ndarray:
        """Turns whitened rows back into the columns' own units."""
        return self._power(white, 0.5) * self.spread

    def _power(self, x: np.ndarray, power: float) -> np.ndarray:
        *along, rest = self.variances**power
        return x * rest + (x @ self.axes * (np.array(along) - rest)) @ self.axes.T


def few_axes(rows: np.ndarray, most: int = _MAX_AXES) -> int:
    """Says how many directions are worth keeping. Those of a few wide rows are mostly noise."""
    return min(most, max(len(rows) // 4, 1)) if rows.shape[1] > _WIDE else most


def principal_axes(x: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the largest second moments of (N, F) rows, rising, and their (F, R) directions."""
    wide = x.shape[1] > len(x)
    moments = (x @ x.T if wide else x.T @ x) / len(x)
    size = len(moments)
    variances, axes = eigh(moments, subset_by_index=(max(0, size - most), size - 1))
    kept = variances > 1e-9 * max(variances[-1], 1e-30)
    variances, axes = variances[kept], axes[:, kept]
    return variances, x.T @ axes / np.sqrt(variances * len(x)) if wide else axes
