"""What the refining decoder and its discriminator train on."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, cross_entropy, smooth_l1_loss, softplus

from unbraid.core.batch import Batch, Step, Term, Terms, require
from unbraid.networks.model import Model

_TUNED_SIDE = 28
_TUNED_VALUES = _TUNED_SIDE**2  # the weights suit an error that is summed over so many
_SHARP = 0.2  # the squared step between neighbouring pixels. Digits have 0.6, and X-rays 0.03
_PENALISED_EVERY = 4  # steps, since the gradient penalty is slow


@dataclass(frozen=True)
class SwapBatch(Batch):
    """A batch of B pictures, and 2B `codes` with `labels`: to rebuild each, then its swaps."""

    codes: Tensor | None = None


def smoothness(x: Tensor) -> float:
    """Gives 0 for pictures with sharp edges, rising to 1 for flat ones."""
    x = avg_pool2d(x, max(1, min(x.shape[2:]) // _TUNED_SIDE))
    squares = torch.cat([x.diff(dim=axis).flatten() for axis in (2, 3)]).square()
    # Each step is weighted by its own square, so that an empty background does not count.
    typical = squares.square().sum() / (squares.sum() + 1e-12)
    return max(0.0, 1 - typical.item() / _SHARP) ** 2


@dataclass(frozen=True)
class RefinerLosses:
    """The losses of the phases, for codes whose first `content` dimensions are content.

    An unchecked discriminator gets outlines drawn, but covers a smooth picture with speckles. So
    with the pictures' `smoothness`, its gradient is penalised and reconstruction weighs more.
    """

    content: int
    smoothness: float

    def warm_up(self, model: Model, step: Step) -> Terms:
        """Gives the loss of reconstruction alone."""
        x = step.batch.x
        return {"reconstruction": Term(_error(self._drawn(model, _codes(step)[: len(x)]), x))}

    def decoder(self, model: Model, step: Step) -> Terms:
        """Asks that a swap look real, and give back the class and style code that it was given."""
        x = step.batch.x
        copies, swaps = self._drawn(model, _codes(step)).chunk(2)
        labels, style = require(step.batch.labels)[len(x) :], _codes(step)[len(x) :, self.content :]
        step.handoff["swaps"] = swaps.detach()
        judged, again = model["discriminator"](swaps, labels, style), model.encode(swaps).mean
        logits = model["classifier"](again[:, : self.content])
        return {
            "reconstruction": Term(_error(copies, x), 0.45 + 3.6 * self.smoothness),
            "adversarial": Term(softplus(-judged.real).mean(), 6.0),
            # The frozen networks alone could be fooled by a pattern that means nothing to us.
            "class": Term(
                cross_entropy(logits, labels) + cross_entropy(judged.logits, labels), 1.5
            ),
            "style": Term(smooth_l1_loss(again[:, self.content :], style), 1.6),
            "judged_style": Term(smooth_l1_loss(judged.style, style), 8.0),
        }

    def discriminator(self, model: Model, step: Step) -> Terms:
        """Tells swaps from pictures, and learns classes and style codes from pictures alone."""
        x, labels = step.batch.x, require(step.batch.labels)
        count, both = len(x), torch.cat([x, step.handoff["swaps"]])
        style = _codes(step)[count:, self.content :]
        judged = model["discriminator"](both, labels, style.repeat(2, 1))
        real, drawn = judged.real.chunk(2)
        due = self.smoothness and step.number % _PENALISED_EVERY == 0
        penalty = _gradient_penalty(model, x, labels[:count], style) if due else x.new_zeros(())
        return {
            "discrimination": Term(softplus(-real).mean() + softplus(drawn).mean()),
            "real_class": Term(cross_entropy(judged.logits[:count], labels[:count])),
            "real_style": Term(smooth_l1_loss(judged.style[:count], style), 3.0),
            "gradient": Term(penalty, 3.0 * _PENALISED_EVERY * self.smoothness),
        }

    def _drawn(self, model: Model, codes: Tensor) -> Tensor:
        return model["decoder"](codes, model["classifier"](codes[:, : self.content]).softmax(1))


def _gradient_penalty(model: Model, x: Tensor, labels: Tensor, style: Tensor) -> Tensor:
    """Gives R1 (Mescheder et al., 2018), scaled so as not to fall with the pictures' size."""
    x = x.detach().requires_grad_()
    real = model["discriminator"](x, labels, style).real.sum()
    (gradient,) = torch.autograd.grad(real, x, create_graph=True)
    return gradient.square().mean() * x[0].numel() ** 2 / _TUNED_VALUES


def _codes(step: Step) -> Tensor:
    assert isinstance(step.batch, SwapBatch)
    return require(step.batch.codes)


def _error(drawn: Tensor, x: Tensor) -> Tensor:
    return _TUNED_VALUES * (drawn - x).square().mean()
