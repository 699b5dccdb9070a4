"""Training pictures to show in place of a backbone's features, which cannot be drawn."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid.core.posterior import Posterior
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs
from unbraid.modalities.embedding.format import EmbeddingFormat
from unbraid.modalities.format import TrainingData
from unbraid.modalities.renderer import Budget, Renderer, Trained

_MAX_PICTURES = 2000


@dataclass(frozen=True)
class Gallery(Renderer[EmbeddingFormat]):
    """Some training pictures, as their features and their thumbnails."""

    features: np.ndarray
    pictures: np.ndarray
    saved = ("features", "pictures")
    note = "Nearest training pictures, not decoded"
    explanation = (
        "A backbone's features cannot be turned back into pixels, so each result is the training "
        "picture whose features lie nearest."
    )

    @classmethod
    def fit(cls, data: TrainingData[EmbeddingFormat], trained: Trained, budget: Budget) -> Self:
        inputs, rows = data.inputs, at_most(data.split.train, _MAX_PICTURES)
        return cls(data.format, inputs.take(rows).half().numpy(), thumbnails(inputs, rows))

    def draw(self, trained: Trained, code: Tensor, source: Posterior | None) -> list[Tensor]:
        x = trained.decoded(code, source)
        likeness = x @ normalize(torch.from_numpy(self.features).float()).T
        return list(torch.from_numpy(self.pictures[likeness.argmax(1).numpy()]) / 255)


def thumbnails(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """(N, 3, H, W) bytes."""
    parts = map(inputs.show, np.array_split(rows, -(-len(rows) // inputs.chunk)))
    return np.concatenate([(255 * np.array(few)).round().astype(np.uint8) for few in parts])
