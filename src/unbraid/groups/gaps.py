"""Finding a gap between two clusters of samples, in a direction that the label points to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import means_by

# The search was tuned as a whole, on the pictures of benchmarks/audit_verdicts.py that
# benchmarks/RESULTS.md names.
_STARTS, _ROUNDS, _RIDGE = 4, 4, 0.003  # of each kind; from each start; for each sample
_MIN_SIDE = 10  # samples in the smaller cluster
_VALLEY = 4  # times fewer samples half way than at either mode
_APART = 4.5  # standard deviations; the two halves of one normal cloud lie 2.6 apart
_FOLLOWS = 0.4  # the difference between two classes in the share that lies on one side


class Gap(NamedTuple):
    """A linear cut through standardised features.

    Attributes:
        sides: (N,) of the samples that it was found in.
        distance: between the clusters, in standard deviations of the wider one.
        exceptions: the share of samples that lie well within the cluster that their class avoids.
    """

    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    cut: float
    sides: np.ndarray
    distance: float
    exceptions: float

    def assign(self, features: np.ndarray) -> np.ndarray:
        """Gives the side of each of these samples."""
        return _standard(features, self.centre, self.scale) @ self.weights > self.cut


def left_out_fit(basis: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Gives each sample's fitted value without itself, for the smoother `basis @ basis.T`."""
    target, leverage = target - target.mean(), np.square(basis).sum(1) + 1 / len(basis)
    return (basis @ (basis.T @ target) - leverage * target) / (1 - leverage).clip(1e-6)


def find_gaps(features: np.ndarray, y: np.ndarray) -> Iterator[Gap]:
    """Finds gaps, alternating from each start between a cut and the discriminant direction."""
    centre, scale = features.mean(0), features.std(0) + 1e-6
    x = _standard(features, centre, scale)
    scores, sizes, axes = np.linalg.svd(x - x.mean(0), full_matrices=False)
    damped = sizes / (sizes**2 + _RIDGE * len(x))
    basis = scores * np.sqrt(sizes * damped)
    for sides in _starts(x - x.mean(0), basis, y):
        for _ in range(_ROUNDS):
            if min(sides.sum(), (~sides).sum()) < _MIN_SIDE:
                break
            along, weights = left_out_fit(basis, 1.0 * sides), axes.T @ (damped * (sides @ scores))
            low, high = np.median(along[~sides]), np.median(along[sides])
            place = (along - low) / max(high - low, 1e-9)
            sides = place > 0.5
        else:
            shares = means_by(1.0 * sides[:, None], y, y.max() + 1)[:, 0]
            if np.ptp(shares) > _FOLLOWS and (distance := _distance(place, sides)) > _APART:
                against = (sides != (shares > 0.5)[y]) & (np.abs(place - 0.5) > 0.3)
                cut = (low + high) / 2 + x.mean(0) @ weights
                yield Gap(centre, scale, weights, cut, sides, distance, against.mean())


def _standard(features: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return ((features - centre) / scale).clip(-5, 5)


def _starts(x: np.ndarray, basis: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Starts from the classes told best, and single features' clearest cuts by Otsu's method.

    Where the classes themselves lie apart, only the latter lead to another gap.
    """
    classes = y == np.arange(y.max() + 1)[:, None]
    told = np.square(classes @ basis).sum(1) / classes.var(1).clip(1e-9)
    ordered, sizes = np.sort(x, 0), np.arange(1, len(x))[:, None]
    between = ordered.cumsum(0)[:-1] ** 2 / (sizes * (len(x) - sizes)) / x.var(0).clip(1e-9)
    cuts = x > ordered[between.argmax(0), np.arange(x.shape[1])]
    follows = means_by(1.0 * cuts, y, len(classes))[y].var(0) > 0.2 * cuts.var(0)
    best = np.argsort(-told)[: min(_STARTS, y.max())], np.argsort(-between.max(0) * follows)
    return [*classes[best[0]], *cuts.T[best[1][:_STARTS]]]


def _distance(place: np.ndarray, sides: np.ndarray) -> float:
    """Gives the distance between clusters at 0 and 1, or 0 if no valley lies between them."""
    low, middle, high = ((np.abs(place - at) < 0.15).sum() + 1 for at in (0, 0.5, 1))
    if _VALLEY * middle > min(low, high):
        return 0.0
    return float(1 / max(place[sides].std(), place[~sides].std(), 1e-3))
