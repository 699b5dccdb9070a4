"""A batch of texts as one tensor (B, T, width + 1).

Each token has its state, then its number plus 1. Padding is all 0.
"""

from torch import Tensor


def is_sequence(x: Tensor) -> bool:
    """Whether the batch holds texts. Vectors have two axes, and pictures four."""
    return x.ndim == 3


def states_and_tokens(x: Tensor) -> tuple[Tensor, Tensor]:
    """(B, T, width), and (B, T) with -1 for padding."""
    return x[..., :-1], x[..., -1].round().long() - 1


def mean_state(x: Tensor) -> Tensor:
    """(B, width), over each text's tokens."""
    return x.sum(1)[:, :-1] / x[..., -1].count_nonzero(1)[:, None].clamp_min(1)
