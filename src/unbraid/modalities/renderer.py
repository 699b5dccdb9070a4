"""Turning a decoder's output into samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, Self

from torch import Tensor

from unbraid.data.inputs import Rendered
from unbraid.modalities.format import F, TrainingData


@dataclass(frozen=True)
class Renderer(Generic[F]):
    """This one needs only the format. A subclass adds fields for arrays that it learns.

    Attributes:
        saved: the names of those arrays in the run's drawing.npz, in the order of the fields.
        note: a warning that goes with every result, where results are not decoded.
        explanation: what the report says of how results are made.
    """

    format: F
    saved: ClassVar[tuple[str, ...]] = ()
    note: ClassVar[str] = ""
    explanation: ClassVar[str] = ""

    @classmethod
    def fit(cls, data: TrainingData[F]) -> Self:
        """Learns from the training rows."""
        return cls(data.format)

    def render(self, x: Tensor, change: Tensor | None) -> Sequence[Rendered]:
        """`change` is (B, classes), how an edit of each code moved its class probabilities."""
        return self.format.shown(x)
