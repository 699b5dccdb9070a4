"""The directions in which replicates disagree, as in RUV-III (Molania et al., 2019).

A row is taken to be its subject, plus a few unwanted factors, plus noise in each column. Only the
factors are taken out, and of each only what is not the subject's own.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.stats import chi2, norm

from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.replicates.pairs import (
    MAX_FACTORS,
    Replicates,
    most_factors,
    noise_edge,
)

# The standard errors from which a subject's part in a factor is believed. With 1, a real effect
# in some columns gave false findings in others.
_LIMIT = 3.0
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

    def reader(self) -> np.ndarray:
        """Gives the (F, K) weights with which the factors are read from a row.

        What the subject's other components predict of a factor is left in. So is the share by
        which rows vary more along it than replicates do. Both count only beyond chance, for to
        keep a chance difference between groups, once the noise has gone, makes it a finding.
        """
        sizes = np.square(self.beside).sum(0)[:, None]
        slopes = self.beside.T @ self.along / sizes
        left = np.square(self.along - self.beside @ slopes).sum(0)
        # All of a factor's slopes shrink alike, for the components may mix unrelated effects.
        explained = (np.square(slopes) * sizes).sum(0) * (self.subjects - len(sizes))
        by_chance = chi2.isf(2 * norm.sf(_LIMIT), max(1, len(sizes))) * left
        slopes *= (1 - by_chance / explained.clip(1e-300)).clip(0)
        total = np.square(self.along - self.beside @ slopes).mean(0).clip(1e-300)
        own = (1 - self.variances / total).clip(1e-9)
        own *= (1 - _LIMIT**2 / self.free / own**2).clip(0)  # Breiman's (1995) garrotte
        gains = 1 - np.maximum(own, self.rest / total).clip(max=1)
        return (self.axes - self.other_axes @ slopes) * gains


def direction_gains(train: Replicates, test: Replicates) -> np.ndarray:
    """Gives the squared error saved on each paired row, as (rows, factors from 1).

    What is taken from the subjects themselves is counted on all rows, which may vary more.
    """
    factors, paired = Factors.fit(train), test.complete > 0
    seen = test.apart[paired] @ factors.axes / test.complete[paired, None]
    read = test.z @ factors.reader()
    squares = np.square(read[paired])
    beyond = (np.square(read).mean(0) - squares.mean(0)).clip(0)
    gains = 2 * seen * read[paired] - squares - beyond
    return np.pad(gains, ((0, 0), (0, MAX_FACTORS - gains.shape[1]))).cumsum(1)
