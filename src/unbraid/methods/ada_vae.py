"""Ada-GVAE and Ada-ML-VAE (Locatello et al., 2020)."""

from typing import ClassVar

from pydantic import Field, NonNegativeFloat

from unbraid.core.batch import Step, Terms
from unbraid.core.supervision import Needs
from unbraid.losses.evidence import Merge, merge_shared_dimensions
from unbraid.methods.autoencoding import Autoencoder, autoencode
from unbraid.networks.model import Model


class AdaGvae(Autoencoder):
    """Ada-GVAE: the dimensions in which a pair differs least are averaged.

    As in the reference code, the difference is the KL from the first sample's posterior to the
    second's, so exchanging the two can change the loss. It also has `Autoencoder`'s settings.

    Attributes:
        beta: the weight of the KL term.
    """

    name = "ada-gvae"
    # Chosen by MIG on a coarse dSprites grid, with the network and steps of sw-vae.
    tuned = {"beta": 0.4}
    needs = Needs.PAIRS
    merge: ClassVar[Merge] = "average"

    beta: NonNegativeFloat = Field(4.0, description="Weight of the KL term.")

    def loss(self, model: Model, step: Step) -> Terms:
        merged = merge_shared_dimensions(model.encode(step.batch.x), self.merge)
        return autoencode(model, step.batch.x, self.reconstruction, merged).terms(self.beta)


class AdaMlVae(AdaGvae):
    """Ada-ML-VAE: the dimensions in which a pair differs least are multiplied.

    It has `AdaGvae`'s settings.
    """

    name = "ada-ml-vae"
    merge = "product"
