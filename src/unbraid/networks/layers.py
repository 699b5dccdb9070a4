"""Small pieces that several networks share."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]


def mlp(sizes: Sequence[int], activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Builds linear layers of these sizes, with an activation between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])


def fourier_mlp(
    sizes: Sequence[int], frequencies: int, activation: Callable[[], nn.Module] = nn.ReLU
) -> nn.Sequential:
    """Builds an `mlp` that also sees so many `FourierFeatures` of its inputs."""
    layers = mlp([sizes[0] * (1 + 2 * frequencies), *sizes[1:]], activation)
    return nn.Sequential(FourierFeatures(frequencies), *layers) if frequencies else layers


def classifier_head(code_size: int, classes: int) -> nn.Sequential:
    """Builds the CLEAR authors' classifier head."""
    return nn.Sequential(
        nn.Linear(code_size, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, classes)
    )


class FourierFeatures(nn.Module):
    """A layer that gives each input with its sine and cosine at 1, 2, 4 and so on radians a unit.

    An MLP learns slowly what turns quickly along one input, as a hue does along one dimension.
    """

    def __init__(self, frequencies: int) -> None:
        super().__init__()
        self.frequencies = frequencies

    def forward(self, x: Tensor) -> Tensor:
        angles = torch.cat([x * 2**n for n in range(self.frequencies)], 1)
        return torch.cat([x, angles.sin(), angles.cos()], 1)


class Pruning(nn.Module):
    """A layer that sets some of the encoder's dimensions to the prior's: mean and log-variance 0.

    The mean of a dimension that the decoder ignores still varies a little, and echoes the others.
    """

    pruned: Tensor

    def __init__(self, code_size: int) -> None:
        super().__init__()
        self.register_buffer("pruned", torch.zeros(code_size, dtype=torch.bool))

    def forward(self, output: Tensor) -> Tensor:
        return output.masked_fill(self.pruned.repeat(2), 0)


class ConditionalGaussian(nn.Module):
    """A network for the mean and log-variance, within ±1, of one vector given another."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.mean, self.log_var = (mlp([inputs, hidden, outputs]) for _ in range(2))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.mean(x), self.log_var(x).tanh()


class PartialInstanceNorm(nn.Module):
    """A layer that standardises each picture's first `channels`, as IBN-Net (Pan et al., 2018).

    Those lose the picture's brightness and contrast. The others keep them, for the style code.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def forward(self, x: Tensor) -> Tensor:
        # A scale and a shift for every channel cost less than cutting and joining the maps.
        chosen = (torch.arange(x.shape[1], device=x.device) < self.channels)[:, None, None]
        # The gradients of a mean, a difference and a power would each take more passes.
        pixels = x.shape[2] * x.shape[3]
        centred = x + x.sum((2, 3), keepdim=True) * chosen / -pixels
        variance = (centred * centred).sum((2, 3), keepdim=True) / pixels
        return centred * torch.where(chosen, (variance + 1e-5).rsqrt(), 1.0)


class Crop(nn.Module):
    """A layer that keeps the top left of each picture."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, x: Tensor) -> Tensor:
        return x[..., : self.height, : self.width]


class FlattenChannelsLast(nn.Module):
    """A layer that flattens in the order of memory, which saves a copy each way."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class UnflattenChannelsLast(nn.Module):
    """A layer that undoes `FlattenChannelsLast`."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.height, self.width, -1)).permute(0, 3, 1, 2)
