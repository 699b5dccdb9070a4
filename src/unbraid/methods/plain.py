"""The same encoder as an ordinary classifier: the baseline to beat."""

from pydantic import Field, PositiveInt
from torch import nn

from unbraid.core.batch import Step, Term, Terms
from unbraid.core.supervision import Needs
from unbraid.methods.base import Debiased, Method, PresetContext, Recipe
from unbraid.methods.classifying import (
    Augment,
    classification_error,
    fast_on_pixels,
    with_altered,
)
from unbraid.networks.layers import classifier_head
from unbraid.networks.model import Model

_PAPER: Recipe = {"method.augment": 0.0, "training.learning_rate": 1e-4, "training.epochs": 41}


class Plain(Method):
    """An ordinary classifier on the same encoder, with no decoder.

    Attributes:
        code_size: dimensions of the layer that `transform` gives.
        augment: the share of each batch of pictures that is also shown in a random style.
    """

    name = "plain"
    needs = Needs.LABELS
    decodes = False
    stochastic = False

    code_size: PositiveInt = Field(16, description="Dimensions of the code.")
    augment: Augment = 1.0

    def loss(self, model: Model, step: Step) -> Terms:
        batch = with_altered(step.batch, self.augment)
        error = classification_error(model, model.encode(batch.x).mean, batch)
        return {"classification": Term(error)}

    def extra_networks(self, shape: tuple[int, ...], classes: int) -> dict[str, nn.Module]:
        return {"classifier": classifier_head(self.code_size, classes)}

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        recipe: Recipe = {} if situation.small else {"method.code_size": 32}
        recipe |= _PAPER if situation.preset == "paper" and situation.on_pixels else {}
        return recipe | fast_on_pixels(cls, situation) | super().recipe(situation)


class PlainDebiased(Debiased, Plain):
    """The plain classifier, trained with the class-given-group offset.

    It also has `Plain`'s settings.

    Attributes:
        groups: "found" clusters the style features, "fine" cuts those clusters finer, "given" uses
            the styles that came with the data, and "none" is the default for tables and text.
        floor: added to p(class | group) before its logarithm is taken.
    """

    name = "plain-debiased"
