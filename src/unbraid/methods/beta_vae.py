"""Beta-VAE."""

from typing import Self

from pydantic import Field, NonNegativeFloat, model_validator

from unbraid.core.batch import Step, Terms
from unbraid.methods.autoencoding import (
    FAST_DIGIT_TRAINING,
    Autoencoder,
    autoencode,
    is_fast_digits,
    split_code_recipe,
)
from unbraid.methods.base import PresetContext, Recipe
from unbraid.networks.model import Model


class BetaVae(Autoencoder):
    """Beta-VAE (Higgins et al., 2017): a VAE with a weighted KL term.

    It also has `Autoencoder`'s settings.

    Attributes:
        beta: the weight of the KL term.
        halved: call the code's halves content and style, as the CLEAR paper does to score gMIG.
    """

    name = "beta-vae"
    # Chosen by MIG on a coarse dSprites grid, with the network and steps of sw-vae.
    tuned = {"beta": 2.5}

    beta: NonNegativeFloat = Field(4.0, description="Weight of the KL term.")
    halved: bool = Field(False, description="Score the code's halves as content and style.")

    @property
    def content(self) -> int | None:
        return self.code_size // 2 if self.halved else None

    @model_validator(mode="after")
    def _have_two_halves(self) -> Self:
        if self.halved and self.code_size < 2:
            raise ValueError("a halved code needs a code_size of at least 2")
        return self

    def loss(self, model: Model, step: Step) -> Terms:
        return autoencode(model, step.batch.x, self.reconstruction).terms(self.beta)

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        if not situation.by_class:
            return super().recipe(situation)
        as_in_clear = split_code_recipe(situation) | {"method.halved": True}
        as_in_clear |= {"method.reconstruction": "squared"} if situation.on_pixels else {}
        as_in_clear |= FAST_DIGIT_TRAINING if is_fast_digits(situation) else {}
        # Its own `tuned` beta is for factors.
        return as_in_clear | ({} if cls.tuned is BetaVae.tuned else super().recipe(situation))
