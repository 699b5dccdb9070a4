"""Training pictures to show in place of a backbone's features, which cannot be drawn."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid.core.posterior import Posterior
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs
from unbraid.modalities.embedding.format import THUMBNAIL_SIDE, EmbeddingFormat
from unbraid.modalities.format import TrainingData
from unbraid.modalities.renderer import Budget, Renderer, Trained
from unbraid.modalities.resizing import resized

GALLERY_SIDE = 48
_MAX_PICTURES = 2000


@dataclass(frozen=True)
class Gallery(Renderer[EmbeddingFormat]):
    """A renderer that shows the nearest training picture. It keeps features and thumbnails."""

    features: np.ndarray
    pictures: np.ndarray
    saved: ClassVar[tuple[str, ...]] = ("features", "pictures")
    draws_details = False
    note = "Nearest training pictures, not decoded"
    explanation = (
        "A backbone's features cannot be turned back into pixels, so each result is the training "
        "picture whose features lie nearest."
    )

    @classmethod
    def fit(cls, data: TrainingData[EmbeddingFormat], trained: Trained, budget: Budget) -> Self:
        return cls(data.format, *cls.exhibits(data))

    @staticmethod
    def exhibits(data: TrainingData[EmbeddingFormat]) -> tuple[np.ndarray, np.ndarray]:
        """Gives the features and the thumbnails of some training pictures."""
        inputs, rows = data.inputs, at_most(data.split.train, _MAX_PICTURES)
        return inputs.take(rows).astype(np.float16), thumbnails(inputs, rows, GALLERY_SIDE)

    def draw(self, trained: Trained, code: Tensor, source: Posterior | None) -> list[Tensor]:
        x = trained.decoded(code, source)
        likeness = x @ normalize(torch.from_numpy(self.features).float()).T
        return list(torch.from_numpy(self.pictures[likeness.argmax(1).numpy()]) / 255)


def thumbnails(inputs: Inputs, rows: np.ndarray, side: int = THUMBNAIL_SIDE) -> np.ndarray:
    """Gives these rows' pictures as (N, C, side, side) bytes."""
    parts = map(inputs.show, np.array_split(rows, -(-len(rows) // inputs.chunk)))
    pictures = (resized(torch.from_numpy(np.array(few)), (side, side)) for few in parts)
    return torch.cat([(255 * few).round().byte() for few in pictures]).numpy()
