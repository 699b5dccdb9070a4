"""The diagonal Gaussian that an encoder gives for each sample."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Posterior:
    """`mean` and `log_var` are (B, D)."""

    mean: Tensor
    log_var: Tensor

    @property
    def variance(self) -> Tensor:
        return self.log_var.exp()

    def sample(self) -> Tensor:
        return self.mean + torch.randn_like(self.mean) * (0.5 * self.log_var).exp()

    def kl(self) -> Tensor:
        """(B,) divergence from the standard normal, summed over dimensions."""
        return 0.5 * (self.mean.square() + self.variance - self.log_var - 1).sum(-1)

    def split(self, content_size: int) -> tuple["Posterior", "Posterior"]:
        """The content and the style dimensions."""
        return self._at((..., slice(content_size))), self._at((..., slice(content_size, None)))

    def halves(self) -> tuple["Posterior", "Posterior"]:
        """The first members of a batch of pairs, and their partners."""
        count = len(self.mean) // 2
        return self._at((slice(count), ...)), self._at((slice(count, None), ...))

    def _at(self, index: tuple) -> "Posterior":
        return Posterior(self.mean[index], self.log_var[index])
