"""Showing a picture of any number of channels in colour."""

from itertools import cycle, islice

import torch
from torch import Tensor

_COLOURS = {
    "red": (1.0, 0.0, 0.0),
    "green": (0.0, 1.0, 0.0),
    "blue": (0.0, 0.0, 1.0),
    "magenta": (1.0, 0.0, 1.0),
    "yellow": (1.0, 1.0, 0.0),
    "cyan": (0.0, 1.0, 1.0),
    "orange": (1.0, 0.5, 0.0),
    "violet": (0.5, 0.25, 1.0),
}


def colours_of(channels: int) -> list[str]:
    """The name of each channel's colour in a composite."""
    return ["magenta", "green"] if channels == 2 else list(islice(cycle(_COLOURS), channels))


def composite(x: Tensor) -> Tensor:
    """RGB from (..., C, H, W). Each channel has a colour, and the brightest shows."""
    if x.shape[-3] in (1, 3):
        return x.expand(*x.shape[:-3], 3, -1, -1)
    colours = x.new_tensor([_COLOURS[name] for name in colours_of(x.shape[-3])])
    return torch.amax(x.unsqueeze(-3) * colours[..., None, None], -4)
