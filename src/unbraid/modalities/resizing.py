"""Resizing batches of pictures (B, C, H, W)."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional


def resized(x: Tensor, size: tuple[int, int], blocks: bool = True) -> Tensor:
    """Resizes by block means, if `blocks` and the size divides evenly, and otherwise bilinearly."""
    height, width = x.shape[2:]
    if (height, width) == size:
        return x
    if blocks and not (height % size[0] or width % size[1]):
        # Block means by strided sums, which are several times faster than avg_pool2d.
        down, across = height // size[0], width // size[1]
        x = reduce(torch.add, (x[:, :, start::down] for start in range(down)))
        x = reduce(torch.add, (x[..., start::across] for start in range(across)))
        return x / (down * across)
    return functional.interpolate(x, size, mode="bilinear", antialias=True)
