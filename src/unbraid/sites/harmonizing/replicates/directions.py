"""The directions in which replicates disagree, as in RUV-III (Molania et al., 2019).

A row is taken to be its subject, plus a few unwanted factors, plus noise in each column. Only the
factors are taken out, and of each only what is not the subject's own.
"""

from typing import NamedTuple, Self

import numpy as np

from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.replicates.pairs import (
    MAX_FACTORS,
    Replicates,
    most_factors,
    noise_edge,
)

# The standard errors from which a subject's part in a factor is believed. Left-out replicates
# choose among these.
LIMITS = (4.0, 3.0, 2.0, 1.0)
_AXES = 32  # of the subjects' own variation: a cap on time


class Factors(NamedTuple):
    """The unwanted factors, and how the subjects lie along them.

    Attributes:
        axes: (F, K), and `variances` (K,) of one visit along them.
        free: the degrees of freedom of those.
        along: (N, K) the rows' places on the axes.
        beside: (N, R) their leading components beside the axes, which have `other_axes` (F, R).
        rest: their variance in any other direction.
        subjects: how many the rows are from.
    """

    axes: np.ndarray
    variances: np.ndarray
    free: float
    along: np.ndarray
    beside: np.ndarray
    other_axes: np.ndarray
    rest: float
    subjects: int

    @classmethod
    def fit(cls, rows: Replicates) -> Self:
        """Takes the components of the replicates' differences that noise could not give."""
        paired, subjects = rows.paired, len(np.unique(rows.subjects))
        shares, width = paired.weights * (1 - 1 / paired.visits), paired.apart.any(0).sum()
        differences = paired.apart * np.sqrt(shares / paired.weights.sum())[:, None]
        scores, axes = components(differences, most_factors(width, free := shares.sum()))
        variances = np.square(scores).sum(0)
        count = (variances > noise_edge(width, free) * paired.complete.mean()).sum()
        along = rows.z @ axes[:, :count]
        others = (rows.z - along @ axes[:, :count].T) / len(along) ** 0.5
        beside, other_axes = components(others, max(1, min(_AXES, width // 2, subjects // 2)))
        sizes, total = np.square(beside).sum(0), np.square(others).sum()
        kept = (sizes > noise_edge(width, subjects) * total / width).sum()
        rest = max(0.0, total - sizes[:kept].sum()) / max(1, width - count - kept)
        own = beside[:, :kept] * len(along) ** 0.5, other_axes[:, :kept], rest, subjects
        return cls(axes[:, :count], variances[:count], free, along, *own)

    def reader(self, limit: float) -> np.ndarray:
        """Gives the (F, K) weights with which the factors are read from a row.

        What the subject's other components predict of a factor is left in. So is the share by
        which rows vary more along it than replicates do. Both count beyond `limit` errors, for to
        keep a chance difference between groups, once the noise has gone, makes it a finding.
        """
        sizes = np.square(self.beside).sum(0)[:, None]
        slopes = self.beside.T @ self.along / sizes
        left = np.square(self.along - self.beside @ slopes).sum(0)
        slopes = _garrotte(slopes, limit**2 * left / sizes / (self.subjects - len(sizes)))
        total = np.square(self.along - self.beside @ slopes).mean(0).clip(1e-300)
        own = _garrotte((1 - self.variances / total).clip(0), limit**2 / self.free)
        gains = 1 - np.maximum(own, self.rest / total).clip(max=1)
        return (self.axes - self.other_axes @ slopes) * gains


def _garrotte(x: np.ndarray, least: np.ndarray | float) -> np.ndarray:
    """Gives 0 where the square is under `least`, and shrinks large values less (Breiman, 1995)."""
    return x * (1 - least / np.maximum(np.square(x), least).clip(1e-300))


def direction_gains(train: Replicates, test: Replicates) -> np.ndarray:
    """Gives the squared error saved on each paired row, as (rows, `LIMITS`, factors from 1).

    What is taken from the subjects themselves is counted on all rows, which may vary more.
    """
    factors, paired = Factors.fit(train), test.complete > 0
    seen = test.apart[paired] @ factors.axes / test.complete[paired, None]
    gains = np.zeros((paired.sum(), len(LIMITS), MAX_FACTORS))
    for place, limit in enumerate(LIMITS):
        read = test.z @ factors.reader(limit)
        squares = np.square(read[paired])
        beyond = (np.square(read).mean(0) - squares.mean(0)).clip(0)
        gains[:, place, : read.shape[1]] = 2 * seen * read[paired] - squares - beyond
    return gains.cumsum(2)
