"""Groups as shifts of the same classes: their means, and finding a shift without labels."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

# The rounds of EM, and the degrees of freedom of the prior on a shift. "Sensitivity" in
# benchmarks/RESULTS.md tries other values.
_ROUNDS, _FREEDOM = 40, 4


def axes_of(points: np.ndarray) -> np.ndarray:
    """Gives (F, R) orthonormal directions that span (M, F) points."""
    _, sizes, axes = np.linalg.svd(points, full_matrices=False)
    return axes[sizes > 1e-6 * sizes.max(initial=0)].T


class Placement(NamedTuple):
    """The classes' means, all moved by one shift so that they fit some unlabelled rows.

    Attributes:
        logits: (N, K) of the rows, without the classes' shares.
        shares: (K,) of the classes.
        fit: the log-likelihood, less a cost for a large shift.
    """

    logits: np.ndarray
    shares: np.ndarray
    fit: float

    @property
    def posterior(self) -> np.ndarray:
        """Gives the rows' (N, K) class probabilities, with the shares as their prior."""
        return softmax(self.logits + np.log(self.shares), 1)


def place(
    z: np.ndarray, means: np.ndarray, usual: float, start: np.ndarray | None = None
) -> Placement:
    """Places (K, F) means on whitened (N, F) rows by EM. `usual` is a site shift's variance.

    With the (N, K) class probabilities `start` it takes one step from them. Otherwise it runs from
    no shift and from centring the rows, and keeps the better fit.
    """
    centre = means.mean(0)
    axes = axes_of(means - centre)
    rows, points = (z - centre) @ axes, (means - centre) @ axes
    # A site that is far off in the other directions may be as far off in these.
    elsewhere = np.square(z.mean(0) - centre).sum() - np.square(rows.mean(0)).sum()
    usual = max(usual, elsewhere / max(1, len(axes) - axes.shape[1]), 1e-3)
    if start is not None:
        return _fitted(rows, points, usual, start, 1)
    starts = (softmax(_logits(x, points), 1) for x in (rows, rows - rows.mean(0)))
    return max((_fitted(rows, points, usual, r, _ROUNDS) for r in starts), key=lambda one: one.fit)


def _logits(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    return rows @ points.T - np.square(points).sum(1) / 2 - np.square(rows).sum(1)[:, None] / 2


def _fitted(
    rows: np.ndarray, points: np.ndarray, usual: float, posterior: np.ndarray, rounds: int
) -> Placement:
    count, size = rows.shape
    for _ in range(rounds):
        shares = (posterior.sum(0) + 1) / (count + len(points))
        shift = (rows - posterior @ points).mean(0)
        # The prior is Student's t, so a large shift is hardly shrunk.
        shift *= count / (count + (_FREEDOM + size) / (_FREEDOM * usual + shift @ shift))
        logits = _logits(rows - shift, points)
        variance = max(1.0, -2 * (posterior * logits).sum() / max(1, rows.size))
        posterior = softmax(logits / variance + np.log(shares), 1)
    fit = logsumexp(logits / variance + np.log(shares), 1).sum() - rows.size / 2 * np.log(variance)
    cost = (size + _FREEDOM) / 2 * np.log1p(shift @ shift / usual / _FREEDOM)
    return Placement(logits / variance, shares, float(fit - cost))
