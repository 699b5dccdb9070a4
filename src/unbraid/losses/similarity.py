"""How alike two posteriors are, for every pair in a batch, by matrix products."""

from typing import Literal, get_args

import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError, suggestion

Similarity = Literal["cosine", "distance", "jeffrey", "mahalanobis"]


def pairwise_similarity(mean: Tensor, log_var: Tensor | None, kind: Similarity) -> Tensor:
    """(B, B) from (B, D): the cosine of the means, or minus a symmetric divergence."""
    if kind not in get_args(Similarity):
        raise UnbraidError(f"Unknown similarity {kind!r}. {suggestion(kind, get_args(Similarity))}")
    if kind == "cosine":
        # The floor keeps the gradient moderate at an all-zero code.
        direction = torch.nn.functional.normalize(mean, dim=1, eps=1e-6)
        return direction @ direction.T
    # Distances ignore a common shift; taking it off avoids cancellation in the products.
    mean = mean - mean.mean(0).detach()
    if kind == "distance":
        return -_scaled_distance(mean, torch.ones_like(mean))
    if log_var is None or log_var.shape != mean.shape:
        raise UnbraidError(f"The {kind} similarity needs log_var, of the same shape as mean.")
    precision = (-log_var).exp()
    one_way = _scaled_distance(mean, precision)
    if kind == "jeffrey":  # KL(i || j), less the log-determinants that cancel between the two ways
        one_way = 0.5 * (one_way + log_var.exp() @ precision.T - mean.shape[1])
    return -0.5 * (one_way + one_way.T)


def _scaled_distance(mean: Tensor, precision: Tensor) -> Tensor:
    """Entry (i, j) is the sum over d of (mean_id - mean_jd)^2 * precision_jd."""
    square = mean.square()
    return square @ precision.T - 2 * mean @ (mean * precision).T + (square * precision).sum(1)
