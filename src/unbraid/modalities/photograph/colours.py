"""Comparing the colours of pictures whose objects differ in shape and size."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

_LEVELS = 9  # of each channel, in a histogram
_EVERY = 5  # pixels. With an even step, a decoder would learn to paint the others differently
_GROUND = 0.3  # its weight beside the object's


class Colours(NamedTuple):
    """The colours of B pictures.

    Attributes:
        moments: (B, 3 C) the object's mean and deviation, and then the ground's mean.
        roots: (B, bins) the square roots of the object's histogram, of up to three channels.
    """

    moments: Tensor
    roots: Tensor

    @classmethod
    def of(cls, x: Tensor, where: Tensor) -> "Colours":
        """Measures (B, C, H, W) pictures, whose objects a (B, 1, h, w) map from 0 to 1 marks."""
        pixels, where = (y.flatten(2)[..., ::_EVERY] for y in (x, interpolate(where, x.shape[2:])))
        inside, outside = (y / y.sum(2, keepdim=True) for y in (where + 1e-3, 1.001 - where))
        mean, ground = ((pixels * y).sum(2) for y in (inside, outside))
        variance = ((pixels - mean[..., None]).square() * inside).sum(2)
        moments = torch.cat([mean, (variance + 1e-4).sqrt(), _GROUND * ground], 1)
        return cls(moments, (histogram(pixels[:, :3], inside[:, 0]) + 1e-4).sqrt())


def histogram(pixels: Tensor, weights: Tensor) -> Tensor:
    """Counts (B, C, P) pixels with (B, P) weights. Each is shared among the nearest colours."""
    places = (_LEVELS - 1) * pixels[:, :, None].clamp(0, 1)
    levels = torch.arange(_LEVELS, device=places.device)[:, None]
    # With the pixels along the last axis, the products are vectorised.
    *first, last = (1 - (places - levels).abs()).relu().unbind(1)
    joint = weights[:, None]
    for near in first:
        joint = (joint[:, :, None] * near[:, None]).flatten(1, 2)
    return (joint @ last.mT).flatten(1)
