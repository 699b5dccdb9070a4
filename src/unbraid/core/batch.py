"""What a method is given at each step, and what it gives back."""

from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

# Where style groups come from: clusters, finer cuts of them, or the styles that the data names.
GroupSource = Literal["found", "fine", "given"]


class Needs(Enum):
    """The supervision a method trains on. Its batches hold nothing more."""

    NOTHING = "nothing"
    LABELS = "labels"
    PAIRS = "pairs"
    NAMED_PAIRS = "pairs with a shared factor named"


@dataclass(frozen=True)
class Batch:
    """B samples, or B pairs.

    Attributes:
        x: (B, ...) inputs. For pairs (2B, ...): the first members, then their partners.
        labels: (B,) class numbers.
        groups: (B,) style groups, all 0 unless the method asks for debiasing.
        offsets: (B, classes) log p(class | the sample's group) in the training data.
        changes: (B,) how many factors differ in each pair.
        most_changes: the most that any pair may differ in at this step.
        shared: (B, factors) marks one factor that each pair is known to share.
    """

    x: Tensor
    labels: Tensor | None = None
    offsets: Tensor | None = None
    changes: Tensor | None = None
    most_changes: int = 0
    shared: Tensor | None = None
    groups: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        there: dict[str, Any] = {
            name: moved(value, device)
            for name, value in values.items()
            if isinstance(value, Tensor)
        }
        return replace(self, **there)


def moved(values: Tensor, device: torch.device) -> Tensor:
    """From pinned memory a copy need not wait for the GPU's earlier work."""
    if device.type == "cuda" and values.device.type == "cpu":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def require(supervision: Tensor | None) -> Tensor:
    """A field of the batch that the method's `needs` promise."""
    if supervision is None:
        raise TypeError("The method reads supervision that its `needs` does not declare.")
    return supervision


@dataclass(frozen=True)
class Step:
    """One step of training. `handoff` carries detached tensors from one phase to the next.

    In a CUDA graph `number`, `progress` and the batch's `most_changes` are tensors.
    """

    batch: Batch
    number: int = 0
    total: int = 1
    handoff: dict[str, Tensor] = field(default_factory=dict)

    @property
    def progress(self) -> float:
        return self.number / self.total


class Term(NamedTuple):
    """One part of a loss: summed within a sample and averaged over the batch."""

    value: Tensor
    weight: float = 1.0


Terms = dict[str, Term]
