"""Networks for a small object on black, which look at it through a window that follows it.

They need not learn every shape anew at every place. What each code dimension means, the place
included, is still left to the method.
"""

import math

import torch
from torch import Tensor, nn

from unbraid.networks.layers import Shape, fourier_mlp, mlp


class Window(nn.Module):
    """A window of half a picture's sides, at a shift (B, 2) from its middle in eighths of them."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        channels, self.height, self.width = shape
        self.shape = (channels, math.ceil(self.height / 2), math.ceil(self.width / 2))

    def centre_of_ink(self, pictures: Tensor) -> Tensor:
        """Gives the (B, 2) shift that centres the window on each picture's object."""
        ink = pictures.sum(1)
        profiles = ink.sum(2), ink.sum(1)
        moments = [p @ _places(p.shape[1], ink) * (8 / p.shape[1]) for p in profiles]
        return torch.stack(moments, 1) / profiles[0].sum(1, keepdim=True).clamp_min(1e-6)

    def cut(self, pictures: Tensor, shift: Tensor) -> Tensor:
        """Gives what the window shows at each shift."""
        rows, columns = self._weights(shift)
        return rows.mT @ pictures @ columns

    def paste(self, patches: Tensor, shift: Tensor) -> Tensor:
        """Gives black pictures with a patch at each shift."""
        rows, columns = self._weights(shift)
        return rows @ patches @ columns.mT

    def _weights(self, shift: Tensor) -> list[Tensor]:
        """Gives linear interpolation along each axis, as (B, 1, picture's side, window's side)."""
        weights = []
        for axis, side in enumerate((self.height, self.width)):
            apart = _places(side, shift)[:, None] - _places(self.shape[1 + axis], shift)
            moved = apart - shift[:, axis, None, None, None] * (side / 8)
            weights.append((1 - moved.abs()).relu())
        return weights


def _places(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device) - (count - 1) / 2


def fits_window(pictures: Tensor) -> bool:
    """Tells whether the window holds practically all the ink of practically every picture."""
    window = Window(pictures.shape[1:])
    seen = window.cut(pictures, window.centre_of_ink(pictures)).sum((1, 2, 3))
    ink = pictures.sum((1, 2, 3))
    return bool(((seen >= 0.99 * ink) & (ink > 0)).float().mean() >= 0.99)


class WindowEncoder(nn.Module):
    """An encoder of what the window shows, and of where it is."""

    def __init__(self, shape: Shape, outputs: int, hidden: list[int]) -> None:
        super().__init__()
        self.window = Window(shape)
        self.of_patch = mlp([math.prod(self.window.shape), *hidden, outputs])
        self.of_shift = nn.Linear(2, outputs, bias=False)

    def forward(self, pictures: Tensor) -> Tensor:
        shift = self.window.centre_of_ink(pictures)
        return self.of_patch(self.window.cut(pictures, shift).flatten(1)) + self.of_shift(shift)


class WindowDecoder(nn.Module):
    """A decoder that draws a patch, and says where to paste it."""

    def __init__(self, shape: Shape, code_size: int, hidden: list[int], frequencies: int) -> None:
        super().__init__()
        self.window = Window(shape)
        self.to_patch = fourier_mlp([code_size, *hidden, math.prod(self.window.shape)], frequencies)
        self.to_shift = nn.Linear(code_size, 2)
        self.background = nn.Parameter(torch.zeros(()))
        with torch.no_grad():
            self.to_shift.weight.mul_(0.1)

    def forward(self, code: Tensor) -> Tensor:
        # It starts as a faint patch on black. The gains let logits grow in a short training.
        patches = (2 + 4 * self.to_patch(code)).unflatten(1, self.window.shape)
        return self.window.paste(patches, self.to_shift(code)) + (10 * self.background - 5)
