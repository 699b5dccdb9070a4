"""FactorVAE."""

import math
from functools import partial

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import nn

from unbraid.core.batch import Step, Term, Terms
from unbraid.methods.autoencoding import Autoencoder, autoencode
from unbraid.methods.base import Phase
from unbraid.networks.layers import mlp
from unbraid.networks.model import Model

_LOG_PROBABILITY_RANGE = (math.log(1e-6), math.log1p(-1e-6))


class FactorVae(Autoencoder):
    """FactorVAE (Kim and Mnih, 2018): a discriminator estimates the total correlation.

    It also has `Autoencoder`'s settings.

    Attributes:
        gamma: the weight of the total correlation.
        discriminator_width: the units in each of the discriminator's hidden layers.
        discriminator_rate: its learning rate.
        discriminator_depth: its hidden layers.
    """

    name = "factor-vae"
    # Chosen by MIG on a coarse dSprites grid, with the network and steps of sw-vae.
    tuned = {
        "gamma": 1.5,
        "discriminator_width": 128,
        "discriminator_depth": 3,
        "discriminator_rate": 0.001,
    }

    gamma: NonNegativeFloat = Field(30.0, description="Weight of the total correlation.")
    discriminator_width: PositiveInt = Field(1000, description="Units in each hidden layer.")
    discriminator_depth: PositiveInt = Field(6, description="Its hidden layers.")
    discriminator_rate: PositiveFloat = Field(1e-4, description="Its learning rate.")

    def loss(self, model: Model, step: Step) -> Terms:
        vae = autoencode(model, step.batch.x, self.reconstruction)
        step.handoff["code"] = vae.code.detach()
        joint, product = model["discriminator"](vae.code).unbind(-1)
        return vae.terms() | {"total_correlation": Term((joint - product).mean(), self.gamma)}

    def discriminator_loss(self, model: Model, step: Step) -> Terms:
        """Tells codes from codes whose dimensions were each shuffled over the batch."""
        code = step.handoff["code"]
        shuffled = code.gather(0, torch.rand_like(code).argsort(0))
        logits = model["discriminator"](torch.cat([code, shuffled]))
        real, fake = logits.log_softmax(-1).clamp(*_LOG_PROBABILITY_RANGE).chunk(2)
        return {"discriminator": Term(-0.5 * (real[:, 0] + fake[:, 1]).mean())}

    def phases(self) -> tuple[Phase, ...]:
        loss, rate = self.discriminator_loss, self.discriminator_rate
        return Phase(self.loss), Phase(loss, ("discriminator",), rate, betas=(0.5, 0.9))

    def extra_networks(self, shape: tuple[int, ...], classes: int) -> dict[str, nn.Module]:
        hidden = [self.discriminator_width] * self.discriminator_depth
        return {"discriminator": mlp([self.code_size, *hidden, 2], partial(nn.LeakyReLU, 0.2))}
