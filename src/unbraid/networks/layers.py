"""Small pieces that several networks share."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor, nn


def mlp(sizes: Sequence[int], activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers of these sizes, with an activation between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), activation()]
    return nn.Sequential(*layers[:-1])


def classifier_head(code_size: int, classes: int) -> nn.Sequential:
    """The CLEAR authors' head."""
    return nn.Sequential(
        nn.Linear(code_size, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, classes)
    )


class Crop(nn.Module):
    """Keeps the top left of each picture."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, x: Tensor) -> Tensor:
        return x[..., : self.height, : self.width]


class FlattenChannelsLast(nn.Module):
    """Flattens in the order of memory, which saves a copy each way."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class UnflattenChannelsLast(nn.Module):
    """The inverse of `FlattenChannelsLast`."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.height, self.width = height, width

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.height, self.width, -1)).permute(0, 3, 1, 2)
