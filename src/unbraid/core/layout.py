"""The memory layout in which convolutions are fastest."""

import torch
from torch import Tensor


def channels_last(x: Tensor) -> Tensor:
    """With one channel the layout is ambiguous, and only these strides get the fast kernels."""
    return torch.empty_like(x, memory_format=torch.channels_last).copy_(x)
