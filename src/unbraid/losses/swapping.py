"""SW-VAE's detect-and-swap step."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from unbraid.core.errors import UnbraidError
from unbraid.core.posterior import Posterior
from unbraid.losses.divergences import kl_between


def swap_loss(
    decoder: Callable[[Tensor], Tensor],
    mean: Tensor,
    log_var: Tensor,
    target: Tensor,
    changes: int | Tensor = 1,
    *,
    error: Callable[..., Tensor] = binary_cross_entropy_with_logits,
) -> Tensor:
    """Asks that a pair still decode as before, once the dimensions that it shares are exchanged.

    This is the term that SW-VAE adds to the loss of a VAE. It draws a code for each sample, and
    exchanges between partners all but the `changes` dimensions whose posteriors differ most.

    Args:
        decoder: takes (2B, D) codes to outputs of the shape of `target`.
        mean: (2B, D) means of the posteriors of B pairs: the first members, then their partners.
        log_var: (2B, D) their log-variances.
        target: (2B, ...) the samples in the same order, or as in the paper, their reconstructions.
        changes: in how many factors a pair differs: one number for all, or (B,).
        error: is called with the output, the target and `reduction="sum"`. The default suits logits
            of pixels from 0 to 1. For other data, pass `torch.nn.functional.mse_loss`.

    Returns:
        A scalar: the error summed within a sample, and averaged over the samples.

    Examples:
        >>> import torch
        >>> from torch.nn.functional import mse_loss
        >>> from unbraid.losses import swap_loss
        >>> x = torch.tensor([[0.0, 0], [5, 1]])  # one pair, whose codes are the samples themselves
        >>> sure = torch.full((2, 2), -50.0)
        >>> swap_loss(torch.nn.Identity(), x, sure, x, error=mse_loss)  # the second is exchanged
        tensor(1.)
    """
    if mean.ndim != 2 or len(mean) % 2 or log_var.shape != mean.shape or len(target) != len(mean):
        shapes = ", ".join(str(tuple(values.shape)) for values in (mean, log_var, target))
        raise UnbraidError(
            "Give mean and log_var as (2B, D) and target as (2B, ...), with the first members "
            f"before their partners, not {shapes}."
        )
    count, size = len(mean) // 2, mean.shape[1]
    changes = torch.as_tensor(changes)
    # Values on a GPU go unchecked, since reading them would make it wait.
    fits = not changes.is_cpu or bool(torch.isin(changes, torch.arange(size)).all())
    if changes.shape not in ((), (count,)) or not fits:
        raise UnbraidError(
            f"changes must be whole, and from 0 to {size - 1} to leave a dimension to exchange. "
            f"Give one number, or one for each of the {count} pairs."
        )
    is_default = error is binary_cross_entropy_with_logits
    if is_default and target.is_cpu and ((target < 0) | (target > 1)).any():
        raise UnbraidError(
            "The default error is for targets from 0 to 1. Scale them, or pass error=mse_loss."
        )
    dtype = torch.promote_types(mean.dtype, torch.float32)
    pairs = Posterior(mean.to(dtype), log_var.to(dtype))
    shared = steadiest_dimensions(pairs, size - changes.to(mean.device).expand(count))
    output = decoder(exchange(pairs.sample(), shared).to(mean.dtype))
    if output.shape != target.shape:
        raise UnbraidError(
            f"The decoder gives {tuple(output.shape)}, and the target is {tuple(target.shape)}. "
            "Give both one shape."
        )
    return error(output.to(dtype), target.to(dtype), reduction="sum") / len(mean)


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
