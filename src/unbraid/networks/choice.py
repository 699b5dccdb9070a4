"""The kinds of network, and building one."""

import math
from collections.abc import Collection

import torch
from torch import Tensor, nn

from unbraid.core.errors import UnbraidError
from unbraid.core.layout import channels_last
from unbraid.networks import convolutional, published, text
from unbraid.networks.convolutional import patch_decoder, patch_encoder
from unbraid.networks.layers import Shape, mlp
from unbraid.networks.photographs import PhotographDecoder, PhotographEncoder
from unbraid.networks.resnet import ResNetEncoder
from unbraid.networks.settings import NetworkSettings
from unbraid.networks.windowed import WindowDecoder, WindowEncoder

_PUBLISHED_SIDES = {"clear": (28, 64), "standard": (64,)}


def build_encoder(
    settings: NetworkSettings,
    shape: Shape,
    code_size: int,
    content: int | None = None,
    varied: Collection[str] = (),
) -> nn.Module:
    """Builds the network from samples of this shape to the code's means and log-variances.

    A ResNet also goes by the size of the `content`, and by what is `varied` in its training.
    """
    sides = _PUBLISHED_SIDES.get(settings.kind)
    if sides and shape[1:] not in [(side, side) for side in sides]:
        raise UnbraidError(
            f"The {settings.kind!r} network takes square pictures of side "
            f"{' or '.join(map(str, sides))}. Set data.square=true and data.side={sides[-1]}."
        )
    match settings.kind:
        case "convolutional":
            width, norm = settings.width, settings.instance_norm
            return _fast_layout(convolutional.encoder(shape, 2 * code_size, width, norm))
        case "patches":
            found = patch_encoder(shape, 2 * code_size, settings.width, settings.hidden)
            return _fast_layout(found)
        case "mlp":
            flat = nn.Sequential(nn.Flatten(), nn.Dropout(settings.dropout))
            return nn.Sequential(flat, mlp([math.prod(shape), *settings.hidden, 2 * code_size]))
        case "windowed":
            return WindowEncoder(shape, 2 * code_size, settings.hidden)
        case "resnet":
            ignores = "colour" in varied, "turns" in varied and "mirror" in varied
            return ResNetEncoder(
                shape[0], settings.width, code_size, content or code_size, *ignores
            )
        case "photograph":
            sizes = settings.width, code_size, content or code_size
            return PhotographEncoder(shape, *sizes, settings.instance_norm)
        case "clear":
            return _fast_layout(published.clear_encoder(shape[0], shape[1], 2 * code_size))
        case "standard":
            return _fast_layout(published.standard_encoder(shape[0], 2 * code_size))
        case "mean-token":
            sizes = shape[0] - 1, code_size, settings.token_size
            return text.MeanEncoder(*sizes, settings.hidden, settings.dropout)
        case "end-token":
            return text.EndEncoder(shape[0] - 1, code_size, settings.hidden)


def build_decoder(
    settings: NetworkSettings, shape: Shape, code_size: int, content: int | None = None
) -> nn.Module:
    """Builds the network from codes to raw outputs of this shape."""
    match settings.kind:
        case "convolutional":
            return _fast_layout(convolutional.decoder(shape, code_size, settings.width))
        case "resnet":
            return _fast_layout(convolutional.decoder(shape, code_size, -(-settings.width // 4)))
        case "photograph":
            return PhotographDecoder(shape, settings.width, code_size, content or code_size)
        case "patches":
            return patch_decoder(shape, code_size, settings.hidden, settings.frequencies)
        case "mlp":
            flat = mlp([code_size, *settings.hidden, math.prod(shape)])
            return nn.Sequential(flat, nn.Unflatten(1, shape))
        case "windowed":
            return WindowDecoder(shape, code_size, settings.hidden, settings.frequencies)
        case "clear":
            return _fast_layout(published.clear_decoder(shape[0], shape[1], code_size))
        case "standard":
            return _fast_layout(published.standard_decoder(shape[0], code_size))
        case "mean-token":
            return text.MeanDecoder(shape[0] - 1, code_size, settings.token_size, settings.hidden)
        case "end-token":
            return text.EndDecoder(shape[0] - 1, code_size, settings.hidden)


def _fast_layout(network: nn.Module) -> nn.Module:
    network.register_forward_pre_hook(_to_channels_last)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _to_channels_last(_: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
    return channels_last(inputs[0]) if inputs[0].ndim == 4 else None
