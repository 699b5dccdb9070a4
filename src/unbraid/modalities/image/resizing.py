"""Resizing batches of pictures (B, C, H, W)."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional


def resized(x: Tensor, size: tuple[int, int]) -> Tensor:
    return resized_by(x, size, blocks=not (x.shape[2] % size[0] or x.shape[3] % size[1]))


def resized_by(x: Tensor, size: tuple[int, int], blocks: bool) -> Tensor:
    height, width = x.shape[2:]
    if (height, width) == size:
        return x
    if blocks:
        # Block means by strided sums, which are several times faster than avg_pool2d.
        down, across = height // size[0], width // size[1]
        x = reduce(torch.add, (x[:, :, start::down] for start in range(down)))
        return reduce(torch.add, (x[..., start::across] for start in range(across))) / (
            down * across
        )
    return functional.interpolate(x, size, mode="bilinear", antialias=True)
