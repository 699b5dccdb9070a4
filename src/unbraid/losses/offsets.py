"""The offsets that give away, in training, what a sample's group says of its class."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.core.grouping import contingency_table, log_priors


def class_offsets(labels: Any, groups: Any, floor: float = 3e-4) -> Tensor:
    """Gives log p(class | the sample's group), to add to a classifier's logits in training only.

    The classifier then gains nothing from recognising the group, such as the site. This is logit
    adjustment (Menon et al., 2021) within each group. Compute it once from all training samples,
    and pass a batch's rows to the cross-entropy and to `soft_nearest_neighbour`. Without the
    offsets, the logits are those for equally common classes.

    Args:
        labels: (N,) class numbers from 0, in a tensor, an array or a list.
        groups: (N,) numbers or names. If all are the same, the offsets only even out the classes.
        floor: added to the shares, so that a class which a group lacks keeps some weight there.

    Returns:
        An (N, classes) tensor, on the device of `labels`.

    Examples:
        >>> from unbraid.losses import class_offsets
        >>> class_offsets([0, 0, 1, 1], ["north", "north", "north", "south"], floor=0).exp()
        tensor([[0.6250, 0.3750],
                [0.6250, 0.3750],
                [0.6250, 0.3750],
                [0.2500, 0.7500]])
    """
    y, names = (np.asarray(v.cpu() if isinstance(v, Tensor) else v) for v in (labels, groups))
    if y.ndim != 1 or y.shape != names.shape or not len(y):
        raise UnbraidError(f"Give labels and groups as (N,), not {y.shape} and {names.shape}.")
    if y.dtype.kind not in "iub" or y.min() < 0:
        raise UnbraidError("labels must be whole numbers from 0, as for the cross-entropy.")
    if not floor >= 0:
        raise UnbraidError(f"floor must be at least 0, not {floor}.")
    y, members = y.astype(np.int64), np.unique(names.astype(str), return_inverse=True)[1]
    counts = contingency_table(members, y, (members.max() + 1, y.max() + 1))
    device = labels.device if isinstance(labels, Tensor) else None
    return torch.as_tensor(log_priors(counts, floor)[members], device=device)
