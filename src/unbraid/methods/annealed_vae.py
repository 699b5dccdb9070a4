"""AnnealedVAE."""

from pydantic import Field, NonNegativeFloat

from unbraid.core.batch import Step, Term, Terms
from unbraid.losses.schedules import ramp
from unbraid.methods.autoencoding import Autoencoder, autoencode
from unbraid.networks.model import Model


class AnnealedVae(Autoencoder):
    """AnnealedVAE (Burgess et al., 2018): the KL term is held at a capacity that grows.

    It also has `Autoencoder`'s settings.

    Attributes:
        gamma: the weight of the distance between the KL and the capacity.
        capacity: its final value, in nats.
        growth: the share of training over which it grows from 0.
    """

    name = "annealed-vae"
    # Chosen by MIG on a coarse dSprites grid, with the network and steps of sw-vae.
    tuned = {"gamma": 3.0, "capacity": 12.0, "growth": 0.8}

    gamma: NonNegativeFloat = Field(1000.0, description="Weight of the distance from the capacity.")
    capacity: NonNegativeFloat = Field(25.0, description="The final capacity, in nats.")
    growth: NonNegativeFloat = Field(1 / 3, description="Share of training over which it grows.")

    def loss(self, model: Model, step: Step) -> Terms:
        vae = autoencode(model, step.batch.x, self.reconstruction)
        gap = (vae.kl - self.capacity * ramp(step.progress, self.growth)).abs()
        return vae.terms(beta=0) | {"capacity_gap": Term(gap, self.gamma)}
