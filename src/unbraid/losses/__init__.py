"""Losses as plain PyTorch functions, for any training loop. All compute in float32 or better."""

from unbraid.losses.contrastive import pair_switching, soft_nearest_neighbour

__all__ = ["pair_switching", "soft_nearest_neighbour"]
