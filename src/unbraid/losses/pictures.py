"""Measures that the losses of drawn pictures share."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, cosine_similarity, pad, pixel_unshuffle


def mean_of(parts: Sequence[Tensor]) -> Tensor:
    """Gives the mean of the parts' means, so that a small map counts as much as a large one."""
    return torch.stack([part.mean() for part in parts]).mean()


def moved(x: Tensor, shift: tuple[int, int]) -> Tensor:
    """Moves (B, C, H, W) pictures right and down, so that a network's strides fall elsewhere."""
    return pad(x, (shift[0], -shift[0], shift[1], -shift[1]), mode="replicate")


def unlike(a: Tensor, b: Tensor) -> Tensor:
    """Gives 1 less the correlation of two batches of maps. Each channel's mean is style."""
    a, b = ((x - x.mean((2, 3), keepdim=True)).flatten(1) for x in (a, b))
    return 1 - cosine_similarity(a, b).mean()


def chequers(x: Tensor) -> Tensor:
    """Measures how much each patch repeats with a period of two pixels, as stripes or chequers.

    A ResNet's strides hide such a pattern from it.
    """
    x = x[..., : x.shape[2] // 2 * 2, : x.shape[3] // 2 * 2]
    fine = x - avg_pool2d(x, 3, 1, 1, count_include_pad=False)
    return avg_pool2d(pixel_unshuffle(fine, 2), 4).abs()
