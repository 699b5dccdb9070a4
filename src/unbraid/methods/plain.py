"""The same encoder as an ordinary classifier: the baseline to beat."""

from pydantic import Field, PositiveInt
from torch import nn

from unbraid.core.batch import Step, Term, Terms
from unbraid.core.supervision import Needs
from unbraid.methods.base import Debiased, Method, PresetContext, Recipe
from unbraid.methods.classifying import (
    FAST,
    PIXEL_FLOOR,
    Augment,
    classification_error,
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
    def _pixel_recipe(cls, context: PresetContext) -> Recipe:
        size = {"method.code_size": 16 if context.small else 32}
        return size | (_PAPER if context.preset == "paper" else FAST)


class PlainDebiased(Debiased, Plain):
    """The plain classifier, trained with the class-given-group offset.

    It also has `Plain`'s settings.

    Attributes:
        groups: "found" clusters the style features, "fine" cuts those clusters finer, "given" uses
            the styles that came with the data, and "none" is the default for tables and text.
        floor: added to p(class | group) before its logarithm is taken.
    """

    name = "plain-debiased"

    @classmethod
    def _pixel_recipe(cls, context: PresetContext) -> Recipe:
        return super()._pixel_recipe(context) | (PIXEL_FLOOR if context.preset == "fast" else {})
