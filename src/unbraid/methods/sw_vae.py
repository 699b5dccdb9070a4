"""SW-VAE: exchanging the dimensions that a pair shares must change neither picture."""

from typing import Literal, NamedTuple, TypeVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn

from unbraid.core.batch import Step, Term, Terms, UnwatchedTerm, require
from unbraid.core.errors import UnbraidError
from unbraid.core.likelihood import Error
from unbraid.core.supervision import Needs
from unbraid.losses.invariance import Invariance, log_independence, log_rates
from unbraid.losses.schedules import ramp
from unbraid.losses.sparsity import Sparsity
from unbraid.losses.swapping import exchange, steadiest_dimensions
from unbraid.methods.autoencoding import Autoencoder, Pass
from unbraid.methods.base import PresetContext, Recipe, left_open, own_fields
from unbraid.networks.layers import Pruning
from unbraid.networks.model import Model
from unbraid.networks.operators import TransportOperators

_TRANSPORT = 5.0  # the weight of the operators' error, for each unit of the samples' variance
_RATES = 0.02  # beside that error. Without it, the decoder may put a stain beside the focus
_Added = TypeVar("_Added", Sparsity, Invariance)


class Swapped(NamedTuple):
    """The VAE's terms, and the decoder's outputs before and after the exchange."""

    terms: Terms
    plain: Tensor
    swapped: Tensor


class SwappingVae(Autoencoder):
    """The base of both forms of SW-VAE, with detect and swap, and the two curricula."""

    needs = Needs.PAIRS

    beta: NonNegativeFloat = Field(1.0, description="Weight of the KL term.")
    gamma: NonNegativeFloat = Field(1.0, description="Weight of the comparison.")
    knows: Literal["exact", "maximum"] = Field(
        "exact", description="Each pair's count of changes (e), or only the most there can be (m)."
    )
    isf: bool = Field(True, description="Exchange one dimension at first, then more and more.")
    igf: bool = Field(True, description="Draw pairs with one change at first, then with more.")
    curriculum: float = Field(0.5, gt=0, le=1, description="Share of training that they take.")
    warm_up: float | None = Field(
        None, gt=0, le=1, description="Share of training that ISF takes, if not the same."
    )
    sparsity: NonNegativeFloat = Field(
        0.0, description="Weight of our term for one dimension a factor. fast gives pictures 6000."
    )

    invariance: NonNegativeFloat = Field(
        0.0, description="Weight of our term for pairs in which most things never change."
    )

    operators: NonNegativeInt = Field(
        0, description="Dimensions that each follow a smooth change of the picture."
    )

    @property
    def operator_count(self) -> int:
        """Gives `operators`, or 0 where a subclass has a field so named for its own use."""
        return 0 if "operators" in own_fields(type(self)) else self.operators

    @property
    def invariance_weight(self) -> float:
        """Gives `invariance`, or 0 where a subclass has a field so named for a term of its own."""
        return 0.0 if "invariance" in own_fields(type(self)) else self.invariance

    @property
    def sparsity_weight(self) -> float:
        """Gives `sparsity`, or 0 where a subclass has a field so named for a term of its own."""
        return 0.0 if "sparsity" in own_fields(type(self)) else self.sparsity

    def most_changes(self, k: int, progress: float) -> int:
        return 1 + int((k - 1) * ramp(progress, self.curriculum)) if self.igf else k

    def check_pairs(self, k: int, factors: int) -> None:
        if k >= self.code_size:
            raise UnbraidError(
                f"Pairs differ in up to {k} factors, but the code has {self.code_size} dimensions, "
                "so none would be exchanged. Raise method.code_size or lower pairs.k."
            )

    def ignored_settings(self, k: int) -> dict[str, str]:
        ignored = {} if self.isf else {"warm_up": "method.isf is off"}
        if k == 1:
            ignored |= dict.fromkeys(("knows", "igf"), "pairs.k is 1, so all pairs have one change")
        if not self.isf and (k == 1 or not self.igf):
            ignored["curriculum"] = "method.isf is off, and the pairs' changes do not grow"
        return ignored

    def extra_networks(self, shape: tuple[int, ...], classes: int) -> dict[str, nn.Module]:
        terms: dict[str, nn.Module] = {}
        terms |= {"sparsity": Sparsity(self.code_size)} if self.sparsity_weight else {}
        terms |= {"invariance": Invariance(self.code_size)} if self.invariance_weight else {}
        terms |= {"pruning": Pruning(self.code_size)} if terms else {}
        if count := self.operator_count:
            if len(shape) != 3 or count >= self.code_size:
                raise UnbraidError(
                    "method.operators needs pictures, and a code with more dimensions. Set it to 0."
                )
            terms["operators"] = TransportOperators(shape[0], count)
        return terms

    def swap(self, model: Model, step: Step) -> Swapped:
        """Decodes each pair as it is, and with its steadiest dimensions exchanged."""
        x, changes = step.batch.x, require(step.batch.changes)
        if self.knows == "maximum":
            changes = torch.zeros_like(changes) + step.batch.most_changes
        count = self.code_size - changes.clamp_min(self.operator_count)
        if self.isf:
            warm_up = None if "warm_up" in own_fields(type(self)) else self.warm_up
            count = 1 + ((count - 1) * ramp(step.progress, warm_up or self.curriculum)).long()
        posterior = model.encode(x)
        code = posterior.sample()
        both = torch.stack([code, exchange(code, steadiest_dimensions(posterior, count))])
        if self.sparsity_weight:
            term = self._pruned(model, "sparsity", Sparsity, step.progress)
            both = term.shown(both, step.progress)
        plain, swapped = model.decode(both.flatten(0, 1), posterior).chunk(2)
        error = model.likelihood.error(plain, x, self.reconstruction)
        vae = Pass(posterior, code, error, posterior.kl().mean())
        terms = vae.terms(self.beta)
        if self.sparsity_weight or self.invariance_weight or self.operator_count:
            # A stranger's copy misses a sample by twice the variance, on any kind of data.
            variance = model.likelihood.error(plain.detach().roll(1, 0), x, "squared") / 2
            terms |= self._added_terms(model, step, vae, changes, variance)
        return Swapped(terms, plain, swapped)

    def _added_terms(
        self, model: Model, step: Step, vae: Pass, changes: Tensor, variance: Tensor
    ) -> Terms:
        """Gives the terms that the paper lacks. `variance` is that of the samples."""
        posterior, progress, terms = vae.posterior, step.progress, Terms()
        if self.invariance_weight:
            value = self._pruned(model, "invariance", Invariance, progress)(posterior, progress)
            terms["invariance"] = UnwatchedTerm(variance * value, self.invariance)
        if isinstance(operators := dict(model.items()).get("operators"), TransportOperators):
            own = posterior.mean[:, : self.operator_count]
            reward = log_rates(own).sum() + log_independence(own)
            value = operators.missed(step.batch.x, vae.code) - _RATES * reward
            terms["transport"] = UnwatchedTerm(variance * value, _TRANSPORT)
        if self.sparsity_weight:
            value = model["sparsity"](posterior, changes, progress, variance)
            terms["sparsity"] = UnwatchedTerm(value, self.sparsity)
        return terms

    def _pruned(self, model: Model, name: str, kind: type[_Added], progress: float) -> _Added:
        """Gives the term's module, once the dimensions that it no longer uses are pruned."""
        networks = dict(model.items())
        term, pruning = networks.get(name), networks.get("pruning")
        if not (isinstance(term, kind) and isinstance(pruning, Pruning)):
            raise UnbraidError(
                f"method.{name} needs networks that {type(self).__name__}.extra_networks leaves "
                "out. Add those of `super().extra_networks`, or set the weight to 0."
            )
        pruning.pruned.logical_or_(term.unused(progress))
        return term

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        recipe = super().recipe(situation)
        if "method.curriculum" in {*recipe, *situation.chosen}:
            return recipe
        # Until ISF ends little is exchanged, and a plain VAE's entangled code soon settles.
        return left_open(cls, {"method.warm_up": 0.05}) | recipe


class SwVae(SwappingVae):
    """SW-VAE (its Eqs. 6 and 7): single factors from pairs that differ in few of them.

    It exchanges the dimensions in which a pair differs least, and asks that both samples still
    decode as before. It also has `Autoencoder`'s settings.

    Attributes:
        beta: the weight of the KL term.
        gamma: the weight of the comparison after the exchange.
        knows: "exact" uses each pair's number of changes, the paper's (e). "maximum" uses only the
            most that there can be, its (m).
        isf: exchange one dimension at first, then more and more.
        igf: draw pairs with one change at first, then with more.
        curriculum: the share of training over which those two grow.
        warm_up: another share for `isf` alone. The presets set it, unless you set `curriculum`.
        sparsity: the weight of a term that the paper lacks. It asks the codes of a pair to differ
            in few dimensions, and gives each factor one of its own.
        invariance: the weight of another, which `fast` takes in its place for sequences, and for
            pairs in which something never changes. It keeps all but a few dimensions steady.
        operators: how many of the first dimensions each follow a smooth change
            of the picture, such as its focus or tilt. With `invariance`, `fast` counts those.
        comparison: "cross-entropy" or "squared", the error after the exchange.
        target: what that error is measured from: the "reconstruction", as in the paper, the same
            "detached" from the gradient, or the "input".
    """

    name = "sw-vae"
    # A much larger beta or gamma packs several factors into one dimension, which MIG does not show.
    # Against the reconstruction, gamma pays the decoder to ignore its code.
    tuned = {"target": "input", "isf": False, "gamma": 1.5, "beta": 0.5}

    comparison: Error = Field("cross-entropy", description="The error after the exchange.")
    target: Literal["reconstruction", "detached", "input"] = Field(
        "reconstruction", description="What it is measured from: the paper's choice is the first."
    )

    def loss(self, model: Model, step: Step) -> Terms:
        terms, plain, swapped = self.swap(model, step)
        if self.target == "input":
            target = step.batch.x
        else:
            target = model.likelihood.mean(plain.detach() if self.target == "detached" else plain)
        error = model.likelihood.error(swapped, target, self.comparison)
        return terms | {"swap": Term(error, self.gamma)}

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        recipe = super().recipe(situation)
        # The term did worse on a table, and a subclass may have replaced the network that it needs.
        suits = situation.on_pixels and cls.extra_networks is SwappingVae.extra_networks
        if suits and situation.preset == "fast":
            return left_open(cls, {"method.sparsity": 6000.0}) | recipe
        return recipe
