"""Terms that ask a pair's codes to differ in few dimensions, however few pixels it differs in.

They act on the (2B, D) means of B pairs, first members first.
"""

import torch
from torch import Tensor, nn

from unbraid.core.posterior import Posterior
from unbraid.losses.schedules import ramp
from unbraid.losses.swapping import lowest

# A power near 2 finds the steadiest functions, and 1 unmixes them.
_FIRST_POWER, _SMOOTHING = 1.75, 0.01
_UNSEEN_CHANGE = 0.05
# Values repel most at this distance. At a wider one, levels that have merged would stay so.
_NEAR = 0.02
_EASING, _PRICING, _SEARCH, _PRUNING = (0.25, 0.4), (0.6, 0.8), 0.5, 0.85  # shares of training
_COPY = 0.15  # a correlation
_USED = 0.7  # a KL of about one bit
_AVERAGING = 0.02
_HIDDEN = 0.25  # the share of codes
# Weights, beside 1 for the changes. Two have one value before `_EASING` and another after it: the
# first values send the dimensions to different factors, and the second resolve each one's levels.
_CO_CHANGE = 0.4, 0.14
_REPULSION = 0.03, 0.1
# Over `_PRICING` the repulsion falls back, and a move in a pair that changed something else comes
# to cost this much more. Or a factor with few levels would split them by a trace of another.
_STRAY = 0.0, 1.0
_SCALE = 0.01
# For each unit of the samples' variance, before and after `_PRICING`. At the full price from the
# start, a dimension would fall idle before the decoder had learned what it is worth.
_DROPPED = 0.5e-5, 1.8e-5


def relative_changes(mean: Tensor, power: float) -> Tensor:
    """Gives (B, D) how far each dimension moves within each pair, over its move between strangers.

    Both moves are raised to `power`. The mean of a column is least where the dimension follows a
    single factor, and is then about the share of pairs in which that factor changes.
    """
    first, second = _standardised(mean).chunk(2)
    strangers = _distance(first[:, None] - second, power).mean((0, 1))
    return _distance(first - second, power) / strangers


def _standardised(mean: Tensor) -> Tensor:
    return mean / (mean.var(0) + 1e-6).sqrt()


def _distance(difference: Tensor, power: float) -> Tensor:
    return (difference.square() + _SMOOTHING**2) ** (power / 2)


def repulsion(mean: Tensor) -> Tensor:
    """Gives (D,) minus the mean log distance between strangers: high if few values are used."""
    first, second = _standardised(mean).chunk(2)
    return -0.5 * ((first[:, None] - second).square() + _NEAR**2).log().mean((0, 1))


def co_changes(changes: Tensor) -> Tensor:
    """Gives (D, D) how much more often two dimensions change together than by chance.

    It is near 0 for two factors that never change together, and well above 1 for two copies of one
    factor. Entry (i, j) passes its gradient to dimension i alone.
    """
    shares = changes / changes.mean(0)
    return shares.T @ shares.detach() / len(shares)


def concentration(mean: Tensor, changed: Tensor) -> Tensor:
    """Gives minus the log of the share of each pair's squared difference in `changed` (B, D).

    A difference too small to see counts as spread evenly, so that no two values may share a code.
    A pair with nothing `changed` adds 0.
    """
    first, second = mean.chunk(2)
    squares = (first - second).square() + _UNSEEN_CHANGE**2
    counted = changed | ~changed.any(1, keepdim=True)
    return (squares.sum(1).log() - torch.where(counted, squares, 0).sum(1).log()).mean()


def _eased(
    values: tuple[float, float], progress: float, span: tuple[float, float] = _EASING
) -> float:
    start, end = span
    share = (end * ramp(progress, end) - start * ramp(progress, start)) / (end - start)
    return values[0] + share * (values[1] - values[0])


class Sparsity(nn.Module):
    """A loss term that gives each factor one dimension, and discourages the use of the others.

    In the first part of training each dimension seeks to change seldom, and never together with one
    that changes less often. One that finds no factor of its own is then dropped. In the second part
    each pair's difference is drawn into the dimensions that remain.

    Attributes:
        rates: (D,), the running mean of `relative_changes` in the first part.
        together: (D, D), that of `co_changes`.
        kl: (D,), the running mean of each dimension's KL.
    """

    rates: Tensor
    together: Tensor
    kl: Tensor

    def __init__(self, code_size: int) -> None:
        super().__init__()
        self.register_buffer("rates", torch.zeros(code_size))
        self.register_buffer("together", torch.zeros(code_size, code_size))
        self.register_buffer("kl", torch.ones(code_size))

    def rivals(self) -> tuple[Tensor, Tensor]:
        """Marks (D,) the dimensions to keep, and (D, D) the kept ones that each must yield to."""
        steadier, kept = self.rates[:, None] > self.rates, torch.ones_like(self.rates).bool()
        # The changes' correlation tells a copy even where noise brings `together` close to 1.
        deviation = (self.together.diagonal() - 1).clamp_min(1e-6).sqrt()
        copies = steadier & (self.together - 1 > _COPY * deviation * deviation[:, None])
        for _ in range(len(kept) - 1):  # each pass settles one more
            kept = ~(copies & kept).any(1)
        return kept, steadier & kept

    def unused(self, progress: float) -> Tensor:
        """Marks (D,), near the end of training, the dropped dimensions that the decoder let go."""
        return ~self.rivals()[0] & (self.kl < _USED) & (progress >= _PRUNING)

    def shown(self, code: Tensor, progress: float) -> Tensor:
        """Hides the dropped dimensions of some (..., B, D) codes, so the decoder can do without.

        One that only repeats what the others say is then worth less than its price. The codes
        of one sample are treated alike, since a loss may compare them.
        """
        hidden = (torch.rand(code.shape[-2], 1, device=code.device) < _HIDDEN) & (
            progress >= _SEARCH
        )
        return code.masked_fill(hidden & ~self.rivals()[0], 0)

    def forward(self, pairs: Posterior, count: Tensor, progress: float, variance: Tensor) -> Tensor:
        """Gives the value of the sparsity term.

        Args:
            pairs: (2B, D) posteriors.
            count: (B,), the factors in which each pair may differ.
            progress: the share of training that is done.
            variance: that of the samples, summed over their values. What the decoder can gain from
                a dimension grows with it.
        """
        mean = pairs.mean
        searching = mean.new_ones(()) * (progress < _SEARCH)  # a CUDA graph cannot branch
        power = _FIRST_POWER + (1 - _FIRST_POWER) * ramp(progress, _SEARCH)
        changes = relative_changes(mean, power)
        rates, together = changes.mean(0), co_changes(changes)
        kl = Posterior(mean[..., None], pairs.log_var[..., None]).kl().mean(0)
        self.rates.lerp_(rates.detach(), _AVERAGING * searching)
        self.together.lerp_(together.detach(), _AVERAGING * searching)
        self.kl.lerp_(kl.detach(), _AVERAGING)
        kept, rivals = self.rivals()
        costs = rates + _eased(_CO_CHANGE, progress) * (together * rivals).sum(1)
        weight = _eased((_eased(_REPULSION, progress), _REPULSION[0]), progress, _PRICING)
        costs = costs + weight * repulsion(mean)
        scale = (0.5 * (mean.var(0) + 1e-6).log()).square() + mean.mean(0).square()
        search = (costs + _SCALE * scale).sum()
        mean = mean * kept
        changed = lowest(-changes * kept, count)
        drawn = concentration(mean, changed) + _SCALE * mean.square().sum(1).mean()
        stray = (changes * (kept & ~changed)).sum(1).mean()
        drawn = drawn + _eased(_STRAY, progress, _PRICING) * stray
        # A dropped dimension is left to the decoder, at a price that only a large gain repays.
        price = _eased(_DROPPED, progress, _PRICING) * variance
        settle = torch.where(kept, costs, price * kl).sum() + drawn
        return searching * search + (1 - searching) * settle
