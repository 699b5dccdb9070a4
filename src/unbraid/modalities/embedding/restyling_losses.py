"""What the restyling network trains on: a swap keeps one picture's layout, and another's look."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import (
    avg_pool2d,
    cross_entropy,
    softplus,
)

from unbraid.core.batch import Batch, Step, Term, Terms, require
from unbraid.losses.pictures import chequers, mean_of, moved, unlike
from unbraid.networks.model import Model

_BORDER = 3 / 16  # of the side


@dataclass(frozen=True)
class RestylingBatch(Batch):
    """A batch of B pictures, each to be drawn in the style of the one at its place in `donors`.

    The first is its own donor. `styles` holds each one's style code and palette, and `conditions`
    what the network is given for its swap. Pictures are moved by `shift` before they are judged.
    """

    styles: Tensor | None = None
    conditions: Tensor | None = None
    donors: Tensor | None = None
    shift: tuple[int, int] = (0, 0)


def palette(x: Tensor) -> Tensor:
    """Gives (B, 4 C) each channel's mean and deviation in the middle, and then at the border."""
    edge, middle = round(_BORDER * x.shape[-1]), x.new_zeros(x.shape[2:])
    middle[edge:-edge, edge:-edge] = 1
    parts = [_moments(x, area / area.sum()) for area in (middle, 1 - middle)]
    return torch.cat(parts, 1)


def statistics(maps: Sequence[Tensor]) -> Tensor:
    """Gives the mean and the deviation of every channel, which AdaIN takes for the style."""
    return torch.cat([_moments(x, 1 / x[0, 0].numel()) for x in maps], 1)


def _moments(x: Tensor, weights: Tensor | float) -> Tensor:
    mean = (x * weights).sum((2, 3), keepdim=True)
    variance = ((x - mean).square() * weights).sum((2, 3))
    return torch.cat([mean.flatten(1), (variance + 2e-4).sqrt()], 1)


@dataclass(frozen=True)
class RestylingLosses:
    """The losses of the restyling network and of its discriminator.

    Attributes:
        spread: how much each of the perceptual model's `statistics` varies between pictures.
        of_statistics, of_palette, of_style: (classes, D) class effects, which the content keeps.
    """

    spread: Tensor
    of_statistics: Tensor
    of_palette: Tensor
    of_style: Tensor

    def generator(self, model: Model, step: Step) -> Terms:
        """Asks a swap for the content's edges and deep features, and the donor's statistics."""
        batch = _batch(step)
        x, style = batch.x, _wanted(batch, require(batch.styles), self.of_style)
        drawn = model["generator"](x, batch.conditions)
        real, maps = (model["perceptual"](moved(y, batch.shift)) for y in (x, drawn))
        for stage, pair in enumerate(zip(real, maps, strict=True)):
            step.handoff[f"stage {stage}"] = torch.cat(pair).detach()
        judged, logits = model["discriminator"](maps, style[None])
        off = statistics(maps) - _wanted(batch, statistics(real), self.of_statistics)
        colours = _wanted(batch, palette(x), self.of_palette)
        return {
            "adversarial": Term(mean_of([softplus(-part) for part in judged]), 3.0),
            "class": Term(cross_entropy(logits, require(batch.labels)), 3.0),
            "content": Term(unlike(maps[-1], real[-1]), 4.0),
            "edges": Term(unlike(_edges(drawn), _edges(x)), 0.7),
            "style": Term((off / self.spread.to(x.device)).square().mean(), 0.3),
            "palette": Term((palette(drawn) - colours).square().mean(), 60.0),
            "identity": Term((drawn[0] - x[0]).abs().mean(), 4.0),
            "chequering": Term((chequers(drawn) - chequers(x)).relu().mean(), 50.0),
        }

    def discriminator(self, model: Model, step: Step) -> Terms:
        """Asks that a picture count as real only with its own style, and a swap with none."""
        batch = _batch(step)
        pairs = (x.chunk(2) for name, x in step.handoff.items() if name.startswith("stage"))
        real, drawn = zip(*pairs, strict=True)
        styles = require(batch.styles)
        of_real, logits = model["discriminator"](real, torch.stack([styles, styles.roll(2, 0)]))
        of_drawn, _ = model["discriminator"](drawn, _wanted(batch, styles, self.of_style)[None])
        return {
            "real": Term(mean_of([softplus(-part[0]) for part in of_real])),
            "mismatched": Term(mean_of([softplus(part[1]) for part in of_real]), 0.5),
            "drawn": Term(mean_of([softplus(part) for part in of_drawn])),
            "real_class": Term(cross_entropy(logits, require(batch.labels))),
        }


def _batch(step: Step) -> RestylingBatch:
    assert isinstance(step.batch, RestylingBatch)
    return step.batch


def _wanted(batch: RestylingBatch, values: Tensor, effects: Tensor) -> Tensor:
    """Gives each donor's values as they would be in the class of the picture that is redrawn."""
    own = effects.to(values.device)[require(batch.labels)]
    return (values - own)[require(batch.donors)] + own


def _edges(x: Tensor) -> Tensor:
    squares = x.diff(dim=2)[..., 1:].square() + x.diff(dim=3)[..., 1:, :].square()
    # Colours may trade edges. Stains may not, and the ResNet sees only their composite.
    squares = squares.mean(1, keepdim=True) if x.shape[1] == 3 else squares
    return avg_pool2d((squares + 2.5e-4).sqrt(), 3, 2)
