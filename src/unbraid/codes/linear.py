"""The autoencoder of the method `linear`, which has a closed form.

With the content fixed, the best linear decoder regresses the features on it, and the best style
code holds the principal components of the residuals (Baldi and Hornik, 1989).
"""

from typing import NamedTuple, Self

import numpy as np

from unbraid.codes.content import Content
from unbraid.core.seeds import at_most
from unbraid.planning.plan import Plan
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.whitening import few_axes, principal_axes

_MAX_VALUES, _ROWS = 2**24, (500, 10_000)


class LinearAutoencoder(NamedTuple):
    """A linear autoencoder of rows.

    A row is about `centre + content @ slopes + (style * deviations) @ axes.T`.

    Attributes:
        content: makes that code from the predictor's outputs. It is None without labels.
        axes: (F, R) with R up to the size of the style code, whose other dimensions are 0.
    """

    centre: np.ndarray
    slopes: np.ndarray
    axes: np.ndarray
    deviations: np.ndarray
    content: Content | None

    @classmethod
    def fit(cls, plan: Plan, scorer: Scorer | None) -> Self:
        """Fits the autoencoder to some of the training rows."""
        method, most = plan.config.method, np.clip(_MAX_VALUES // plan.format.vector_width, *_ROWS)
        x = plan.inputs.vectors(at_most(plan.autoencoded, most, plan.config.seed))
        content, code, centre = None, np.zeros((len(x), 0)), x.mean(0)
        if scorer and method.content:
            code = (content := Content.fit(scorer(x), method.content)).of(scorer)(x)
        slopes = (np.linalg.pinv(code, 1e-4) @ (x - centre)).astype(np.float32)
        rest = x - centre - code.astype(np.float32) @ slopes
        variances, axes = principal_axes(rest, few_axes(x, method.code_size - code.shape[1]))
        used = np.flatnonzero(variances > 1e-6 * x.var(0).sum())[::-1]  # less is rounding
        return cls(centre, slopes, axes[:, used], np.sqrt(variances[used]), content)

    def codes(self, x: np.ndarray, scorer: Scorer | None, size: int) -> np.ndarray:
        """Gives the (N, size) codes of preprocessed rows."""
        content = self.content.of(scorer)(x) if self.content and scorer else x[:, :0]
        style = (x - self.centre - content @ self.slopes) @ self.axes / self.deviations
        code = np.hstack([content, style], dtype=np.float32)
        return np.pad(code, ((0, 0), (0, size - code.shape[1])))

    def decoder(self, size: int) -> np.ndarray:
        """Gives the (size, F) weights that turn a code back into a row, about its `centre`."""
        weights = np.vstack([self.slopes, (self.axes * self.deviations).T], dtype=np.float32)
        return np.pad(weights, ((0, size - len(weights)), (0, 0)))
