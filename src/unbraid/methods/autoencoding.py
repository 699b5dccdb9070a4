"""The pass that every autoencoding method shares."""

from typing import NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from unbraid.core.batch import Term, Terms
from unbraid.core.likelihood import Error
from unbraid.core.posterior import Posterior
from unbraid.methods.base import Method, PresetContext, Recipe
from unbraid.networks.model import Model


class Autoencoder(Method):
    reconstruction: Error = Field(
        "cross-entropy", description="The error between a sample and its copy."
    )


class SplitAutoencoder(Autoencoder):
    """The code is content, then style. The defaults are the CLEAR authors' for digits."""

    code_size: PositiveInt = Field(16, description="Dimensions of the whole code.")
    content_size: PositiveInt | None = Field(
        None, description="Of those, content. By default half."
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
    """The CLEAR authors' code size and beta, for digits and for photographs."""
    if context.small:
        return {"method.code_size": 16, "method.beta": 1 / 8}
    return {"method.code_size": 64, "method.beta": 1 / 32}


class Pass(NamedTuple):
    posterior: Posterior
    code: Tensor
    error: Tensor
    kl: Tensor

    def terms(self, beta: float = 1.0) -> Terms:
        return {"reconstruction": Term(self.error), "kl": Term(self.kl, beta)}


def autoencode(model: Model, x: Tensor, error: Error, posterior: Posterior | None = None) -> Pass:
    """Decodes one sample of the posterior, which is the encoder's unless another is given."""
    posterior = posterior or model.encode(x)
    code = posterior.sample()
    distance = model.likelihood.error(model.decode(code, posterior), x, error)
    return Pass(posterior, code, distance, posterior.kl().mean())
