"""CLEAR with the confounding between class and style given away in training."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import nn

from unbraid.core.batch import Step, Term, Terms, require
from unbraid.core.supervision import Needs
from unbraid.losses import pair_switching, soft_nearest_neighbour
from unbraid.losses.contrastive import closeness_of
from unbraid.methods.autoencoding import SplitAutoencoder, autoencode
from unbraid.methods.base import Debiased, PresetContext, Recipe
from unbraid.methods.classifying import (
    Augment,
    classification_error,
    fast_on_pixels,
    with_altered,
)
from unbraid.networks.layers import classifier_head
from unbraid.networks.model import Model


class ClearDebiased(Debiased, SplitAutoencoder):
    """CLEAR for unseen combinations of class and style, with style groups found in the inputs.

    Pair Switching acts only within a group. Across groups it would push a style that predicts the
    label out of the style code, and so into the content.

    It trains its classifier with the code, and also has `SplitAutoencoder`'s settings.

    Attributes:
        alpha: the weight of SNN on the content code.
        switching: the weight of Pair Switching on the style code.
        temperature: divides the similarity of two codes.
        classification: the weight of the classifier's cross-entropy.
        augment: the share of each batch of pictures that is also shown in a random style.
        groups: "found" clusters the style features, "fine" cuts those clusters finer, "given" uses
            the styles that came with the data, and "none" is the default for tables and text.
        floor: added to p(class | group) before its logarithm is taken.
    """

    name = "clear-debiased"
    needs = Needs.LABELS

    code_size: PositiveInt = Field(32, description="Dimensions of the whole code.")
    alpha: NonNegativeFloat = Field(10.0, description="Weight of SNN on the content code.")
    switching: NonNegativeFloat = Field(50.0, description="Weight of Pair Switching within groups.")
    temperature: PositiveFloat = Field(0.3, description="Divides the similarity.")
    classification: PositiveFloat = Field(100.0, description="Weight of the cross-entropy.")
    augment: Augment = 1.0

    def loss(self, model: Model, step: Step) -> Terms:
        clean, batch = step.batch, with_altered(step.batch, self.augment)
        posterior = model.encode(batch.x)
        content = posterior.split(self.content)[0]
        unaltered = posterior.rows(slice(len(clean.x)))
        style = unaltered.split(self.content)[1].mean
        # On a sample of the code, so that the class reaches the decoder above the noise.
        error = classification_error(model, content.sample(), batch)
        labels, offsets, groups = map(require, (batch.labels, batch.offsets, clean.groups))
        snn = soft_nearest_neighbour(
            content.mean,
            labels,
            self.temperature,
            offsets=offsets,
            closeness=closeness_of(batch.ranks),
        )
        switching = pair_switching(
            style,
            require(clean.labels),
            self.temperature,
            groups=groups,
            closeness=closeness_of(clean.ranks),
        )
        return autoencode(model, clean.x, self.reconstruction, unaltered).terms(self.beta) | {
            "classification": Term(error, self.classification),
            "snn": Term(snn, self.alpha),
            "pair_switching": Term(switching, self.switching),
        }

    def extra_networks(self, shape: tuple[int, ...], classes: int) -> dict[str, nn.Module]:
        return {"classifier": classifier_head(self.content, classes)}

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        usual = situation.small or "method.code_size" in situation.set_by_kind
        recipe: Recipe = {} if usual else {"method.code_size": 64}
        recipe |= {"method.augment": 0.0} if situation.preset == "paper" else {}
        return recipe | fast_on_pixels(cls, situation) | super().recipe(situation)
