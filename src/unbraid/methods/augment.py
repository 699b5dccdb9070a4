"""Random changes of style that leave a picture's shapes alone, from PyTorch's generator."""

import torch
from torch import Tensor
from torch.nn import functional

_LOG_ZOOM = 0.7  # from half to twice the size
_TURN = 0.15  # radians
_SHIFT = 0.1  # of half the picture


@torch.no_grad()
def altered(pictures: Tensor) -> Tensor:
    """Reframes, filters and partly inverts each (B, C, H, W) picture from 0 to 1 in its own way."""
    return _inverted_in_patches(_filtered(_reframed(pictures)))


def _uniform(like: Tensor, *shape: int) -> Tensor:
    return torch.rand(len(like), *shape, device=like.device)


def _reframed(x: Tensor) -> Tensor:
    zoom, turn, across, down = (2 * _uniform(x, 4) - 1).T
    scale, aspect = (_LOG_ZOOM * zoom).exp(), x.shape[2] / x.shape[3]
    cos, sin = scale * (_TURN * turn).cos(), scale * (_TURN * turn).sin()
    matrix = torch.stack([cos, -sin * aspect, _SHIFT * across, sin / aspect, cos, _SHIFT * down], 1)
    grid = functional.affine_grid(matrix.view(-1, 2, 3), list(x.shape), align_corners=False)
    return functional.grid_sample(x, grid, padding_mode="border", align_corners=False)


def _filtered(x: Tensor) -> Tensor:
    """Blends each picture with its response to a random 3x3 filter, as RandConv does."""
    count, channels, height, width = x.shape
    weight = torch.randn(count * channels, channels, 3, 3, device=x.device)
    weight = weight - weight.mean((2, 3), keepdim=True) * (_uniform(weight, 1, 1, 1) < 0.5)
    padded = functional.pad(x, (1, 1, 1, 1), mode="replicate").reshape(1, -1, height + 2, width + 2)
    response = functional.conv2d(padded, weight, groups=count).reshape(x.shape)
    rectified = (response - response.mean((2, 3), keepdim=True)).abs()
    response = torch.where(_uniform(x, 1, 1, 1) < 0.4, rectified, response)
    low, high = response.amin((1, 2, 3), keepdim=True), response.amax((1, 2, 3), keepdim=True)
    return x.lerp((response - low) / (high - low + 1e-4), _uniform(x, 1, 1, 1).sqrt())


def _inverted_in_patches(x: Tensor) -> Tensor:
    noise = torch.randn(len(x), 1, 4, 4, device=x.device)
    patches = (8 * functional.interpolate(noise, x.shape[2:], mode="bilinear") - 4).sigmoid()
    return x.lerp(1 - x, patches * (_uniform(x, 1, 1, 1) < 0.5))
