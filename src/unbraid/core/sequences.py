"""A batch of texts as one array or tensor (B, T, width + 1).

Each token has its state, then its number plus 1. Padding is all 0.
"""

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

_Batch = TypeVar("_Batch", bound=Any)


def is_sequence(x: Any) -> bool:
    """Tells whether a batch holds texts. Vectors have two axes, and pictures four."""
    return bool(x.ndim == 3)


def states_and_tokens(x: "Tensor") -> tuple["Tensor", "Tensor"]:
    """Parts a batch into its (B, T, width) states and its (B, T) tokens, with -1 for padding."""
    return x[..., :-1], x[..., -1].round().long() - 1


def as_vectors(x: _Batch) -> _Batch:
    """Turns each text into the mean of its states. Any other batch stays as it is."""
    if not is_sequence(x):
        return x
    tokens = x[..., -1].clip(0, 1).sum(1)[:, None]
    return x.sum(1)[:, :-1] / tokens.clip(1)
