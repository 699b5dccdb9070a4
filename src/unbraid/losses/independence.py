"""Estimates of how much a style code says of its content code, each made by a small critic."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


def density_ratio(critic: nn.Module, content: Tensor, style: Tensor) -> Tensor:
    """Estimates the two codes' total correlation: the critic's mean logit, where it is positive."""
    return critic(torch.cat([content, style], 1)).relu().mean()


def density_ratio_error(critic: nn.Module, content: Tensor, style: Tensor) -> Tensor:
    """Gives the critic's cross-entropy in telling whole codes from those with the next style."""
    codes = torch.cat([content.repeat(2, 1), torch.cat([style, style.roll(-1, 0)])], 1)
    whole, mixed = critic(codes).chunk(2)
    return 0.5 * (softplus(-whole) + softplus(mixed)).mean()


def sampled_club(critic: nn.Module, content: Tensor, style: Tensor) -> Tensor:
    """Gives CLUB-S (Cheng et al., 2020), an upper bound on the two codes' mutual information.

    It is how much likelier the critic finds each content's own style than a random one, or 0 if it
    is less likely. An encoder that outruns its critic could otherwise lower it without end.
    """
    mean, log_var = critic(content)
    shuffled = style[torch.rand(len(style), device=style.device).argsort()]
    return (_surprise(shuffled, mean, log_var) - _surprise(style, mean, log_var)).relu()


def club_error(critic: nn.Module, content: Tensor, style: Tensor) -> Tensor:
    """Gives minus the critic's log-likelihood of each content's style, up to a constant."""
    return _surprise(style, *critic(content))


def _surprise(style: Tensor, mean: Tensor, log_var: Tensor) -> Tensor:
    return 0.5 * ((style - mean).square() * (-log_var).exp() + log_var).sum(1).mean()
