"""What the methods need to know of a kind of data."""

from typing import Literal, Protocol

from torch import Tensor

Error = Literal["squared", "cross-entropy"]


class Likelihood(Protocol):
    """A comparison of a decoder's raw output with a sample. Each kind of data has one."""

    def mean(self, output: Tensor) -> Tensor:
        """Gives the expected sample, in the form that the encoder takes."""

    def error(self, output: Tensor, target: Tensor, kind: Error) -> Tensor:
        """Gives the error as a scalar, summed within a sample and averaged over the batch."""
