"""Merging the posteriors of samples that are known, or judged, to share something."""

from typing import Literal

import torch
from torch import Tensor

from unbraid.core.posterior import Posterior
from unbraid.losses.divergences import kl_between

Merge = Literal["product", "average"]


def merge_by_class(posterior: Posterior, labels: Tensor, merge: Merge) -> Posterior:
    """Gives each sample its class's posterior: the Gaussians' product, or their average."""
    # Sample by sample, since counting the classes would make a GPU wait.
    mates = (labels[:, None] == labels).to(posterior.mean.dtype)
    if merge == "product":
        precision = (-posterior.log_var).exp()
        total = mates @ precision
        return Posterior(mates @ (posterior.mean * precision) / total, -total.log())
    shares = mates / mates.sum(1, keepdim=True)
    return Posterior(shares @ posterior.mean, (shares @ posterior.variance).log())


def merge_shared_dimensions(pairs: Posterior, merge: Merge) -> Posterior:
    """Merges the dimensions in which a pair differs least (Locatello et al., 2020).

    Those are the ones whose KL lies strictly below the midpoint of the pair's least and greatest.
    As in the reference code, that is KL(first || second), so the order within a pair matters, and
    "product" has twice the variance of a true product of Gaussians.
    """
    first, second = pairs.halves()
    with torch.no_grad():
        change = kl_between(first, second)
        shared = change < 0.5 * (change.amax(-1, keepdim=True) + change.amin(-1, keepdim=True))
    total = first.variance + second.variance
    if merge == "product":
        mean = (first.mean * second.variance + second.mean * first.variance) / total
        log_var = first.log_var + second.log_var - (total / 2).log()
    else:
        mean, log_var = (first.mean + second.mean) / 2, (total / 2).log()
    shared, mean, log_var = (torch.cat([half, half]) for half in (shared, mean, log_var))
    return pairs.with_code(mean.where(shared, pairs.mean), log_var.where(shared, pairs.log_var))
