"""Losses as plain PyTorch functions, for any training loop. All compute in float32 or better.

In float16, a code shorter than 0.01 gets a damped gradient from the cosine, and an all-zero code
gets none, since the true one would overflow. The divergences grow as 1 / variance, so with a
`log_var` under about -5 they may need bfloat16 or a loss scaler.
"""

from unbraid.losses.contrastive import pair_switching, soft_nearest_neighbour
from unbraid.losses.offsets import class_offsets
from unbraid.losses.swapping import swap_loss

__all__ = ["class_offsets", "pair_switching", "soft_nearest_neighbour", "swap_loss"]
