"""The U-Net that redraws a photograph in another style, and the networks that it trains against."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from unbraid.core.layout import channels_last
from unbraid.networks.layers import mlp

_WIDTHS = (32, 48, 64, 96)  # at 1/2 to 1/16 of the picture's side
_HIDDEN, _DISCRIMINATOR_WIDTH = 128, 64
_SLOPE = 0.2


def _leaky() -> nn.Module:
    return nn.LeakyReLU(_SLOPE)


class _Modulated(nn.Module):
    """A convolution whose channels the condition scales and shifts, as in AdaIN."""

    def __init__(self, inputs: int, outputs: int, side: int = 3, normalised: bool = True) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2)
        self.norm = nn.GroupNorm(outputs // 4, outputs, affine=False) if normalised else None
        self.modulation = nn.Linear(_HIDDEN, 2 * outputs)
        nn.init.kaiming_normal_(self.convolution.weight, 0.5)
        self.modulation.weight.data *= 0.3

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        x = self.convolution(channels_last(x))
        scale, shift = self.modulation(condition)[..., None, None].chunk(2, 1)
        x = torch.addcmul(shift, self.norm(x) if self.norm else x, 1 + scale)
        return functional.leaky_relu(x, _SLOPE, inplace=True)


class RestylingUNet(nn.Module):
    """A U-Net whose skip connections keep the layout, while a condition says how to draw it."""

    def __init__(self, condition_size: int, channels: int = 3) -> None:
        super().__init__()
        self.mapping = mlp([condition_size, _HIDDEN, _HIDDEN], _leaky).append(_leaky())
        finest = _WIDTHS[0]
        # The finest layers are not normalised, so that flat areas can stay flat.
        self.first = _Modulated(4 * channels, finest, normalised=False)
        self.down = nn.ModuleList(_Modulated(a, b) for a, b in pairwise(_WIDTHS))
        self.up = nn.ModuleList(_Modulated(a, b) for a, b in pairwise(_WIDTHS[::-1]))
        self.noise = nn.Parameter(torch.full((len(self.up),), 0.1))
        self.finishing = nn.ModuleList(_Modulated(finest, finest, side, False) for side in (3, 1))
        self.last = nn.Conv2d(finest, 4 * channels, 3, padding=1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        """Redraws pictures from 0 to 1, whose sides 16 divides. It may overshoot, to get white."""
        condition = self.mapping(condition)
        skips = [self.first(functional.pixel_unshuffle(2 * x - 1, 2), condition)]
        for layer in self.down:
            skips.append(layer(functional.avg_pool2d(skips[-1], 2), condition))
        x, fixed = skips.pop(), torch.Generator().manual_seed(0)
        for layer, gain in zip(self.up, self.noise, strict=True):
            x = functional.interpolate(layer(x, condition), scale_factor=2.0, mode="bilinear")
            # Texture is made from noise. Once trained, it is the same for every picture.
            noise = (
                torch.randn_like(x[:, :1])
                if self.training
                else torch.randn(x.shape[2:], generator=fixed)
            )
            x = x + skips.pop() + gain * noise
        for layer in self.finishing:
            x = layer(x, condition)
        return 0.5 + 0.51 * functional.pixel_shuffle(self.last(x), 2).tanh()


class FeatureDiscriminator(nn.Module):
    """A judge of a frozen network's maps, which so learns from few pictures (Sauer et al., 2021).

    It is conditioned on the style by projection, and has a classifier on the last map.
    """

    def __init__(self, widths: Sequence[int], style_size: int, classes: int) -> None:
        super().__init__()
        shapes = (4, 2, 1), (3, 1, 1), (1, 1, 0)  # side, stride and padding
        self.local = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, _DISCRIMINATOR_WIDTH, *shape),
                _leaky(),
                nn.Conv2d(_DISCRIMINATOR_WIDTH, _DISCRIMINATOR_WIDTH, 1),
                _leaky(),
            )
            for width, shape in zip(widths, shapes, strict=True)
        )
        self.of_style = mlp([style_size, _HIDDEN, _DISCRIMINATOR_WIDTH * len(widths)], _leaky)
        self.classifier = nn.Sequential(
            nn.Conv2d(widths[-1], _HIDDEN, 1),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(4 * _HIDDEN, classes),
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, maps: Sequence[Tensor], styles: Tensor) -> tuple[list[Tensor], Tensor]:
        """Gives (K, B, places) logits of being real in (K, B, S) styles, and then class logits."""
        directions = self.of_style(styles).chunk(len(maps), 2)
        real = [
            torch.einsum("bcp,kbc->kbp", layer(x).flatten(2), direction) / 4
            for layer, x, direction in zip(self.local, maps, directions, strict=True)
        ]
        return real, self.classifier(maps[-1])
