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
        decisions: (N,) the classes that the model gave, if they need not be the likeliest.
    """

    scores: np.ndarray
    truth: np.ndarray
    classes: tuple[str, ...] = ()
    note: str = ""
    decisions: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        decisions = None if self.decisions is None else self.decisions[rows]
        return replace(self, scores=self.scores[rows], truth=self.truth[rows], decisions=decisions)

    @property
    def said(self) -> np.ndarray:
        """Gives the place of each predicted class."""
        return self.scores.argmax(1) if self.decisions is None else self.decisions

    @property
    def complete(self) -> np.ndarray:
        """Marks the samples that have both an answer and the truth."""
        known = self.truth != MISSING if self.classes else np.isfinite(self.truth)
        return known & np.isfinite(self.scores).all(1)

    @property
    def outcomes(self) -> np.ndarray:
        """Gives 1 for each right class and 0 for a wrong one, or each number's absolute error."""
        if self.classes:
            return 1.0 * (self.said == self.truth)
        return np.abs(self.scores[:, 0] - self.truth)
