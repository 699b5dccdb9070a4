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

_LIMIT = 3.0  # standard errors, from which a subject's part in a factor is believed
_AXES = 32  # of the subjects' own variation: a cap on time


class Factors(NamedTuple):
    """The unwanted factors, and how the subjects lie along them.

    Attributes:
        axes: (F, K), and `variances` (K,) of one visit along them.
        free: the degrees of freedom of those.
        totals: (K,) the variances of all rows along them.
        rest: the rows' variance in a direction in which they have only noise.
    """

    axes: np.ndarray
    variances: np.ndarray
    free: float
    totals: np.ndarray
    rest: float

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
        beside = components(others, max(1, min(_AXES, width // 2, subjects // 2)))[0]
        sizes, total = np.square(beside).sum(0), np.square(others).sum()
        kept = (sizes > noise_edge(width, subjects) * total / width).sum()
        rest = max(0.0, total - sizes[:kept].sum()) / max(1, width - count - kept)
        totals = np.square(along).mean(0).clip(1e-300)
        return cls(axes[:, :count], variances[:count], free, totals, rest)

    def reader(self) -> np.ndarray:
        """Gives the (F, K) weights with which the factors are read from a row.

        The share by which rows vary more along one than replicates do is left in, if beyond chance.
        """
        own = (1 - self.variances / self.totals).clip(1e-9)
        own *= (1 - _LIMIT**2 / self.free / own**2).clip(0)  # Breiman's (1995) garrotte
        return self.axes * (1 - np.maximum(own, self.rest / self.totals).clip(max=1))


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
