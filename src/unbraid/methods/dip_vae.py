"""DIP-VAE-I and DIP-VAE-II (Kumar et al., 2018)."""

from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat

from unbraid.core.batch import Step, Term, Terms
from unbraid.losses.divergences import covariance, distance_from_identity
from unbraid.methods.autoencoding import Autoencoder, autoencode
from unbraid.networks.model import Model


class DipVaeI(Autoencoder):
    """DIP-VAE-I: the covariance of the means is pulled to the identity.

    It also has `Autoencoder`'s settings.

    Attributes:
        off_diagonal: the weight of the covariances between dimensions.
        diagonal_ratio: the weight of the variances' distance from 1, as a multiple of that.
    """

    name = "dip-vae-i"
    # Chosen by MIG on a coarse dSprites grid, with the network and steps of sw-vae.
    tuned = {"off_diagonal": 2.0}
    with_noise: ClassVar[bool] = False

    off_diagonal: NonNegativeFloat = Field(10.0, description="Weight of the covariances.")
    diagonal_ratio: NonNegativeFloat = Field(10.0, description="The variances' weight over that.")

    def loss(self, model: Model, step: Step) -> Terms:
        vae = autoencode(model, step.batch.x, self.reconstruction)
        spread = covariance(vae.posterior.mean)
        if self.with_noise:
            spread = spread + torch.diag(vae.posterior.variance.mean(0))
        off, on = distance_from_identity(spread)
        return vae.terms() | {
            "off_diagonal": Term(off, self.off_diagonal),
            "diagonal": Term(on, self.off_diagonal * self.diagonal_ratio),
        }


class DipVaeII(DipVaeI):
    """DIP-VAE-II: the covariance of the sampled codes is pulled to the identity.

    It has `DipVaeI`'s settings.
    """

    name = "dip-vae-ii"
    # Chosen by MIG on a coarse dSprites grid, with the network and steps of sw-vae.
    tuned = {"off_diagonal": 5.0}
    with_noise = True

    diagonal_ratio: NonNegativeFloat = Field(1.0, description="The variances' weight over that.")
