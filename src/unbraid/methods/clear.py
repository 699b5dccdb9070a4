"""CLEAR-VAE: a VAE whose content code gathers by class, and whose style code does not."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from unbraid.core.batch import Needs, Step, Term, Terms, require
from unbraid.core.posterior import Posterior
from unbraid.losses import pair_switching, soft_nearest_neighbour
from unbraid.losses.contrastive import closeness_of
from unbraid.losses.similarity import Similarity
from unbraid.methods.autoencoding import SplitAutoencoder, autoencode, split_code_recipe
from unbraid.methods.base import PresetContext, Recipe
from unbraid.networks.model import Model


class Clear(SplitAutoencoder):
    """CLEAR-VAE as published (its Eq. 2): content and style from class labels.

    A VAE with two more terms. SNN pulls the content codes of each class together, and Pair
    Switching mixes the classes in the style code. It also has `SplitAutoencoder`'s settings.

    Attributes:
        alpha: the weight of both terms.
        temperature: divides the similarity of two codes.
        similarity: "cosine", "distance", "jeffrey" or "mahalanobis".
        style_term: "pair-switching", or for the paper's ablations "negative-snn" or "none".
    """

    name = "clear"
    needs = Needs.LABELS

    alpha: NonNegativeFloat = Field(100.0, description="Weight of both contrastive terms.")
    temperature: PositiveFloat = Field(0.3, description="Divides the similarity.")
    similarity: Similarity = Field("cosine", description="How two posteriors are compared.")
    style_term: Literal["pair-switching", "negative-snn", "none"] = Field(
        "pair-switching", description="What keeps the class out of the style code."
    )

    def loss(self, model: Model, step: Step) -> Terms:
        labels, near = require(step.batch.labels), closeness_of(step.batch.ranks)
        vae = autoencode(model, step.batch.x, self.reconstruction)
        content, style = vae.posterior.split(self.content)

        def contrast(loss: Callable[..., Tensor], part: Posterior, weight: float) -> Term:
            compared = {"similarity": self.similarity, "log_var": part.log_var, "closeness": near}
            return Term(loss(part.mean, labels, self.temperature, **compared), weight)

        terms = vae.terms(self.beta)
        terms["snn"] = contrast(soft_nearest_neighbour, content, self.alpha)
        if self.style_term == "pair-switching":
            terms["pair_switching"] = contrast(pair_switching, style, self.alpha)
        elif self.style_term == "negative-snn":
            terms["style_snn"] = contrast(soft_nearest_neighbour, style, -self.alpha)
        return terms

    @classmethod
    def _pixel_recipe(cls, context: PresetContext) -> Recipe:
        recipe = split_code_recipe(context)
        if not context.small:
            recipe["method.temperature"] = 0.1
        elif context.preset == "fast":
            recipe["method.beta"] = 0.104  # in so few steps, 1/8 falls short of the paper's gMIG
        return recipe
