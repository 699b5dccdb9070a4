"""The exact networks of the `paper` preset."""

from functools import partial
from itertools import pairwise

from torch import nn

from unbraid.networks.layers import mlp

# Side of the picture: channels of each layer, kernel, side of the last map.
_CLEAR = {28: ((32, 64, 128), 3, 4), 64: ((32, 64, 128, 256, 512), 4, 2)}
_relu = partial(nn.ReLU, inplace=True)


def clear_encoder(channels: int, side: int, outputs: int) -> nn.Module:
    """Builds the CLEAR authors' encoder, for a side of 28 or 64."""
    widths, kernel, _ = _CLEAR[side]
    layers: list[nn.Module] = []
    for before, after in pairwise((channels, *widths)):
        layers += [nn.Conv2d(before, after, kernel, 2, 1), nn.BatchNorm2d(after), _relu()]
    # The last ReLU follows the flattening, where its gradient has the layout of its output.
    return nn.Sequential(*layers[:-1], nn.Flatten(), _relu(), nn.Linear(2048, outputs))


def clear_decoder(channels: int, side: int, code_size: int) -> nn.Module:
    """Builds the CLEAR authors' decoder, the mirror of `clear_encoder`."""
    widths, kernel, last = _CLEAR[side]
    layers: list[nn.Module] = [nn.Linear(code_size, 2048), nn.BatchNorm1d(2048), _relu()]
    layers.append(nn.Unflatten(1, (widths[-1], last, last)))
    for index, (before, after) in enumerate(pairwise((*widths[::-1], channels))):
        extra = int(side == 28 and index > 0)  # 4, 7, 14, 28
        layers.append(nn.ConvTranspose2d(before, after, kernel, 2, 1, output_padding=extra))
        layers += [nn.BatchNorm2d(after), _relu()]
    return nn.Sequential(*layers[:-1])


def standard_encoder(channels: int, outputs: int) -> nn.Module:
    """Builds the 64x64 encoder that disentanglement_lib runs, whose last two kernels are 2x2."""
    layers: list[nn.Module] = []
    for before, after, kernel in ((channels, 32, 4), (32, 32, 4), (32, 64, 2), (64, 64, 2)):
        layers += [nn.Conv2d(before, after, kernel, 2, kernel // 2 - 1), _relu()]
    return _glorot(nn.Sequential(*layers, nn.Flatten(), mlp([1024, 256, outputs])))


def standard_decoder(channels: int, code_size: int) -> nn.Module:
    """Builds disentanglement_lib's decoder, for 64x64 pictures."""
    layers: list[nn.Module] = [mlp([code_size, 256, 1024]), nn.Unflatten(1, (64, 4, 4))]
    for before, after in pairwise((64, 64, 32, 32, channels)):
        layers += [_relu(), nn.ConvTranspose2d(before, after, 4, 2, 1)]
    return _glorot(nn.Sequential(*layers))


def _glorot(network: nn.Module) -> nn.Module:
    for name, parameter in network.named_parameters():
        (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(parameter)
    return network
