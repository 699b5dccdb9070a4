"""What scoring a run on some data has found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Inputs
from unbraid.metrics import Details
from unbraid.metrics.regression import Errors


@dataclass(frozen=True)
class PairCheck:
    """In how many dimensions `count` pairs differ, and so unrelated samples and pairs under PCA.

    Attributes:
        explained: the share of the pairs' squared differences that their codes redraw, through the
            decoder or the transport operators.
        rates: by dimension in use, the share of its variance that lies within the pairs.
        possible: the most that the transport operators could redraw, with the best codes.
    """

    count: int
    dimensions: float
    by_chance: float
    by_pca: float
    explained: float | None
    rates: dict[int, float]
    possible: float | None = None


@dataclass
class Evaluation:
    """A run's scores. `dataset` holds the rows that were scored, and the arrays follow its `rows`.

    It has no `inputs` where it was scored by cross-validation. `missing` says why a score that
    might be expected is absent.
    """

    dataset: Dataset
    inputs: Inputs | None
    code: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    scores: dict[str, float] = field(default_factory=dict)
    probabilities: np.ndarray | None = None
    guesses: np.ndarray | None = None
    training_guesses: np.ndarray | None = None
    numbers: np.ndarray | None = None
    by_site: dict[str, Errors] = field(default_factory=dict)
    factor_details: dict[str, Details] = field(default_factory=dict)
    pairs: PairCheck | None = None
    missing: list[str] = field(default_factory=list)

    @property
    def labels(self) -> np.ndarray | None:
        """Gives the class number of each scored row."""
        return self.dataset.labels.numbers[self.dataset.rows] if self.dataset.labels else None

    @property
    def styles(self) -> np.ndarray | None:
        """Gives the style number of each scored row."""
        return self.dataset.styles.numbers[self.dataset.rows] if self.dataset.styles else None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Notes why a score failed, so that the others are still computed."""
        try:
            yield
        except UnbraidError as error:
            self.missing.append(str(error))


# A dimension is in use when its mean varies by more than this over the data (Burda et al., 2016).
_ACTIVE_VARIANCE = 0.01


def dimensions_in_use(code: np.ndarray) -> np.ndarray:
    """Gives the columns of an (N, D) code that vary from sample to sample."""
    return np.flatnonzero(code.var(0) > _ACTIVE_VARIANCE)
