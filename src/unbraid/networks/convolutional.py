"""The `fast` networks for pictures of any shape. Their cost hardly grows with the picture."""

import math

from torch import nn

from unbraid.networks.layers import (
    Crop,
    FlattenChannelsLast,
    PartialInstanceNorm,
    Shape,
    UnflattenChannelsLast,
    fourier_mlp,
    mlp,
)

_FIRST_MAP_SIDE, _PATCHES_A_SIDE = 16, 8


def _first_stride(height: int, width: int, side: int = _FIRST_MAP_SIDE) -> int:
    """Gives the stride that brings a picture to about `side` by `side`, or 1 for a tiny one."""
    return math.ceil(math.sqrt(height * width) / side)


def _block(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    """Builds a convolution whose windows overlap, with batch norm and a ReLU."""
    reach = max(1, stride - 1)
    convolution = nn.Conv2d(inputs, outputs, 2 * reach + 1, stride, reach, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def encoder(shape: Shape, outputs: int, width: int, instance_norm: float = 0.0) -> nn.Module:
    """Builds four convolutions and a linear layer. `instance_norm` is a share of first channels."""
    channels, rows, columns = shape
    stride = _first_stride(rows, columns)
    places = math.ceil(rows / stride / 4) * math.ceil(columns / stride / 4)
    first = _block(channels, width, stride)
    if normalised := int(instance_norm * width):
        first.insert(1, PartialInstanceNorm(normalised))
    return nn.Sequential(
        *first,
        *_block(width, 2 * width, 2),
        *_block(2 * width, 2 * width, 1),
        *_block(2 * width, 4 * width, 2),
        FlattenChannelsLast(),
        nn.Linear(4 * width * places, outputs),
    )


def decoder(shape: Shape, code_size: int, width: int) -> nn.Module:
    """Builds an 8 by 8 or so decoder and a pixel shuffle: wide transposed convolutions are slow."""
    channels, rows, columns = shape
    factor = 2 * _first_stride(rows, columns)
    low_rows, low_columns = math.ceil(rows / factor), math.ceil(columns / factor)
    return nn.Sequential(
        mlp([code_size, 16 * width, width * low_rows * low_columns]),
        nn.ReLU(),
        UnflattenChannelsLast(low_rows, low_columns),
        nn.Conv2d(width, 2 * width, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(2 * width, channels * factor**2, 3, padding=1),
        nn.PixelShuffle(factor),
        Crop(rows, columns),
    )


def patch_encoder(shape: Shape, outputs: int, width: int, hidden: list[int]) -> nn.Module:
    """Builds the cheapest encoder: two convolutions over 8 by 8 or so patches, and an MLP."""
    channels, rows, columns = shape
    stride = _first_stride(rows, columns, _PATCHES_A_SIDE)
    places = math.ceil(rows / stride / 2) * math.ceil(columns / stride / 2)
    return nn.Sequential(
        *_block(channels, 4 * width, stride),
        *_block(4 * width, 8 * width, 2),
        FlattenChannelsLast(),
        nn.Linear(8 * width * places, hidden[0], bias=False),
        nn.BatchNorm1d(hidden[0]),
        nn.ReLU(inplace=True),
        mlp([*hidden, outputs]),
    )


def patch_decoder(shape: Shape, code_size: int, hidden: list[int], frequencies: int) -> nn.Module:
    """Builds an MLP whose last hidden layer is the narrower, since that one meets every pixel."""
    layers = fourier_mlp(
        [code_size, 2 * hidden[0], hidden[0], math.prod(shape)], frequencies, nn.SiLU
    )
    return nn.Sequential(layers, nn.Unflatten(1, shape))
