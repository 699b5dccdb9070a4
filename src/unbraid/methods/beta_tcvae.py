"""Beta-TCVAE."""

from pydantic import Field, NonNegativeFloat

from unbraid.core.batch import Step, Term, Terms
from unbraid.losses.divergences import total_correlation
from unbraid.methods.autoencoding import Autoencoder, autoencode
from unbraid.networks.model import Model


class BetaTcvae(Autoencoder):
    """Beta-TCVAE (Chen et al., 2018): only the total correlation within the KL is weighted.

    It also has `Autoencoder`'s settings.

    Attributes:
        beta: the weight of the total correlation.
    """

    name = "beta-tcvae"
    # Chosen by MIG on a coarse dSprites grid, with the network and steps of sw-vae.
    tuned = {"beta": 3.0}

    beta: NonNegativeFloat = Field(6.0, description="Weight of the total correlation.")

    def loss(self, model: Model, step: Step) -> Terms:
        vae = autoencode(model, step.batch.x, self.reconstruction)
        correlation = total_correlation(vae.code, vae.posterior)
        return vae.terms() | {"total_correlation": Term(correlation, self.beta - 1)}
