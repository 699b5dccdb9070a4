"""The pass that every autoencoding method shares."""

from dataclasses import replace
from typing import NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from unbraid.core.batch import Step, Term, Terms, require
from unbraid.core.likelihood import Error
from unbraid.core.posterior import Posterior
from unbraid.methods.base import Method, Phase, PresetContext, Recipe
from unbraid.networks.model import Model

# `clear` and its baseline train alike. Adam leaves dimensions unused at a high beta.
FAST_DIGIT_TRAINING: Recipe = {
    "training.optimizer": "soap",
    "training.steps": 1200,
    "training.learning_rate": 1e-2,
}


def is_fast_digits(context: PresetContext) -> bool:
    """Tells whether the `fast` preset meets pictures as small as digits."""
    return context.preset == "fast" and context.small and context.on_pixels


class Autoencoder(Method):
    """The base of a method with a decoder. Its runs are scored on ELBO, and can draw samples.

    Attributes:
        reconstruction: "cross-entropy" or "squared", the error between a sample and its copy.
    """

    reconstruction: Error = Field(
        "cross-entropy", description="The error between a sample and its copy."
    )


class SplitAutoencoder(Autoencoder):
    """The base of a method whose code is content, then style.

    Its runs can swap and interpolate, are scored on gMIG, and classify from the content alone.
    The defaults are the CLEAR authors' for digits.

    Attributes:
        code_size: dimensions of the whole code.
        content_size: how many of them are content; by default half. Read it as `self.content`.
        reconstruction: "squared" or "cross-entropy", the error between a sample and its copy.
        beta: the weight of the KL term. A lower one gives sharper copies and a higher gMIG.
    """

    code_size: PositiveInt = Field(16, description="Dimensions of the whole code.")
    content_size: PositiveInt | None = Field(
        None, description="Dimensions of the content code. By default half."
    )
    reconstruction: Error = Field("squared", description="The error between a sample and its copy.")
    beta: NonNegativeFloat = Field(1 / 8, description="Weight of the KL term.")

    @property
    def content(self) -> int:
        return self.content_size or self.code_size // 2

    @model_validator(mode="after")
    def _leave_room_for_style(self) -> Self:
        if not 0 < self.content < self.code_size:
            raise ValueError("content_size must be below code_size, and code_size at least 2")
        return self


def split_code_recipe(context: PresetContext) -> Recipe:
    """Gives the CLEAR authors' code size and beta, where the kind of data has none of its own."""
    size, beta = (16, 1 / 8) if context.small else (64, 1 / 32)
    recipe = {"method.code_size": size, "method.beta": beta}
    return {key: recipe[key] for key in recipe.keys() - context.set_by_kind}


class Pass(NamedTuple):
    """One pass through an autoencoder.

    Attributes:
        posterior: (B, D), from which the code was drawn.
        code: (B, D), the draw that was decoded.
        error: a scalar, the reconstruction error.
        kl: a scalar, the mean divergence of the posteriors from the standard normal.
    """

    posterior: Posterior
    code: Tensor
    error: Tensor
    kl: Tensor

    def terms(self, beta: float = 1.0) -> Terms:
        """Gives the loss of a VAE: "reconstruction", and "kl" with the weight `beta`."""
        return {"reconstruction": Term(self.error), "kl": Term(self.kl, beta)}


def autoencode(model: Model, x: Tensor, error: Error, posterior: Posterior | None = None) -> Pass:
    """Encodes a batch, draws a code for each sample, decodes it and measures the error.

    Args:
        model: the networks, as a loss is given them.
        x: (B, ...) preprocessed samples, as a rule `step.batch.x`.
        error: "squared" or "cross-entropy", as a rule `self.reconstruction`.
        posterior: (B, D), to decode in place of the encoder's own.

    Returns:
        The `posterior`, the (B, D) `code` that was drawn, and the scalars `error` and `kl`. Its
        `terms(beta)` is the loss of a VAE, to which a method adds its own terms.
    """
    posterior = posterior or model.encode(x)
    code = posterior.sample()
    distance = model.likelihood.error(model.decode(code, posterior), x, error)
    return Pass(posterior, code, distance, posterior.kl().mean())


def with_further_samples(method: Method, weight: float) -> tuple[Phase, ...]:
    """Gives the method's phases. The first also has a VAE's loss on samples without their label."""
    first, *others = method.phases()
    error: Error = getattr(method, "reconstruction", "squared")
    beta = getattr(method, "beta", 1.0)

    def loss(model: Model, step: Step) -> Terms:
        vae = autoencode(model, require(step.batch.further), error)
        return first.loss(model, step) | {
            "unlabelled_reconstruction": Term(vae.error, weight),
            "unlabelled_kl": Term(vae.kl, weight * beta),
        }

    return replace(first, loss=loss), *others
