"""CLEAR-VAE: a VAE whose content code gathers by class, and whose style code does not."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from unbraid.core.batch import Step, Term, Terms, require
from unbraid.core.posterior import Posterior
from unbraid.core.supervision import Needs
from unbraid.losses import independence, pair_switching, soft_nearest_neighbour
from unbraid.losses.contrastive import Similarity, closeness_of
from unbraid.methods.autoencoding import (
    FAST_DIGIT_TRAINING,
    SplitAutoencoder,
    autoencode,
    is_fast_digits,
    split_code_recipe,
)
from unbraid.methods.base import Phase, PresetContext, Recipe, left_open
from unbraid.networks.layers import ConditionalGaussian, mlp
from unbraid.networks.model import Model

StyleTerm = Literal[
    "pair-switching", "negative-snn", "none", "total-correlation", "mutual-information"
]


class _Critic(NamedTuple):
    """A style term that a network estimates, with the authors' settings for it."""

    estimate: Callable[[nn.Module, Tensor, Tensor], Tensor]
    error: Callable[[nn.Module, Tensor, Tensor], Tensor]
    weight: float
    rate: float
    repeats: int


_CRITICS = {
    "total-correlation": _Critic(
        independence.density_ratio, independence.density_ratio_error, 1.0, 1e-4, 1
    ),
    "mutual-information": _Critic(independence.sampled_club, independence.club_error, 3.0, 2e-3, 5),
}
# In so few steps the paper's weights give a lower gMIG, and a lower ELBO too.
_FAST_DIGITS: Recipe = FAST_DIGIT_TRAINING | {"method.alpha": 40.0}
# At the authors' rate this critic learns nothing in a short run.
_FAST_TOTAL_CORRELATION: Recipe = {"method.critic_rate": 3e-3, "method.critic_weight": 5.0}
# A divergence between posteriors runs to hundreds, where a cosine ends at 1. The paper preset has
# the authors' values for Jeffrey's, which is about half the Mahalanobis distance.
_SCALES: dict[str, dict[str, Recipe]] = {
    "fast": {
        "jeffrey": {"method.temperature": 30.0, "method.alpha": 40.0},
        "mahalanobis": {"method.temperature": 60.0, "method.alpha": 40.0},
    },
    "paper": {
        "jeffrey": {"method.temperature": 10.0, "method.alpha": 10.0},
        "mahalanobis": {"method.temperature": 20.0, "method.alpha": 10.0},
    },
}


class Clear(SplitAutoencoder):
    """CLEAR-VAE as published (its Eq. 2): content and style from class labels.

    A VAE with two more terms. SNN pulls the content codes of each class together, and Pair
    Switching mixes the classes in the style code. It also has `SplitAutoencoder`'s settings.

    Attributes:
        alpha: the weight of both terms.
        temperature: divides the similarity of two codes.
        similarity: "cosine", "distance", "jeffrey" or "mahalanobis".
        style_term: "pair-switching", or for the paper's ablations "negative-snn" or "none". The
            authors' later "total-correlation" and "mutual-information" (CLUB-S) train a critic.
        critic_weight: the weight of those two, in place of alpha; by default the authors' 1 or 3.
        critic_rate: the critic's learning rate; by default the authors' 1e-4 or 2e-3.
    """

    name = "clear"
    needs = Needs.LABELS

    alpha: NonNegativeFloat = Field(100.0, description="Weight of both contrastive terms.")
    temperature: PositiveFloat = Field(0.3, description="Divides the similarity.")
    similarity: Similarity = Field("cosine", description="How two posteriors are compared.")
    style_term: StyleTerm = Field(
        "pair-switching", description="What keeps the class out of the style code."
    )
    critic_weight: NonNegativeFloat | None = Field(
        None, description="Of a style term with a critic. By default the authors'."
    )
    critic_rate: PositiveFloat | None = Field(
        None, description="The critic's learning rate. By default the authors'."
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
        elif critic := _CRITICS.get(self.style_term):
            step.handoff.update(mean=vae.posterior.mean.detach())
            step.handoff.update(log_var=vae.posterior.log_var.detach())
            estimate = critic.estimate(model["critic"], *vae.code.tensor_split([self.content], 1))
            weight = critic.weight if self.critic_weight is None else self.critic_weight
            terms[self.style_term.replace("-", "_")] = Term(estimate, weight)
        return terms

    def critic_loss(self, model: Model, step: Step) -> Terms:
        """Gives what the critic learns from, on a new draw of the step's codes."""
        code = Posterior(step.handoff["mean"], step.handoff["log_var"]).sample()
        parts = code.tensor_split([self.content], 1)
        return {"critic": Term(_CRITICS[self.style_term].error(model["critic"], *parts))}

    def phases(self) -> tuple[Phase, ...]:
        if not (critic := _CRITICS.get(self.style_term)):
            return super().phases()
        rate = self.critic_rate or critic.rate
        return Phase(self.loss), Phase(self.critic_loss, ("critic",), rate, repeats=critic.repeats)

    def ignored_settings(self, k: int) -> dict[str, str]:
        reason = f"the style term {self.style_term} has no critic"
        names = () if self.style_term in _CRITICS else ("critic_weight", "critic_rate")
        return dict.fromkeys(names, reason)

    def extra_networks(self, shape: tuple[int, ...], classes: int) -> dict[str, nn.Module]:
        size = self.code_size
        if self.style_term == "total-correlation":
            return {"critic": mlp([size, size, 1])}
        if self.style_term == "mutual-information":
            return {"critic": ConditionalGaussian(self.content, size // 2, size - self.content)}
        return {}

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        recipe, fast = cls._sizes(situation) | super().recipe(situation), situation.preset == "fast"
        term, similarity = (
            (recipe | dict(situation.chosen)).get(f"method.{name}", cls.model_fields[name].default)
            for name in ("style_term", "similarity")
        )
        added = dict(_SCALES[situation.preset].get(str(similarity), {}))
        if term == "total-correlation" and fast:
            added |= _FAST_TOTAL_CORRELATION
        tuned = {f"method.{name}" for name in cls.tuned if fast}
        return recipe | left_open(cls, {key: added[key] for key in added.keys() - tuned})

    @classmethod
    def _sizes(cls, context: PresetContext) -> Recipe:
        recipe = split_code_recipe(context)
        if not context.small:
            recipe["method.temperature"] = 0.1
        elif is_fast_digits(context):
            recipe |= {"method.beta": 0.1} | left_open(cls, _FAST_DIGITS)
        elif context.preset == "fast" and "method.beta" in recipe:
            recipe["method.beta"] = 0.104
        return recipe
