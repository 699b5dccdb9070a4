"""What the decoder of photographs trains on: first with the encoder, and then by itself."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss, softplus

from unbraid.core.batch import Batch, Step, Term, Terms, require
from unbraid.core.likelihood import Error
from unbraid.losses.pictures import chequers, mean_of, moved, unlike
from unbraid.modalities.photograph.colours import Colours
from unbraid.networks.model import Model
from unbraid.networks.photographs import EDGE_MAPS, detail, edges

_HISTOGRAM = 0.03  # for each pixel


class PixelsAndEdges:
    """The likelihood of a decoder that gives a picture, and then the maps of its `edges`.

    By the error of the pixels alone, the code would leave out laces and a trim's colour.
    """

    def mean(self, output: Tensor) -> Tensor:
        """Gives pictures from 0 to 1."""
        return output[:, :-EDGE_MAPS].clamp(0, 1)

    def error(self, output: Tensor, target: Tensor, kind: Error) -> Tensor:
        """Sums the squared errors of pixels, edges and histogram, and averages over the batch."""
        drawn, where = output[:, :-EDGE_MAPS], detail(target)
        squares = mse_loss(output, torch.cat([target, edges(target)], 1), reduction="sum")
        apart = Colours.of(drawn, where).roots - Colours.of(target, where).roots
        return (squares + _HISTOGRAM * target[0, 0].numel() * apart.square().sum()) / len(output)


@dataclass(frozen=True)
class PhotographBatch(Batch):
    """A batch of B pictures, and 2B `codes`: those that rebuild them, and then edited ones.

    Each edit has the style of the picture before its own. Its content has gone its share in `ways`
    towards that of the next picture, which for a swap is 0. `conditions` holds the class and the
    style in which each drawing must look real. All are moved by `shift` to be judged.
    """

    codes: Tensor | None = None
    ways: Tensor | None = None
    conditions: Tensor | None = None
    shift: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class PhotographLosses:
    """The losses of the refined decoder and of its discriminator.

    Attributes:
        effects: (classes, moments) the part of each class's colours that stays with the content.
        share: how much of the classes' own colours that is, from 0 to 1.
    """

    effects: Tensor
    share: float

    def decoder(self, model: Model, step: Step) -> Terms:
        """Asks that copies match, that swaps take the donor's colours, and that all look real."""
        batch = _batch(step)
        x, labels, count = batch.x, require(batch.labels), len(batch.x)
        drawn, ways = model["decoder"](batch.codes)[:, :-EDGE_MAPS], require(batch.ways)
        real, maps = (model["perceptual"](moved(y, batch.shift)) for y in (x, drawn))
        for stage, pair in enumerate(zip(real, maps, strict=True)):
            step.handoff[f"stage {stage}"] = torch.cat(pair).detach()
        judged, logits = model["discriminator"](maps, require(batch.conditions)[None])
        apart = [(a[:count] - b).abs() / (b.mean() + 1e-6) for a, b in zip(maps, real, strict=True)]
        moments, histogram = self.colour_errors(drawn, x, labels, ways)
        # Held only by the discriminator, a walk would turn into a blot of the style's colour.
        between = real[-1].lerp(real[-1].roll(-1, 0), ways.to(real[-1]))
        return {
            "pixels": Term((drawn[:count] - x).abs().mean(), 3.0),
            "perceptual": Term(mean_of(apart)),
            "adversarial": Term(mean_of([softplus(-part) for part in judged]), 0.15),
            "class": Term(cross_entropy(logits, labels.repeat(2)), 0.03),
            "content": Term(unlike(maps[-1][count:], between), 0.3),
            "colours": Term(moments, 5.0),
            "histogram": Term(histogram),
            "chequering": Term(
                (chequers(drawn) - chequers(x).tile(2, 1, 1, 1)).relu().mean(), 10.0
            ),
        }

    def colour_errors(
        self, drawn: Tensor, x: Tensor, labels: Tensor, ways: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Compares copies with their pictures, and then edits with their donors."""
        own, effects = torch.arange(len(x), device=x.device), self.effects.to(x.device)[labels]
        content, donors = (torch.cat([own, rows]) for rows in (own, own.roll(1)))
        # The real picture says where the object is. By its own edges, a drawn one would spread.
        where = detail(x)
        common = where.where(ways == 0, where.minimum(where.roll(-1, 0)))
        ours, theirs = Colours.of(drawn, torch.cat([where, common])), Colours.of(x, where)
        wanted = (theirs.moments - effects)[donors] + effects[content]
        counts = 1 - self.share * (labels[content] != labels[donors])
        apart = counts * (ours.roots - theirs.roots[donors]).square().sum(1)
        return (ours.moments - wanted).abs().mean(), apart.mean()

    def discriminator(self, model: Model, step: Step) -> Terms:
        """Asks that a picture count as real only with its own style, and a drawing with none."""
        batch = _batch(step)
        count, conditions = len(batch.x), require(batch.conditions)
        maps = [x for name, x in step.handoff.items() if name.startswith("stage")]
        own = torch.cat([conditions[:count], conditions])
        classes, styles = own.tensor_split([len(self.effects)], 1)
        other = torch.cat([classes, styles.roll(1, 0)], 1)
        judged, logits = model["discriminator"](maps, torch.stack([own, other]))
        return {
            "real": Term(mean_of([softplus(-part[0, :count]) for part in judged])),
            "mismatched": Term(mean_of([softplus(part[1, :count]) for part in judged]), 0.3),
            "drawn": Term(mean_of([softplus(part[0, count:]) for part in judged])),
            "real_class": Term(cross_entropy(logits[:count], require(batch.labels))),
        }


def _batch(step: Step) -> PhotographBatch:
    assert isinstance(step.batch, PhotographBatch)
    return step.batch
