"""SW-VAE with a discriminator in place of the fixed comparison."""

import math
from functools import partial

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from unbraid.core.batch import Step, Term, Terms
from unbraid.core.sequences import is_sequence
from unbraid.methods.base import Phase
from unbraid.methods.sw_vae import SwappingVae
from unbraid.networks.layers import mlp
from unbraid.networks.model import Model


class SwVaeGan(SwappingVae):
    """SW-VAE with a discriminator (its Eq. 8), repaired so that it sees both labels.

    The paper's Eq. 9 shows it only the label 0, so a constant would be its optimum. Here the label
    1 goes to a reconstruction beside a second, unswapped one of the same sample.

    It also has `Autoencoder`'s settings.

    Attributes:
        beta: the weight of the KL term.
        gamma: the weight of the comparison after the exchange.
        knows: "exact" uses each pair's number of changes, the paper's (e). "maximum" uses only the
            most that there can be, its (m).
        isf: exchange one dimension at first, then more and more.
        igf: draw pairs with one change at first, then with more.
        curriculum: the share of training over which those two grow.
        warm_up: another share for `isf` alone. The presets set it, unless you set `curriculum`.
        sparsity: the weight of the same further term as in `SwVae`.
        invariance: the weight of the other one there. It is not chosen unasked here.
        operators: as there too, and likewise not chosen unasked.
        discriminator_width: the units in each of the discriminator's hidden layers.
        discriminator_rate: its learning rate.
    """

    name = "sw-vae-gan"
    tuned = {"isf": False, "beta": 0.5}  # as for sw-vae, and not tuned apart

    discriminator_width: PositiveInt = Field(128, description="Units in its two hidden layers.")
    discriminator_rate: PositiveFloat = Field(3e-4, description="Its learning rate.")

    def loss(self, model: Model, step: Step) -> Terms:
        terms, plain, swapped = self.swap(model, step)
        first, swapped = model.likelihood.mean(plain).detach(), model.likelihood.mean(swapped)
        step.handoff.update(first=first, swapped=swapped.detach())
        return terms | {"swap": Term(softplus(-_alike(model, swapped, first)).mean(), self.gamma)}

    def discriminator_loss(self, model: Model, step: Step) -> Terms:
        """Tells a second reconstruction from one that was decoded after the exchange."""
        with torch.no_grad():
            posterior = model.encode(step.batch.x)
            second = model.likelihood.mean(model.decode(posterior.sample(), posterior))
        first = step.handoff["first"]
        real, fake = _alike(model, second, first), _alike(model, step.handoff["swapped"], first)
        return {"discriminator": Term(0.5 * (softplus(-real) + softplus(fake)).mean())}

    def phases(self) -> tuple[Phase, ...]:
        loss, rate = self.discriminator_loss, self.discriminator_rate
        return Phase(self.loss), Phase(loss, ("discriminator",), rate, betas=(0.5, 0.9))

    def extra_networks(self, shape: tuple[int, ...], classes: int) -> dict[str, nn.Module]:
        sizes = [math.prod(shape), self.discriminator_width, self.discriminator_width, 1]
        discriminator = mlp(sizes, partial(nn.LeakyReLU, 0.2))
        return super().extra_networks(shape, classes) | {"discriminator": discriminator}


def _alike(model: Model, one: Tensor, other: Tensor) -> Tensor:
    """Gives the logit that two samples show the same thing, judged from where they differ."""
    gap = (one - other).abs()
    return model["discriminator"](gap.mean(1) if is_sequence(gap) else gap.flatten(1))
