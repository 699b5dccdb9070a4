"""Random changes to (B, C, H, W) pictures from 0 to 1, as between laboratories and scanners.

All draws follow from a NumPy generator, so a step's batch is the same on resuming.
"""

import math
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, conv2d, grid_sample, pad

# The sizes were set on blood and mitoses. See "Medical pictures" in benchmarks/RESULTS.md.
_LOG_ZOOM, _SHIFT = 0.45, 0.15  # the latter of half the picture
_BLUR, _GRAIN = 1 / 48, 0.03  # the largest deviations, of the side and of white
_MIXING, _LOG_DENSITY, _WHITE = 0.5, 0.8, 0.15
_DARKEST = 0.02  # so that the optical density stays finite


@torch.no_grad()
def varied(x: Tensor, names: Collection[str], rng: np.random.Generator, rgb: bool) -> Tensor:
    """Changes each picture in its own way, by the named `VARIATIONS`."""
    if {"turns", "mirror", "scale"} & set(names):
        x = _reframed(x, names, rng)
    if "sharpness" in names:
        x = _refocused(x, rng)
    if "colour" in names:
        x = _restained(x, rng, rgb)
    if "sharpness" in names:
        generator = torch.Generator(x.device).manual_seed(int(rng.integers(2**62)))
        noise = torch.randn(x.shape, generator=generator, device=x.device)
        x = x.addcmul(noise, x.new_tensor(_GRAIN * rng.random((len(x), 1, 1, 1)) ** 2))
    return x.clamp(0, 1)


def _reframed(x: Tensor, names: Collection[str], rng: np.random.Generator) -> Tensor:
    zoom, turn, side, across, down = rng.uniform(-1, 1, (5, len(x)))
    zoom *= np.sqrt(rng.random(len(x)))  # mostly a little, since size often tells something too
    zoom, across, down = np.array([zoom, across, down]) * ("scale" in names)
    turn, side = turn * math.pi * ("turns" in names), np.where("mirror" in names, np.sign(side), 1)
    cos, sin = np.exp(_LOG_ZOOM * zoom) * [np.cos(turn), np.sin(turn)]
    aspect = x.shape[2] / x.shape[3]
    matrix = [cos * side, -sin * aspect, _SHIFT * across, sin * side / aspect, cos, _SHIFT * down]
    grid = affine_grid(x.new_tensor(np.transpose(matrix)).view(-1, 2, 3), list(x.shape), False)
    return grid_sample(x, grid, padding_mode="reflection", align_corners=False)


def _refocused(x: Tensor, rng: np.random.Generator) -> Tensor:
    """Blurs three pictures in five, and sharpens one."""
    count, channels, height, width = x.shape
    reach = math.ceil(2.5 * (most := _BLUR * math.sqrt(height * width)))
    places, deviations = np.arange(-reach, reach + 1), rng.uniform(0.05, most + 0.05, (count, 1))
    kernels = x.new_tensor(-0.5 * (places / deviations) ** 2).softmax(1)
    kernels = kernels.repeat_interleave(channels, 0)[:, None, None]
    blurred = pad(x, [reach] * 4, mode="replicate").flatten(0, 1)[None]
    for kernel in (kernels, kernels.mT):
        blurred = conv2d(blurred, kernel, groups=len(kernel))
    shares = rng.choice([1, -0.7, 0], (count, 1, 1, 1), p=[0.6, 0.2, 0.2])
    return x.lerp(blurred.reshape(x.shape), x.new_tensor(shares))


def _restained(x: Tensor, rng: np.random.Generator, rgb: bool) -> Tensor:
    """Mixes and scales the optical densities, in which stains add up, and tints the light.

    Channels that are no colours, such as those of fluorescence, are not mixed.
    """
    count, channels = x.shape[:2]
    mixing = rng.uniform(-1, 1, (count, channels, channels)) * rng.random((count, 1, 1))
    mixing = np.eye(channels) + _MIXING * mixing * (1 if rgb else np.eye(channels))
    mixing *= np.exp(_LOG_DENSITY * rng.uniform(-1, 1, (count, 1, 1)))
    densities = x.new_tensor(mixing) @ -x.clamp(_DARKEST, 1).log().flatten(2)
    white = x.new_tensor(1 + _WHITE * rng.uniform(-1, 1, (count, channels, 1)))
    return (white * (-densities.clamp_min(0)).exp()).view(x.shape)
