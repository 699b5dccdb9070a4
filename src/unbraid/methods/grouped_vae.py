"""ML-VAE and GVAE as the CLEAR authors run them: a class shares one content posterior."""

from typing import ClassVar

import torch
from pydantic import Field

from unbraid.core.batch import Step, Term, Terms, require
from unbraid.core.posterior import Posterior
from unbraid.core.supervision import Needs
from unbraid.losses.evidence import Merge, merge_by_class
from unbraid.methods.autoencoding import (
    SplitAutoencoder,
    autoencode,
    is_fast_digits,
    split_code_recipe,
)
from unbraid.methods.base import PresetContext, Recipe
from unbraid.networks.model import Model

# The class leaves the style code only slowly, and sooner where it has more samples in a batch.
_FAST_DIGITS: Recipe = {
    "training.optimizer": "soap",
    "training.learning_rate": 1e-2,
    "training.batch_size": 256,
}


class GroupedVae(SplitAutoencoder):
    """The base of ML-VAE and GVAE, which differ in how a class's posteriors are merged."""

    needs = Needs.LABELS
    merge: ClassVar[Merge]

    test_time_evidence: bool = Field(
        False, description="Merge by true label for gMIG and ELBO too. This leaks the label."
    )

    def with_evidence(self, posterior: Posterior, labels: torch.Tensor) -> Posterior:
        """Gives the posterior with each sample's content replaced by its class's."""
        content, style = posterior.split(self.content)
        content = merge_by_class(content, labels, self.merge)
        mean = torch.cat([content.mean, style.mean], -1)
        return posterior.with_code(mean, torch.cat([content.log_var, style.log_var], -1))

    def as_scored(self, posterior: Posterior, labels: torch.Tensor) -> Posterior:
        return self.with_evidence(posterior, labels) if self.test_time_evidence else posterior

    @property
    def caveat(self) -> str | None:
        if not self.test_time_evidence:
            return None
        return (
            "gMIG, ELBO, reconstruction and KL use test-time evidence: content codes were merged "
            "by their true labels, which leaks the label. The classifier's scores do not use it."
        )

    def loss(self, model: Model, step: Step) -> Terms:
        """Sums each term over a class's members, and averages it over the classes in the batch."""
        x, labels = step.batch.x, require(step.batch.labels)
        merged = self.with_evidence(model.encode(x), labels)
        content, style = merged.split(self.content)
        share = 1 / (labels[:, None] == labels).sum(1)  # each class's shares add up to 1
        classes = share.sum()
        error = autoencode(model, x, self.reconstruction, merged).error
        return {
            "reconstruction": Term(error * len(x) / classes),
            "content_kl": Term((content.kl() * share).sum() / classes, self.beta),
            "style_kl": Term(style.kl().sum() / classes, self.beta),
        }

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        recipe = split_code_recipe(situation)
        if situation.from_scratch:
            # In CLEAR's short schedule for digits these hardly begin to separate the code.
            recipe |= {"training.steps": 2400, "training.learning_rate": 5e-3}
        return (
            recipe | (_FAST_DIGITS if is_fast_digits(situation) else {}) | super().recipe(situation)
        )


class MlVae(GroupedVae):
    """ML-VAE (Bouchacourt et al., 2018): a class's content is the product of its Gaussians.

    It needs labels, and also has `SplitAutoencoder`'s settings.

    Attributes:
        test_time_evidence: merge by the true label when gMIG and ELBO are scored too, as the CLEAR
            paper does. That leaks the label, and never reaches the classifier.
    """

    name = "ml-vae"
    merge = "product"


class Gvae(GroupedVae):
    """GVAE (Hosoya, 2019): a class's content is the average of its Gaussians.

    It needs labels, and also has `SplitAutoencoder`'s settings.

    Attributes:
        test_time_evidence: merge by the true label when gMIG and ELBO are scored too, as the CLEAR
            paper does. That leaks the label, and never reaches the classifier.
    """

    name = "gvae"
    merge = "average"
