"""The first three stages of a trained ResNet-18 or -34 (He et al., 2016), for perceptual losses."""

from collections.abc import Mapping
from itertools import count, takewhile

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from unbraid.core.channels import palette_of
from unbraid.core.layout import channels_last

Weights = Mapping[str, Tensor]
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _folded(weights: Weights, name: str, norm: str, stride: int = 1) -> nn.Conv2d:
    """Builds a convolution with the batch normalisation that follows it folded in."""
    weight = weights[f"{name}.weight"].float()
    gain, bias, mean, variance = (
        weights[f"{norm}.{part}"].float()
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    gain, (outputs, inputs, side, _) = gain / (variance + 1e-5).sqrt(), weight.shape
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, device="meta")
    layer.weight = nn.Parameter(channels_last(weight * gain.view(-1, 1, 1, 1)), False)
    layer.bias = nn.Parameter(bias - gain * mean, False)
    return layer


class _Block(nn.Module):
    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__()
        halves = f"{name}.downsample.0.weight" in weights
        self.first = _folded(weights, f"{name}.conv1", f"{name}.bn1", 1 + halves)
        self.second = _folded(weights, f"{name}.conv2", f"{name}.bn2")
        self.shortcut: nn.Module = nn.Identity()
        if halves:
            self.shortcut = _folded(weights, f"{name}.downsample.0", f"{name}.downsample.1", 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class ResNetStages(nn.Module):
    """A frozen ResNet's stages, from weights that are named as timm and torchvision name them."""

    scaling: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.register_buffer("scaling", torch.tensor([_MEAN, _DEVIATION]).view(2, 3, 1, 1))
        self.stem, self.stages = _folded(weights, "conv1", "bn1", 2), nn.ModuleList()
        for stage in (1, 2, 3):
            names = (f"layer{stage}.{block}" for block in count())
            present = takewhile(lambda name: f"{name}.conv1.weight" in weights, names)
            self.stages.append(nn.Sequential(*(_Block(weights, name) for name in present)))
        self.widths = [part.shape[1] for part in self(torch.zeros(1, 3, 16, 16))]

    def forward(self, x: Tensor) -> list[Tensor]:
        """Gives each stage's maps of pictures from 0 to 1, at 1/4, 1/8 and 1/16 of their side."""
        if x.shape[1] not in (1, 3):  # as a composite
            x = (x[:, :, None] * x.new_tensor(palette_of(x.shape[1]))).amax(1)
        x = self.stem(channels_last((x - self.scaling[0]) / self.scaling[1]))
        x = max_pool2d(x, 3, 2, 1).relu_()
        return [x := stage(x) for stage in self.stages]
