"""Penalties on the posteriors of a batch."""

import math

import torch
from torch import Tensor

from unbraid.core.posterior import Posterior


def kl_between(first: Posterior, second: Posterior) -> Tensor:
    """Gives the (B, D) KL(first || second) of each dimension."""
    log_ratio = first.log_var - second.log_var
    shift = (first.mean - second.mean).square() / second.variance
    return 0.5 * (log_ratio.exp() + shift - 1 - log_ratio)


def total_correlation(code: Tensor, posterior: Posterior) -> Tensor:
    """Gives the total correlation of the mixture of a batch's posteriors, at their (B, D) draws.

    It differs from the minibatch-weighted estimate (Chen et al., 2018) only by a constant.
    """
    gap = code[:, None] - posterior.mean  # sampled member, posterior's member, dimension
    distance = gap.square() / posterior.variance
    log_density = -0.5 * (distance + posterior.log_var + math.log(2 * math.pi))
    log_ratio = log_density.sum(2).logsumexp(1) - log_density.logsumexp(1).sum(1)
    # Each of those sums lacks a mixture's weight of 1 / B: the joint once, the marginals D times.
    return log_ratio.mean() + (code.shape[1] - 1) * math.log(len(code))


def covariance(mean: Tensor) -> Tensor:
    """Gives the (D, D) covariance of (B, D) means over the batch, divided by B."""
    centred = mean - mean.mean(0)
    return centred.T @ centred / len(mean)


def distance_from_identity(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Gives a (D, D) matrix's squared distance from the identity: off the diagonal, and on it."""
    diagonal = matrix.diagonal()
    return (matrix - torch.diag(diagonal)).square().sum(), (diagonal - 1).square().sum()
