"""The part of a photograph's look that comes with its class, as red does with a tomato.

Carried over from a donor, that part would turn the object into a hybrid. But where class and site
are confounded, it is the site's style. So it stays only where the class explains much of the look,
and the classes are not known to share their styles.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

_NONE_STAYS, _ALL_STAYS = 0.15, 0.35  # shares of variance. ETH-80 has 0.37, and PACS 0.05
_PRIOR_PICTURES = 2


def class_effects(values: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Gives (classes, D) each class's mean less the mean of all, or 0 for a class with no row."""
    members = one_hot(labels, classes).to(values.dtype)
    return members.T @ (values - values.mean(0)) / members.sum(0).clamp(min=1)[:, None]


def shrinkage(labels: Tensor, classes: int) -> Tensor:
    """Gives (classes, 1) factors for effects, as a small class's mean is mostly its own styles."""
    counts = torch.bincount(labels, minlength=classes)[:, None]
    return counts / (counts + _PRIOR_PICTURES)


def share_that_stays(values: Tensor, labels: Tensor, classes: int) -> float:
    """Gives the share of the class effects that stays, from 0 to 1, by the class's adjusted R²."""
    within = (values - class_effects(values, labels, classes)[labels]).var(0).sum()
    freedom, total = len(labels) - len(torch.unique(labels)), values.var(0).sum()
    if not freedom or not total:
        return 0.0
    explained = 1 - within / total * (len(labels) - 1) / freedom
    return float(((explained - _NONE_STAYS) / (_ALL_STAYS - _NONE_STAYS)).clamp(0, 1))
