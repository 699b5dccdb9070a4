"""What a head is."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
from torch import Tensor, nn

Folds = Iterable[tuple[np.ndarray, np.ndarray]]


class Head(Protocol):
    """`module` turns (B, D) codes into (B, classes) logits. A run saves it as "classifier"."""

    module: nn.Module

    def fit(self, codes: Tensor, y: Tensor, offsets: Tensor, folds: Folds) -> None:
        """Trains `module` in place.

        Args:
            codes: (N, D), of the training rows.
            y: (N,) class numbers.
            offsets: (N, classes) log p(class | the row's group), added to the logits in training.
            folds: positions to fit and to score on, for a head that chooses among its settings.
        """
