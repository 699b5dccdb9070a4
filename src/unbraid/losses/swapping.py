"""SW-VAE's detect-and-swap step."""

import torch
from torch import Tensor

from unbraid.core.posterior import Posterior
from unbraid.losses.divergences import kl_between


@torch.no_grad()
def steadiest_dimensions(pairs: Posterior, count: Tensor) -> Tensor:
    """Marks (B, D), for each of B pairs, the `count` dimensions that differ least.

    The score is the sum of both Gaussian KLs, so the order within a pair does not matter.
    """
    first, second = pairs.halves()
    return lowest(kl_between(first, second) + kl_between(second, first), count)


def lowest(values: Tensor, count: Tensor) -> Tensor:
    """Marks in each row of the (B, D) values its `count` (B,) lowest, the earlier ones of a tie."""
    return values.argsort(dim=-1, stable=True).argsort(dim=-1) < count[:, None]


def exchange(code: Tensor, dimensions: Tensor) -> Tensor:
    """Exchanges the marked (B, D) dimensions between the two halves of a (2B, D) code."""
    partner = code.roll(len(dimensions), 0)
    return torch.where(torch.cat([dimensions, dimensions]), partner, code)
