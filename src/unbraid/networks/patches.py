"""The cheapest networks for pictures: two convolutions over large patches, and MLPs."""

import math

from torch import nn

from unbraid.networks.convolutional import block, first_stride
from unbraid.networks.layers import FlattenChannelsLast, fourier_mlp, mlp

Shape = tuple[int, ...]
_FIRST_MAP_SIDE = 8


def encoder(shape: Shape, outputs: int, width: int, hidden: list[int]) -> nn.Module:
    """Its first layer sees overlapping patches, on a grid of about 8 by 8."""
    channels, rows, columns = shape
    stride = first_stride(rows, columns, _FIRST_MAP_SIDE)
    places = math.ceil(rows / stride / 2) * math.ceil(columns / stride / 2)
    return nn.Sequential(
        *block(channels, 4 * width, stride),
        *block(4 * width, 8 * width, 2),
        FlattenChannelsLast(),
        nn.Linear(8 * width * places, hidden[0], bias=False),
        nn.BatchNorm1d(hidden[0]),
        nn.ReLU(inplace=True),
        mlp([*hidden, outputs]),
    )


def decoder(shape: Shape, code_size: int, hidden: list[int], frequencies: int) -> nn.Module:
    """An MLP whose last hidden layer is the narrower, since that one meets every pixel."""
    layers = fourier_mlp(
        [code_size, 2 * hidden[0], hidden[0], math.prod(shape)], frequencies, nn.SiLU
    )
    return nn.Sequential(layers, nn.Unflatten(1, shape))
