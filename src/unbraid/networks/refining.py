"""The refining decoder for pictures, and the discriminator that it trains against."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad, pixel_shuffle

from unbraid.core.layout import channels_last
from unbraid.networks.layers import FlattenChannelsLast, Shape, UnflattenChannelsLast, mlp

_WIDTH, _HIDDEN = 32, 384
_COARSE_SIDE = 8
_CLASS_GAIN = 3.0  # so that the one likely class weighs about as much as the content code


def _coarse(rows: int, columns: int) -> tuple[int, int, int]:
    """Gives how often the picture is halved, and the rows and columns that are then left."""
    halvings = max(2, math.ceil(math.log2(math.sqrt(rows * columns) / _COARSE_SIDE)))
    return halvings, math.ceil(rows / 2**halvings), math.ceil(columns / 2**halvings)


def _leaky() -> nn.Module:
    return nn.LeakyReLU(0.1, inplace=True)


class RefiningDecoder(nn.Module):
    """A decoder in which an MLP lays out the shapes, and convolutions finish them.

    The style code scales and shifts each convolution's channels (FiLM, Perez et al., 2018), so a
    style can act as a filter: an outline is drawn from the same shape as a filled stroke.
    """

    def __init__(self, shape: Shape, code_size: int, content_size: int, classes: int) -> None:
        super().__init__()
        self.shape, self.content_size = shape, content_size
        halvings, rows, columns = _coarse(*shape[1:])
        self.layout = nn.Sequential(
            mlp([code_size + classes, _HIDDEN, _HIDDEN, _WIDTH * rows * columns], _leaky),
            _leaky(),
            UnflattenChannelsLast(rows, columns),
        )
        widths = [*[_WIDTH] * (halvings - 1), _WIDTH // 2]
        doubling = [nn.Conv2d(a, 4 * b, 3, padding=1) for a, b in pairwise(widths)]
        finishing = [
            nn.Conv2d(widths[-1], _WIDTH, 3, padding=1),
            nn.Conv2d(_WIDTH, _WIDTH, 1),
            nn.Conv2d(_WIDTH, 4 * shape[0], 1),
        ]
        self.convolutions = nn.ModuleList(doubling + finishing)
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, 0.5)
                nn.init.zeros_(layer.bias)
        self._doublings = len(doubling)
        self._channels = [2 * layer.out_channels for layer in doubling + finishing]
        last = nn.Linear(128, sum(self._channels))
        last.weight.data *= 0.1
        self.modulation = nn.Sequential(nn.Linear(code_size - content_size, 128), _leaky(), last)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, code: Tensor, probabilities: Tensor) -> Tensor:
        x = self.layout(torch.cat([code, _CLASS_GAIN * probabilities], 1))
        styles = self.modulation(code[:, self.content_size :])[..., None, None]
        for place, style in enumerate(styles.split(self._channels, 1)):
            scale, shift = style.chunk(2, 1)
            x = torch.addcmul(shift, self.convolutions[place](channels_last(x)), 1 + scale)
            if place < len(self.convolutions) - 1:
                x = leaky_relu(x, 0.1, inplace=True)
            if place < self._doublings:
                x = pixel_shuffle(x, 2)
        return pixel_shuffle(x, 2)[..., : self.shape[1], : self.shape[2]].sigmoid()


class Verdicts(NamedTuple):
    """The discriminator's verdicts on B pictures.

    Attributes:
        real: (B, 2) logits: that its shape is real for the class, and its texture for the style.
        logits: (B, classes).
        style: (B, S), a guess at its style code.
    """

    real: Tensor
    logits: Tensor
    style: Tensor


class Discriminator(nn.Module):
    """A discriminator that is conditioned by projection (Miyato and Koyama, 2018).

    Only local texture is held against the style code. That code keeps traces of its own class's
    shape, and a discriminator that compared shapes with it would ask for hybrids.
    """

    def __init__(self, shape: Shape, style_size: int, classes: int) -> None:
        super().__init__()
        halvings, rows, columns = _coarse(*shape[1:])
        self._padding = 0, (columns << halvings) - shape[2], 0, (rows << halvings) - shape[1]
        self._sizes = [1, classes, classes, style_size]
        self.local = nn.Sequential()
        for a, b in pairwise([shape[0], _WIDTH // 2, *[_WIDTH] * (halvings - 1)]):
            self.local.extend([nn.Conv2d(a, b, 4, 2, 1), _leaky()])
        whole = mlp([_WIDTH * rows * columns, _HIDDEN // 2, sum(self._sizes)], _leaky)
        self.whole = nn.Sequential(FlattenChannelsLast(), whole)
        self.texture = nn.Sequential(nn.Conv2d(_WIDTH, _WIDTH, 1), _leaky())
        self.of_style = mlp([style_size, 2 * _WIDTH, 2 * _WIDTH], _leaky)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor, labels: Tensor, style: Tensor) -> Verdicts:
        maps = self.local(channels_last(pad(2 * x - 1, self._padding)))
        shared, by_class, logits, guess = self.whole(maps).split(self._sizes, 1)
        pooled = torch.cat([maps.mean((2, 3)), self.texture(maps).mean((2, 3))], 1)
        texture = (pooled * self.of_style(style)).sum(1, keepdim=True)
        real = torch.cat([shared + by_class.gather(1, labels[:, None]), texture], 1)
        return Verdicts(real, logits, guess)
