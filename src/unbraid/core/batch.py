"""What a method is given at each step, and what it gives back."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """A batch of B samples or pairs, with the supervision that the method needs. The rest is None.

    Attributes:
        x: preprocessed samples: pictures (B, C, H, W) from 0 to 1, rows (B, F), or texts
            (B, T, width). For pairs it has 2B: the first members, then their partners.
        labels: (B,) class numbers.
        groups: (B,) style groups, all 0 unless the method asks for debiasing.
        offsets: (B, classes) log p(class | the sample's group) in the training data.
        changes: (B,) how many factors differ in each pair.
        most_changes: the most that any pair may differ in at this step.
        shared: (B, factors) marks one factor that each pair is known to share.
        ranks: (B,) from 0 to 1, of a target that is a number. The labels are then its ranges.
        further: if some samples have no label, B of all samples. unbraid adds a VAE's loss on them.
    """

    x: Tensor
    labels: Tensor | None = None
    offsets: Tensor | None = None
    changes: Tensor | None = None
    most_changes: int = 0
    shared: Tensor | None = None
    groups: Tensor | None = None
    ranks: Tensor | None = None
    further: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        """Gives the same batch on another `device`."""
        there: Any = {k: moved(v, device) for k, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, **there)


def moved(values: Tensor, device: torch.device) -> Tensor:
    """Moves a tensor. It is pinned for a GPU, so that the copy need not wait for earlier work."""
    if device.type == "cuda" and values.device.type == "cpu":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def require(supervision: Tensor | None) -> Tensor:
    """Gives a field of the batch that the method's `needs` promise, typed as a tensor.

    Args:
        supervision: such as `step.batch.labels`. None raises an error.
    """
    if supervision is None:
        raise TypeError("The method reads supervision that its `needs` does not declare.")
    return supervision


@dataclass(frozen=True)
class Step:
    """One step of training, as a loss sees it.

    In a CUDA graph `number`, `progress` and the batch's `most_changes` are tensors.

    Attributes:
        batch: the samples of this step.
        number: counts from 0.
        total: the steps in the whole training.
        handoff: detached tensors that one phase leaves for the next, by any name.
    """

    batch: Batch
    number: int = 0
    total: int = 1
    handoff: dict[str, Tensor] = field(default_factory=dict)

    @property
    def progress(self) -> float:
        """Gives the share of training that is done, from 0 to 1."""
        return self.number / self.total


class Term(NamedTuple):
    """One part of a loss. A loss gives a dict of them by name, which is the type `Terms`.

    Training minimises the sum of weight times value, and the report plots each value.

    Attributes:
        value: a scalar, summed within a sample and averaged over the batch.
        weight: may be 0, to plot a value without training on it.
    """

    value: Tensor
    weight: float = 1.0


class UnwatchedTerm(Term):
    """A term that the check for divergence leaves out, since its size would hide the others'."""


Terms = dict[str, Term]
