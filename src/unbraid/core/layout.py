"""The memory layout of convolutions: the fastest, and the one that is right on Apple's GPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn


def channels_last(x: Tensor) -> Tensor:
    """Copies a batch to the channels-last layout.

    With one channel the layout is ambiguous, and only these strides get the fast kernels.
    """
    return torch.empty_like(x, memory_format=torch.channels_last).copy_(x)


@contextmanager
def contiguous_layout(model: nn.Module) -> Iterator[None]:
    """Keeps channels-last from the model's convolutions and batch norms, forward and backward.

    On MPS it gives BatchNorm2d wrong gradients, or a crash (PyTorch's issue 175189).
    """
    for weight in model.parameters():
        weight.data = _contiguous(weight.data)
    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.BatchNorm2d):
                hooks.enter_context(layer.register_forward_pre_hook(_before))
                hooks.enter_context(layer.register_forward_hook(_after))
        yield


def _contiguous(x: Tensor) -> Tensor:
    """Copies to the usual layout. `contiguous()` would keep one channel's ambiguous strides."""
    return x.clone(memory_format=torch.contiguous_format)


def _before(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return _contiguous(inputs[0]), *inputs[1:]


def _after(_: nn.Module, inputs: Any, output: Tensor) -> None:
    if output.requires_grad:
        output.register_hook(_contiguous)
