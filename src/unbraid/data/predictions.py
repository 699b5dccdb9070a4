"""Another model's answers, beside the true ones."""

from dataclasses import dataclass, replace

import numpy as np

from unbraid.data.dataset import MISSING


@dataclass(frozen=True)
class Predictions:
    """A model's answers for N samples.

    Attributes:
        scores: (N, K) the probability of each of the `classes`, or (N, 1) a predicted number. A
            sample without an answer has NaN.
        truth: (N,) the true class's place, or `MISSING`; or else the true number, or NaN.
        classes: none, where a number is predicted.
        note: how the answers were read, if they could have been meant otherwise.
    """

    scores: np.ndarray
    truth: np.ndarray
    classes: tuple[str, ...] = ()
    note: str = ""

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        return replace(self, scores=self.scores[rows], truth=self.truth[rows])

    @property
    def complete(self) -> np.ndarray:
        """Marks the samples that have both an answer and the truth."""
        known = self.truth != MISSING if self.classes else np.isfinite(self.truth)
        return known & np.isfinite(self.scores).all(1)

    @property
    def outcomes(self) -> np.ndarray:
        """Gives 1 for each right class and 0 for a wrong one, or each number's absolute error."""
        if self.classes:
            return 1.0 * (self.scores.argmax(1) == self.truth)
        return np.abs(self.scores[:, 0] - self.truth)
