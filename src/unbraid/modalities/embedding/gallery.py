"""Training pictures to show in place of a backbone's features, which cannot be drawn."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs
from unbraid.modalities.thumbnails import as_bytes

NOTE = "Nearest training pictures, not decoded"
_MAX_PICTURES = 2000


class Gallery(NamedTuple):
    features: np.ndarray
    pictures: np.ndarray

    @classmethod
    def of(cls, inputs: Inputs, rows: np.ndarray) -> "Gallery":
        rows = at_most(rows, _MAX_PICTURES)
        return cls(inputs.take(rows).half().numpy(), as_bytes(inputs, rows))

    def nearest(self, features: Tensor) -> list[Tensor]:
        likeness = features @ normalize(torch.from_numpy(self.features).float()).T
        return list(torch.from_numpy(self.pictures[likeness.argmax(1).numpy()]) / 255)
