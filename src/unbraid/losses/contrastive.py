"""The two contrastive terms of CLEAR."""

from contextlib import nullcontext

import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.losses.similarity import Similarity, pairwise_similarity


def soft_nearest_neighbour(
    mean: Tensor,
    labels: Tensor,
    temperature: float = 0.3,
    *,
    similarity: Similarity = "cosine",
    log_var: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """Pulls codes of one class together: the mean of -log(pos / (pos + neg)), CLEAR's Eq. 4.

    Samples with no partner are left out of the mean. With none left the loss is 0.

    Args:
        mean: (B, D) posterior means.
        labels: (B,) classes.
        temperature: divides the similarity.
        similarity: "cosine", or minus the squared "distance", the "jeffrey" divergence or the
            squared "mahalanobis" distance.
        log_var: (B, D), which the last two need.
        offsets: (B, classes). Entry (i, class of j) is added to the logit of anchor i and sample j.
    """
    logits = _logits(mean, labels, temperature, similarity, log_var)
    if offsets is not None:
        logits = logits + offsets[:, labels]
    return _share_loss(logits, labels[:, None] == labels)


def pair_switching(
    mean: Tensor,
    labels: Tensor,
    temperature: float = 0.3,
    *,
    similarity: Similarity = "cosine",
    log_var: Tensor | None = None,
    groups: Tensor | None = None,
) -> Tensor:
    """Mixes the classes: the mean of -log(neg / (pos + neg)), CLEAR's Eq. 7.

    Samples with no rival are left out of the mean. With (B,) `groups`, a sample meets only those
    of its own group. The other arguments are as in `soft_nearest_neighbour`.
    """
    logits = _logits(mean, labels, temperature, similarity, log_var)
    return _share_loss(logits, labels[:, None] != labels, groups)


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
        return pairwise_similarity(mean.to(dtype), log_var, kind) / temperature


def _share_loss(logits: Tensor, wanted: Tensor, groups: Tensor | None = None) -> Tensor:
    """Minus the log of the softmax mass on each row's wanted entries, the diagonal aside."""
    others = ~torch.eye(len(logits), dtype=torch.bool, device=logits.device)
    if groups is not None:
        others = others & (groups[:, None] == groups)
    wanted = wanted & others
    counted = wanted.any(1)
    # A finite floor, since a row that is all -inf has no gradient but NaN.
    floor = torch.finfo(logits.dtype).min
    everything = logits.masked_fill(~others, floor).logsumexp(1)
    part = logits.masked_fill(~wanted, floor).logsumexp(1)
    return torch.where(counted, everything - part, 0).sum() / counted.sum().clamp_min(1)
