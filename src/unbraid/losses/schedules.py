"""Values that change over training, as pure functions of its progress from 0 to 1."""

import math
from typing import Any

_WARM_UP = 0.15


def ramp(progress: float, length: float) -> float:
    """Gives a value that rises evenly from 0 to 1 over the first `length` of training."""
    if length <= 0:
        return 1.0
    share: Any = progress / length  # in a CUDA graph, a tensor
    return share.clamp(max=1) if hasattr(share, "clamp") else min(1.0, share)


def one_cycle(progress: float) -> float:
    """Gives the share of the peak learning rate: a cosine up from 1/25, then a cosine down to 0."""
    if progress < _WARM_UP:
        return 0.04 + 0.48 * (1 - math.cos(math.pi * progress / _WARM_UP))
    return 0.5 * (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP)))
