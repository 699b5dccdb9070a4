"""Making the content code from a predictor's outputs, so that the two are equally good."""

from typing import NamedTuple, Self

import numpy as np

from unbraid.core.seeds import stream
from unbraid.sites.predicting.candidates import Scorer


class Content(NamedTuple):
    """Linear maps from (N, K) outputs about their `centre` to the content code, and back."""

    centre: np.ndarray
    there: np.ndarray
    back: np.ndarray

    @classmethod
    def fit(cls, outputs: np.ndarray, size: int) -> Self:
        """Standardises the outputs' directions, and spreads them over `size` dimensions.

        K classes' logits have K - 1 directions, since a shift that all share means nothing.
        """
        count = outputs.shape[1]
        centring, rank = np.eye(count) - (count > 1) / count, max(1, count - 1)
        centred = (outputs - outputs.mean(0)) @ centring
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        least = 1e-4 if count > 1 else 1e-30  # a target has no scale of its own
        spreads, axes = np.sqrt(variances[-rank:].clip(0) + least), axes[:, -rank:]
        frame = np.linalg.qr(stream(0, "content").normal(size=(size, rank)))[0]
        gain = (size / rank) ** 0.5  # so that a dimension has the variance 1, on average
        there, back = centring @ axes / spreads @ frame.T * gain, frame * spreads @ axes.T / gain
        return cls(outputs.mean(0) @ centring, there, back)

    def of(self, scorer: Scorer) -> Scorer:
        """Gives a scorer whose output is the content code."""
        weight, bias = scorer.weight @ self.there, (scorer.bias - self.centre) @ self.there
        return Scorer(weight, bias, *scorer[2:4], scorer.from_hidden @ self.there)
