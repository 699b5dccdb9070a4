"""The first three stages of a ResNet-18 or -34 (He et al., 2016), and an encoder around them.

The fourth stage has three quarters of the weights, and on small pictures sees only a few places.
"""

from collections.abc import Mapping, Sequence
from itertools import count, pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad
from torch.nn.utils import fuse_conv_bn_eval

from unbraid.core.channels import IMAGENET, palette_of
from unbraid.core.layout import channels_last

Weights = Mapping[str, Tensor]
_MEAN, _DEVIATION = IMAGENET
_FLAT = 0.02  # added to a picture's deviation, so that the grain of a blank one is not magnified
_FIRST_LOG_VAR = -7.0  # noise of the prior's size would drown the first gradients of the class


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        # Given the stride itself, oneDNN's 1x1 kernel corrupts memory where channels are few.
        return y.add_(self.downsample(x[..., :: self.stride, :: self.stride])).relu_()


class ResNetStages(nn.Module):
    """Three stages of these `widths` and `depths`, with the names that timm gives their weights."""

    def __init__(
        self, widths: Sequence[int], depths: Sequence[int] = (2, 2, 2), channels: int = 3
    ) -> None:
        super().__init__()
        self.widths = list(widths)
        self.conv1 = nn.Conv2d(channels, widths[0], 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(widths[0])
        for stage, (inputs, outputs) in enumerate(pairwise([widths[0], *widths])):
            first = _Block(inputs, outputs, 2 if stage else 1)
            others = (_Block(outputs, outputs, 1) for _ in range(depths[stage] - 1))
            self.add_module(f"layer{stage + 1}", nn.Sequential(first, *others))

    def adopt(self, weights: Weights) -> Self:
        """Takes over trained weights. The filters of red, green and blue serve any channels."""
        first, channels = weights["conv1.weight"], self.conv1.in_channels
        first = (
            first.sum(1, keepdim=True) if channels == 1 else first[:, torch.arange(channels) % 3]
        )
        own = {name: weights[name] for name in self.state_dict() if "tracked" not in name}
        self.load_state_dict(own | {"conv1.weight": first * min(1, 3 / channels)})
        return self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> list[Tensor]:
        """Gives each stage's maps of scaled pictures, at 1/4, 1/8 and 1/16 of their side."""
        x = max_pool2d(self.bn1(self.conv1(channels_last(x))), 3, 2, 1).relu_()
        return [x := self.get_submodule(f"layer{stage}")(x) for stage in (1, 2, 3)]


class FrozenResNet(nn.Module):
    """Trained stages that give the maps of pictures from 0 to 1, for perceptual losses."""

    scaling: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.register_buffer("scaling", torch.tensor([_MEAN, _DEVIATION]).view(2, 3, 1, 1))
        self.widths = [len(weights[f"layer{stage}.0.conv1.weight"]) for stage in (1, 2, 3)]
        depths = [
            next(n for n in count() if f"layer{stage}.{n}.conv1.weight" not in weights)
            for stage in (1, 2, 3)
        ]
        with torch.random.fork_rng(devices=[]):
            self.stages = ResNetStages(self.widths, depths).adopt(weights).eval()
        for part in list(self.stages.modules()):  # folded in, batch norm costs nothing
            for (name, layer), (next_name, norm) in pairwise(list(part.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    part.add_module(name, fuse_conv_bn_eval(layer, norm))
                    part.add_module(next_name, nn.Identity())
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        if x.shape[1] not in (1, 3):  # as a composite
            x = (x[:, :, None] * x.new_tensor(palette_of(x.shape[1]))).amax(1)
        return self.stages((x - self.scaling[0]) / self.scaling[1])


def scaled(x: Tensor, singly: bool) -> Tensor:
    """Scales pictures from 0 to 1 as ImageNet's are, or each channel of each picture `singly`."""
    if not singly:
        return (x - _MEAN[1]) / _DEVIATION[1]
    x = x - x.mean((2, 3), keepdim=True)
    return x / (x.square().mean((2, 3), keepdim=True).sqrt() + _FLAT)


class ResNetEncoder(nn.Module):
    """An encoder that takes the content from the last stage, and the style from the first too.

    Args:
        standardises: the ResNet sees each picture without its mean colour and its contrast.
        mirrors: once trained, it gives the mean over the four mirror images of a picture.
    """

    def __init__(
        self, channels: int, width: int, size: int, content: int, standardises: bool, mirrors: bool
    ) -> None:
        super().__init__()
        self.content, self.standardises, self.mirrors = content, standardises, mirrors
        self.stages = ResNetStages([width, 2 * width, 4 * width], channels=channels)
        self.of_last = nn.Linear(4 * width, 2 * size)
        self.of_look = None
        if content < size:
            self.of_look = nn.Linear(2 * (channels + width), size - content)
        with torch.no_grad():
            self.of_last.bias[size:] = _FIRST_LOG_VAR

    def forward(self, x: Tensor) -> Tensor:
        if self.training or not self.mirrors:
            return self._encoded(x)
        views = x, x.flip(2), x.flip(3), x.flip(2, 3)
        return torch.stack([self._encoded(view) for view in views]).mean(0)

    def _encoded(self, x: Tensor) -> Tensor:
        first, _, last = self.stages(scaled(x, self.standardises))
        output = self.of_last(last.mean((2, 3)))
        if self.of_look is None:
            return output
        # Detached, or reconstruction would turn the first filters into detectors of the stain.
        looks = [part for y in (scaled(x, False), first.detach()) for part in _moments(y)]
        return output + pad(self.of_look(torch.cat(looks, 1)), (self.content, output.shape[1] // 2))


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = x.mean((2, 3))
    return mean, (x.square().mean((2, 3)) - mean.square()).clamp_min(1e-6).sqrt()
