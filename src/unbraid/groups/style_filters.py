"""Style features of a picture: statistics of tone and edges, which say little of its content."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

from unbraid.core.layout import channels_last

# The random filters, their quarter turns, and a floor under the strength of edges before its
# logarithm. Chosen by judgement.
_FILTERS = 16
_TURNS = 4
_FAINT = 1e-3
_PIXELS = 2**15  # at once, so that the responses stay in the cache


class StyleFilters(NamedTuple):
    """Fixed random 3x3 filters, each in its four quarter turns."""

    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def draw(cls, channels: int) -> "StyleFilters":
        """Draws the filters, which are the same at every call."""
        generator = torch.Generator().manual_seed(0)
        weight = torch.randn(_FILTERS, channels, 3, 3, generator=generator) / (3 * channels**0.5)
        bias = 0.3 * torch.randn(_FILTERS, generator=generator)
        turned = [weight.rot90(turns, (2, 3)) for turns in range(_TURNS)]
        return cls(torch.cat(turned).numpy(), bias.repeat(_TURNS).numpy())

    def statistics(self, x: np.ndarray) -> np.ndarray:
        """Gives the (B, F) features of a batch: tone, and the strength and sparseness of edges."""
        parts = torch.from_numpy(x).split(max(1, _PIXELS // x[0, 0].size))
        return torch.cat([self._statistics(channels_last(few)) for few in parts]).numpy()

    def _statistics(self, pictures: Tensor) -> Tensor:
        if min(pictures.shape[2:]) < 4:
            pictures = pad(pictures, (2, 2, 2, 2), mode="replicate")
        weight, bias = map(torch.from_numpy, self)
        tone = _pooled(conv2d(pictures - 0.5, weight, bias).relu_())
        blind_to_tone = weight - weight.mean((1, 2, 3), keepdim=True)
        strength, spread = torch.stack(_pooled(conv2d(pictures, blind_to_tone).abs_())) + _FAINT
        return torch.cat([*tone, strength.log(), (spread / strength).log()], 1)


def _pooled(responses: Tensor) -> tuple[Tensor, Tensor]:
    """Gives the mean and deviation over places and turns. The direction of strokes is content."""
    moments = responses.mean((2, 3)), responses.square().mean((2, 3))
    mean, square = (values.unflatten(1, (_TURNS, -1)).mean(1) for values in moments)
    return mean, (square - mean.square()).clamp_min(0).sqrt()
