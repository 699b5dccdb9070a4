"""The diagonal Gaussian that an encoder gives for each sample."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Tokens(NamedTuple):
    """The code of each token of B texts: (B, T, W), all 0 where `ids` (B, T) is -1."""

    mean: Tensor
    log_var: Tensor
    ids: Tensor


@dataclass(frozen=True)
class Posterior:
    """A Gaussian over the code of each of B samples, as the encoder gives it.

    The shapes are the same for every kind of data, so one method serves them all.

    Attributes:
        mean: (B, D).
        log_var: (B, D), the log-variance of each dimension.
        tokens: for texts, the codes of their tokens. They travel with the style, count in the KL,
            and reach the decoder beside the code.
    """

    mean: Tensor
    log_var: Tensor
    tokens: Tokens | None = None

    @property
    def variance(self) -> Tensor:
        """Gives the (B, D) variance of each dimension."""
        return self.log_var.exp()

    def sample(self) -> Tensor:
        """Draws (B, D) codes, one for each sample, through which gradients flow."""
        return self.mean + torch.randn_like(self.mean) * (0.5 * self.log_var).exp()

    def kl(self) -> Tensor:
        """Gives the (B,) divergence from the standard normal, summed over dimensions and tokens."""
        own = 0.5 * (self.mean.square() + self.variance - self.log_var - 1).sum(-1)
        return own + Posterior(*self.tokens[:2]).kl().sum(1) if self.tokens else own

    def split(self, content_size: int) -> tuple["Posterior", "Posterior"]:
        """Gives the posteriors of the first `content_size` dimensions, and of the others."""
        content = Posterior(self.mean[..., :content_size], self.log_var[..., :content_size])
        style = self.mean[..., content_size:], self.log_var[..., content_size:]
        return content, self.with_code(*style)

    def halves(self) -> tuple["Posterior", "Posterior"]:
        """Gives the first members of a batch of pairs, and their partners."""
        count = len(self.mean) // 2
        return self.rows(slice(count)), self.rows(slice(count, None))

    def rows(self, index: Any) -> "Posterior":
        """Gives the posteriors of some samples. `index` is a slice, a mask or row numbers."""
        tokens = Tokens(*(part[index] for part in self.tokens)) if self.tokens else None
        return Posterior(self.mean[index], self.log_var[index], tokens)

    def with_code(self, mean: Tensor, log_var: Tensor) -> "Posterior":
        """Gives a copy with another `mean` and `log_var`, both (B, D). A text keeps its tokens."""
        return replace(self, mean=mean, log_var=log_var)
