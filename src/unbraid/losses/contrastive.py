"""The two contrastive terms of CLEAR."""

from contextlib import nullcontext
from typing import Literal, get_args

import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError, suggestion

Similarity = Literal["cosine", "distance", "jeffrey", "mahalanobis"]
_BANDWIDTH = 0.1  # of the ranks
_SHORT_CODE = 0.01  # the cosine's gradient goes as 1 / length, and float16 ends at 65,504


def soft_nearest_neighbour(
    mean: Tensor,
    labels: Tensor,
    temperature: float = 0.3,
    *,
    similarity: Similarity = "cosine",
    log_var: Tensor | None = None,
    offsets: Tensor | None = None,
    closeness: Tensor | None = None,
) -> Tensor:
    """Pulls codes of one class together: the mean of -log(pos / (pos + neg)), CLEAR's Eq. 4.

    For each sample, pos and neg sum exp(similarity / temperature) over the other samples with the
    same label and with another. Samples with no partner are left out of the mean.

    Args:
        mean: (B, D) codes, as the means of their posteriors.
        labels: (B,) class numbers.
        temperature: divides the similarity. A low one stresses the nearest neighbours.
        similarity: "cosine", or minus the squared "distance", the "jeffrey" divergence or the
            squared "mahalanobis" distance.
        log_var: (B, D) log-variances of the posteriors, which the last two need.
        offsets: (B, classes). Entry (i, class of j) is added to the logit of anchor i and sample j.
        closeness: (B, B) from 0 to 1, in place of equal labels. A pair then counts with that
            weight in pos, and with the rest in neg.

    Returns:
        A scalar that gradients flow through, even when no sample has a partner and it is 0.

    Examples:
        >>> import torch
        >>> from unbraid.losses import soft_nearest_neighbour
        >>> codes = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]])
        >>> soft_nearest_neighbour(codes, torch.tensor([0, 0, 1, 1]))  # sorted by class
        tensor(0.0689)
        >>> soft_nearest_neighbour(codes, torch.tensor([0, 1, 0, 1]))  # mixed
        tensor(3.4023)
    """
    logits = _logits(mean, labels, temperature, similarity, log_var)
    if offsets is not None:
        logits = logits + offsets[:, labels]
    return _share_loss(logits, labels[:, None] == labels if closeness is None else closeness)


def pair_switching(
    mean: Tensor,
    labels: Tensor,
    temperature: float = 0.3,
    *,
    similarity: Similarity = "cosine",
    log_var: Tensor | None = None,
    groups: Tensor | None = None,
    closeness: Tensor | None = None,
) -> Tensor:
    """Mixes the classes in a code: the mean of -log(neg / (pos + neg)), CLEAR's Eq. 7.

    pos and neg are as in `soft_nearest_neighbour`. Samples with no rival are left out of the mean.

    Args:
        mean: (B, D) codes, as the means of their posteriors.
        labels: (B,) class numbers.
        temperature: divides the similarity. A low one stresses the nearest neighbours.
        similarity: "cosine", or minus the squared "distance", the "jeffrey" divergence or the
            squared "mahalanobis" distance.
        log_var: (B, D) log-variances of the posteriors, which the last two need.
        groups: (B,) group numbers. A sample then meets only those of its own group.
        closeness: (B, B), as in `soft_nearest_neighbour`.

    Returns:
        A scalar that gradients flow through, even when no sample has a rival and it is 0.

    Examples:
        >>> import torch
        >>> from unbraid.losses import pair_switching
        >>> codes = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]])
        >>> pair_switching(codes, torch.tensor([0, 0, 1, 1]))  # sorted by class
        tensor(2.7091)
        >>> pair_switching(codes, torch.tensor([0, 1, 0, 1]))  # mixed
        tensor(0.0339)
    """
    logits = _logits(mean, labels, temperature, similarity, log_var)
    rivals = labels[:, None] != labels if closeness is None else 1 - closeness
    return _share_loss(logits, rivals, groups)


def closeness_of(ranks: Tensor | None) -> Tensor | None:
    """Gives (B, B) weights from a target's (B,) ranks, which run from 0 to 1. None gives None."""
    return None if ranks is None else (-0.5 * ((ranks[:, None] - ranks) / _BANDWIDTH) ** 2).exp()


def _logits(
    mean: Tensor, labels: Tensor, temperature: float, kind: Similarity, log_var: Tensor | None
) -> Tensor:
    if mean.ndim != 2 or labels.shape != mean.shape[:1]:
        raise UnbraidError(
            f"Give mean as (B, D) and labels as (B,), not {tuple(mean.shape)} and "
            f"{tuple(labels.shape)}."
        )
    if not temperature > 0:
        raise UnbraidError(f"The temperature must be above 0, not {temperature}.")
    dtype = torch.promote_types(mean.dtype, torch.float32)
    casts = torch.amp.is_autocast_available(mean.device.type)
    with torch.autocast(mean.device.type, enabled=False) if casts else nullcontext():
        log_var = None if log_var is None else log_var.to(dtype)
        overflows = kind == "cosine" and mean.dtype == torch.float16
        mean = _damped(mean.to(dtype)) if overflows else mean.to(dtype)
        return _similarities(mean, log_var, kind) / temperature


def _similarities(mean: Tensor, log_var: Tensor | None, kind: Similarity) -> Tensor:
    """Gives (B, B) from (B, D): the cosine of the means, or minus a symmetric divergence."""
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
    """Gives at (i, j) the sum over d of (mean_id - mean_jd)^2 * precision_jd."""
    square = mean.square()
    return square @ precision.T - 2 * mean @ (mean * precision).T + (square * precision).sum(1)


def _damped(mean: Tensor) -> Tensor:
    """Gives the same values, with a gradient that shrinks with the length of a short code.

    Clipping the gradient would also hide from a loss scaler the overflows that it looks for.
    """
    fixed = mean.detach()
    return fixed + (mean - fixed) * (fixed.norm(dim=1, keepdim=True) / _SHORT_CODE).clamp_max(1)


def _share_loss(logits: Tensor, wanted: Tensor, groups: Tensor | None = None) -> Tensor:
    """Gives minus the log of the softmax mass on each row's wanted entries, the diagonal aside.

    `wanted` is a mask, or weights.
    """
    others = ~torch.eye(len(logits), dtype=torch.bool, device=logits.device)
    if groups is not None:
        others = others & (groups[:, None] == groups)
    weighted = logits
    if wanted.dtype != torch.bool:
        wanted = wanted.to(torch.promote_types(wanted.dtype, logits.dtype))
        weighted = logits + wanted.clamp_min(1e-30).log()
    wanted = (wanted > 0) & others
    counted = wanted.any(1)
    # A finite floor, since a row that is all -inf has no gradient but NaN.
    floor = torch.finfo(logits.dtype).min
    everything = logits.masked_fill(~others, floor).logsumexp(1)
    part = weighted.masked_fill(~wanted, floor).logsumexp(1)
    return torch.where(counted, everything - part, 0).sum() / counted.sum().clamp_min(1)
