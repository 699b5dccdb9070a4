"""A term for pairs that always differ in the same few things, and share all the rest."""

import torch
from torch import Tensor, nn

from unbraid.core.posterior import Posterior
from unbraid.losses.schedules import ramp

_SMOOTHING = 0.01
_HALF_COST = 0.2  # of the largest change: the one at which a dimension pays half the full cost
_CORRELATION, _SHARED = 0.75, 4.0
_USED, _AVERAGING = 0.3, 0.02
_FULL = 0.85  # the share of training after which the term has its full weight


def log_rates(mean: Tensor) -> Tensor:
    """Gives (D,) the log of the share of each dimension's variance that lies within the pairs.

    Differences leave open what partners share in a dimension. Raising this takes that out.
    """
    within = torch.sub(*mean.chunk(2)).square().mean(0) / 2
    return (within / (mean.var(0) + 1e-6) + 1e-3).log()


def log_independence(mean: Tensor) -> Tensor:
    """Gives the sum of log(1 - r²) over each two dimensions, where r correlates their changes.

    Raising the rates alone would draw every dimension to the one change that has the highest.
    """
    changes = nn.functional.normalize(torch.sub(*mean.chunk(2)), dim=0)
    return (1 - 0.999 * torch.triu(changes.T @ changes, 1).square()).log().sum()


class Invariance(nn.Module):
    """A loss term that counts, softly, the further dimensions which change within pairs.

    The count levels off, or a dimension would gain by mixing what never changes into what does.
    Correlation costs too, so that what the steady dimensions hold is taken out of the others.

    Attributes:
        use: (D,), the running share of each dimension's variance that is not the posterior's noise.
    """

    use: Tensor

    def __init__(self, code_size: int) -> None:
        super().__init__()
        self.register_buffer("use", torch.ones(code_size))

    def unused(self, progress: float) -> Tensor:
        """Marks (D,), near the end of training, the dimensions that are mostly noise."""
        return (self.use < _USED) & (progress >= _FULL)

    def forward(self, pairs: Posterior, progress: float) -> Tensor:
        """Gives the term's value for (2B, D) posteriors, at this share of training."""
        variance = pairs.mean.var(0)
        # A spare dimension is left alone. With a gradient here, all would gain by falling idle.
        use = (variance / (variance + pairs.variance.mean(0))).detach()
        self.use.lerp_(use, _AVERAGING)
        code = (pairs.mean - pairs.mean.mean(0)) / (variance + 1e-4).sqrt()
        first, second = code.chunk(2)
        changes = ((first - second).square() + _SMOOTHING**2).sqrt().mean(0)
        costs = use * changes / (changes + _HALF_COST * (use * changes).max().detach() + 1e-6)
        correlations = torch.triu(use[:, None] * use * (code.T @ code / len(code)).square(), 1)
        # Where partners are nearly independent draws, what they still share is what never changes.
        rate = (use * (first - second).square().mean(0)).max() / 2
        shared = 1 - rate.clamp(0.5, 1)
        value = costs.sum() - costs.max() + _CORRELATION * correlations.sum() + _SHARED * shared
        # Any sooner, it may stop or fold a change before the decoder has learned to draw it.
        return ramp(progress, _FULL) ** 3 * value
