"""The networks that draw photographs from their codes.

The code has three parts, and each is read from another view of the picture. The content is the
first two: evidence of the class, from the whole picture, and the shapes, from its edges alone. The
style is read from the colours, without their places.
"""

import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from unbraid.core.errors import UnbraidError
from unbraid.core.layout import channels_last
from unbraid.networks import convolutional
from unbraid.networks.layers import FlattenChannelsLast, Shape, UnflattenChannelsLast, mlp

_SLOPE, _HIDDEN = 0.2, 64
_HALVINGS, _MIN_SIDE = 4, 8
EDGE_MAPS = 2
_FIRST_LOG_VAR = -3.0  # under the prior's noise, the decoder would at first learn only the mean
_FLAT = 0.03  # a smaller step between neighbours is grain, and no edge
_AROUND = 3  # pixels each way, among which an edge is judged strong or weak
_POOLS, _PALETTE = 4, 6
_REACH = 3  # half the widest gap between edges that is filled in, at half the side


def _leaky() -> nn.Module:
    return nn.LeakyReLU(_SLOPE)


def _coarse(shape: Shape) -> tuple[int, int]:
    return math.ceil(shape[1] / 2**_HALVINGS), math.ceil(shape[2] / 2**_HALVINGS)


def class_size(content: int) -> int:
    """Counts the content's first dimensions, which hold evidence of the class and no shapes."""
    return max(1, content // 7)


def _pooled(x: Tensor, side: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Combines each square's pixels. On one channel, PyTorch's pooling is several times slower."""
    for axis in (2, 3):
        length = x.shape[axis] - side + 1
        x = reduce(combine, (x.narrow(axis, start, length) for start in range(side)))
    return x


def edges(x: Tensor) -> Tensor:
    """Gives two maps of (B, C, H, W) pictures: where edges are, and the strongest of each place.

    Neither says which side of an edge is the darker, and both say little of its contrast.
    """
    x = functional.pad(x, [1] * 4, mode="replicate")
    across, down = x[..., 1:-1, 2:] - x[..., 1:-1, :-2], x[..., 2:, 1:-1] - x[..., :-2, 1:-1]
    step = ((across.square() + down.square()).mean(1, keepdim=True) + 1e-6).sqrt()
    sums, counts = (
        _pooled(functional.pad(y, [_AROUND] * 4), 2 * _AROUND + 1, torch.add)
        for y in (step, torch.ones_like(step[:1]))
    )
    around = sums / counts
    return torch.cat([step / (step + _FLAT), step / (2 * (around + _FLAT))], 1)


def _toned(x: Tensor) -> Tensor:
    """Bends each channel's tones at both ends, or the edges' contrast would give colours away."""
    for _ in range(2):
        shared, own = (2 * torch.rand_like(x[:, :n, :1, :1]) - 1 for n in (1, x.shape[1]))
        x = 1 - (0.01 + 0.99 * x).clamp(0.01, 1) ** (0.7 * shared + 0.2 * own).exp()
    return x


@torch.no_grad()
def detail(x: Tensor) -> Tensor:
    """Gives a map at half the side: near 1 where edges enclose a place, and 0 on a plain ground."""
    found = functional.avg_pool2d(edges(x)[:, :1], 2, ceil_mode=True)
    # A closing. It shrinks by one more than it grew, which takes off the outline's halo.
    found = functional.pad(found, [2 * _REACH + 1] * 4)
    grown = _pooled(found, 2 * _REACH + 1, torch.maximum)
    return _pooled(grown, 2 * _REACH + 3, torch.minimum).square()


class ColourEncoder(nn.Module):
    """A network that pools over pixels, so that it sees a picture's colours and not their places.

    One pool is of the plain ground. The others are of the rest, however much of the picture that
    covers, and each learns which of its pixels to attend to.
    """

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        self.of_pixel = mlp([channels, _HIDDEN // 2, _POOLS + _HIDDEN // 2], _leaky)
        pooled = _POOLS * _HIDDEN // 2
        self.of_pools = nn.Sequential(
            nn.BatchNorm1d(pooled), mlp([pooled, _HIDDEN, _HIDDEN, outputs], _leaky)
        )

    def forward(self, x: Tensor) -> Tensor:
        where = detail(x).flatten(2).mT
        where = torch.cat([1 - where, where.expand(-1, -1, _POOLS - 1)], 2)
        pixels = 4 * x[..., ::2, ::2].flatten(2).mT - 2
        attention, values = self.of_pixel(pixels).split([_POOLS, _HIDDEN // 2], 2)
        weights = (attention + (where + 1e-3).log()).softmax(1)
        return self.of_pools((weights.mT @ values.relu()).flatten(1))


class PhotographEncoder(nn.Module):
    """The three encoders side by side. `instance_norm` is for that of the class."""

    def __init__(
        self, shape: Shape, width: int, size: int, content: int, instance_norm: float
    ) -> None:
        super().__init__()
        if min(shape[1:]) < _MIN_SIDE or content < 2:
            raise UnbraidError(
                f"network.kind=photograph needs pictures of at least {_MIN_SIDE} pixels a side, "
                "and two dimensions of content. Raise data.side or method.content_size."
            )
        evidence = class_size(content)
        self.of_class = convolutional.encoder(shape, 2 * evidence, width, instance_norm)
        self.of_edges = nn.Sequential()
        widths = [EDGE_MAPS, 3 * width // 2, 3 * width, 6 * width, 8 * width]
        for a, b in pairwise(widths):
            self.of_edges.extend(
                [nn.Conv2d(a, b, 3, 2, 1, bias=False), nn.BatchNorm2d(b), _leaky()]
            )
        linear = nn.Linear(widths[-1] * math.prod(_coarse(shape)), 2 * (content - evidence))
        self.of_edges.extend([FlattenChannelsLast(), linear])
        self.of_colours = ColourEncoder(shape[0], 2 * (size - content))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        outline = edges(_toned(x) if self.training else x)
        parts = self.of_class(channels_last(x)), self.of_edges(channels_last(outline))
        means, log_vars = zip(
            *(part.chunk(2, 1) for part in (*parts, self.of_colours(x))), strict=True
        )
        return torch.cat([*means, torch.cat(log_vars, 1) + _FIRST_LOG_VAR], 1)


class _Modulated(nn.Module):
    """A convolution whose channels the style scales and shifts (FiLM, Perez et al., 2018)."""

    def __init__(self, convolution: nn.Conv2d | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.convolution, self.norm = convolution, nn.BatchNorm2d(convolution.out_channels)
        self.modulation = nn.Linear(_HIDDEN, 2 * convolution.out_channels)
        self.modulation.weight.data *= 0.3

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.modulation(style)[..., None, None].chunk(2, 1)
        x = torch.addcmul(shift, self.norm(self.convolution(x)), 1 + scale)
        return functional.leaky_relu(x, _SLOPE, inplace=True)


class PhotographDecoder(nn.Module):
    """A decoder in which the content lays the picture out, and the style colours each layer.

    Each pixel is a mixture of a few colours that the style chooses, so no others can creep in. It
    gives the picture from 0 to 1, which it may overshoot to get white, and then its `edges`.
    """

    def __init__(self, shape: Shape, width: int, size: int, content: int) -> None:
        super().__init__()
        self.shape, self.content = shape, content
        widths, (rows, columns) = [8 * width, 8 * width, 4 * width, 2 * width], _coarse(shape)
        self.layout = nn.Sequential(
            nn.Linear(content, widths[0] * rows * columns),
            _leaky(),
            UnflattenChannelsLast(rows, columns),
        )
        self.mapping = mlp([size - content, _HIDDEN, _HIDDEN], _leaky).append(_leaky())
        self.doubling = nn.ModuleList(
            _Modulated(nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False)) for a, b in pairwise(widths)
        )
        self.residual = nn.ModuleList(
            _Modulated(nn.Conv2d(a, a, 3, padding=1, bias=False)) for a in widths[1:]
        )
        self.last = nn.Conv2d(widths[-1], 4 * (_PALETTE + EDGE_MAPS), 3, padding=1)
        self.palette = nn.Linear(_HIDDEN, _PALETTE * shape[0])
        greys = torch.linspace(-1, 1, _PALETTE)
        self.palette.bias.data = greys.repeat_interleave(shape[0])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, code: Tensor) -> Tensor:
        evidence, shapes, style = code.tensor_split([class_size(self.content), self.content], 1)
        # Detached, or reconstruction would fill the evidence with colours.
        x, style = self.layout(torch.cat([evidence.detach(), shapes], 1)), self.mapping(style)
        for doubling, residual in zip(self.doubling, self.residual, strict=True):
            x = doubling(x, style)
            x = x + residual(x, style)
        output = functional.pixel_shuffle(self.last(x), 2)[..., : self.shape[1], : self.shape[2]]
        logits, outline = output.contiguous().split([_PALETTE, EDGE_MAPS], 1)
        palette = 0.5 + 0.52 * (2 * self.palette(style)).tanh().unflatten(1, (_PALETTE, -1))
        picture = (palette.mT @ logits.softmax(1).flatten(2)).unflatten(2, self.shape[1:])
        return torch.cat([picture, 0.5 + 0.3 * outline], 1)
