"""Sites that are combinations of several columns, such as a week and a plate.

Each column's levels have random effects, so columns may be crossed or nested. A combination's shift
is drawn towards what the other combinations that share its levels predict.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

_LEAST_OWN = 1e-3  # of the variance, which keeps the covariance invertible
_VAGUE = 100  # times the variance, for the unknown mean of all


def level_numbers(parts: Sequence[Sequence[str]]) -> np.ndarray:
    """Numbers each site's (S, J) levels. It gives no column unless all sites have several."""
    if len({len(own) for own in parts}) != 1 or len(parts[0]) < 2:
        return np.zeros((len(parts), 0), int)
    return np.column_stack([np.unique(own, return_inverse=True)[1] for own in np.array(parts).T])


def from_others(shifts: np.ndarray, levels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Predicts each site's (S, F) shift from those of the others, which are about 0 on average."""
    if (covariance := _covariance(shifts / units, levels)) is None:
        return np.zeros(shifts.shape)
    precision = np.linalg.inv(covariance)
    return shifts - precision @ shifts / np.diag(precision)[:, None]


def for_last(shifts: np.ndarray, levels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Predicts the (F,) shift of a further site, whose levels are the last."""
    shared = (levels[:-1] == levels[-1]).any()
    if not shared or (covariance := _covariance(shifts / units, levels)) is None:
        return np.zeros(shifts.shape[1])
    return np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1]) @ shifts


def _covariance(shifts: np.ndarray, levels: np.ndarray) -> np.ndarray | None:
    """Gives the sites' covariance, with each column's variance from the first sites' moments."""
    count, alike = len(shifts), np.array([one[:, None] == one for one in levels.T], float)
    if not len(alike) or count < 3:
        return None
    moments, centring = shifts @ shifts.T / shifts.shape[1], np.eye(count) - 1 / count
    parts = np.concatenate([np.eye(len(levels))[None], alike])
    seen = (centring @ parts[:, :count, :count] @ centring).reshape(len(parts), -1)
    variances = nnls(seen.T, (centring @ moments @ centring).ravel())[0]
    if not variances[1:].any():
        return None
    variances[0] += _LEAST_OWN * variances.sum()
    return np.tensordot(variances, parts, 1) + _VAGUE * variances.sum()
