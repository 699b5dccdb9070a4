"""What a method is: frozen settings over pure loss functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, PositiveInt

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.settings import Settings
from unbraid.core.supervision import GroupSource, Needs

if TYPE_CHECKING:
    from torch import Tensor, nn

    from unbraid.core.batch import Step, Terms
    from unbraid.core.posterior import Posterior
    from unbraid.networks.model import Model

Preset = Literal["fast", "paper"]
Recipe = dict[str, Any]


@dataclass(frozen=True)
class PresetContext:
    """The facts that a method's `recipe` may depend on.

    Attributes:
        preset: "fast" or "paper".
        by_class: the run follows CLEAR's setup, for labelled data, and not that for factors.
        small: the samples are no larger than digits. Tables and texts count as small.
        factors: how many factors vary, or 0.
        kind: "pictures", "photographs" that are drawn from their codes, "finetuned" for a ResNet's,
            a backbone's "features", "table" or "text".
        set_by_kind: the settings to which this kind of data gives defaults of its own.
        chosen: the user's settings by their dotted names, as given and not yet checked.
        on_pixels: the networks see pixels.
    """

    preset: Preset
    by_class: bool
    small: bool
    factors: int = 0
    kind: str = "pictures"
    set_by_kind: frozenset[str] = frozenset()
    chosen: Mapping[str, Any] = field(default_factory=dict, compare=False)
    on_pixels: bool = True

    @property
    def from_scratch(self) -> bool:
        """Tells whether `fast` meets pixels whose kind leaves the learning rate to the method."""
        has_own = "training.learning_rate" in self.set_by_kind
        return self.preset == "fast" and self.on_pixels and not has_own


@dataclass(frozen=True)
class Phase:
    """One optimiser and its loss. Each step runs a method's phases in turn, on the same batch.

    Attributes:
        loss: from the model and the step to named terms, as `Method.loss` is.
        networks: the names of those that it updates; by default all that no other phase names.
        learning_rate: a constant rate of its own; by default it follows training's schedule.
        betas: Adam's.
        repeats: how many updates it makes in each step.
    """

    loss: Callable[[Model, Step], Terms]
    networks: tuple[str, ...] = ()
    learning_rate: float | None = None
    betas: tuple[float, float] = (0.9, 0.999)
    repeats: int = 1


@dataclass(frozen=True)
class Debiasing:
    """A request for batches whose offsets are log(p(class | group) + floor)."""

    groups: GroupSource
    floor: float


class Method(Settings):
    """The base of every method: frozen, typed settings, and a loss.

    A subclass sets `name` and `needs`, adds its settings as annotated fields, and writes `loss`.
    Each field can then be set as `method.<field>`. Most methods start from `Autoencoder` or
    `SplitAutoencoder`.

    Attributes:
        code_size: a setting, the dimensions of the whole code.
        name: what commands and saved runs call it.
        needs: the supervision that its batches hold.
        trains: whether it trains networks, as all but `linear` do.
        decodes: whether it has a decoder.
        stochastic: whether it samples its code, so that KL and ELBO mean something.
        tuned: values of its own fields under the `fast` preset, where not the defaults.

    Examples:
        >>> import unbraid
        >>> from sklearn.datasets import load_iris
        >>> from unbraid.methods import Autoencoder, Term, autoencode
        >>> class SparseVae(Autoencoder):
        ...     name = "sparse-vae"
        ...     weight: float = 0.1
        ...
        ...     def loss(self, model, step):
        ...         vae = autoencode(model, step.batch.x, self.reconstruction)
        ...         return vae.terms() | {"size": Term(vae.code.abs().sum(1).mean(), self.weight)}
        >>> X = load_iris().data
        >>> unbraid.Disentangler(SparseVae(code_size=3), steps=20).fit_transform(X).shape
        (150, 3)
    """

    name: ClassVar[str]
    needs: ClassVar[Needs] = Needs.NOTHING
    trains: ClassVar[bool] = True
    decodes: ClassVar[bool] = True
    stochastic: ClassVar[bool] = True
    tuned: ClassVar[dict[str, Any]] = {}

    model_config = ConfigDict(ignored_types=(Needs,))  # so that a misspelt `needs` is ours to name

    code_size: PositiveInt = Field(10, description="Dimensions of the whole code.")

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        written = vars(cls) | {name: one.default for name, one in cls.model_fields.items()}
        for key in written.keys() - (cls.__class_vars__ - {"needs"}):
            value = written[key]
            declared = isinstance(value, Needs) and value is cls.needs
            if (key == "needs" or isinstance(value, Needs)) and not declared:
                raise UnbraidError(
                    f"{cls.__name__} has `{key} = {value}`, which declares no supervision. Write "
                    f"`needs = `, with no annotation, and one of {', '.join(map(str, Needs))}."
                )
        if inspect.isfunction(written.get("recipe")):
            raise UnbraidError(f"{cls.__name__}.recipe needs the line `@classmethod` above it.")
        for hook in {"phases", "extra_networks", "recipe"} - written.keys():
            for near in get_close_matches(hook, written.keys() - cls.model_fields.keys(), 1, 0.9):
                warn(f"unbraid never calls {cls.__name__}.{near}. Did you mean `{hook}`?")

    def loss(self, model: Model, step: Step) -> Terms:
        """Gives one step's loss. It must not change the method, and may draw noise from PyTorch.

        Args:
            model: the networks.
            step: holds the batch, and how far training has come.

        Returns:
            Weighted scalar terms, by name.
        """
        raise NotImplementedError

    def phases(self) -> tuple[Phase, ...]:
        """Gives the optimisers, in the order in which they step. By default one, for `loss`."""
        return (Phase(self.loss),)

    def extra_networks(self, shape: tuple[int, ...], classes: int) -> dict[str, nn.Module]:
        """Builds networks beside the encoder and the decoder, such as a discriminator.

        Args:
            shape: of one preprocessed sample.
            classes: how many there are, or 0.

        Returns:
            New modules by name. One called "classifier" must turn (B, content size) into
            (B, classes) logits. Without it, labelled data gets one fitted to the frozen code.
        """
        return {}

    @property
    def content(self) -> int | None:
        """Gives how many leading dimensions are content, where the code is split."""
        return None

    @property
    def debiasing(self) -> Debiasing | None:
        """Asks for batches that hold style groups and their offsets, unless it is None."""
        return None

    @property
    def caveat(self) -> str | None:
        """Gives what anyone who reads the scores must be told."""
        return None

    def as_scored(self, posterior: Posterior, labels: Tensor) -> Posterior:
        """Gives what gMIG and ELBO see of a held-out `posterior`, given its (B,) `labels`."""
        return posterior

    def most_changes(self, k: int, progress: float) -> int:
        """Gives the most factors, up to `k`, that pairs may differ in at `progress` (0 to 1)."""
        return k

    def check_pairs(self, k: int, factors: int) -> None:
        """Refuses pairs with `k` changes among `factors` (0 if unknown) that do not suit it."""

    def ignored_settings(self, k: int) -> dict[str, str]:
        """Gives the fields with no effect, given the others and pairs with `k` changes, and why."""
        return {}

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        """Gives the method's defaults for some data. They replace all others, but not the user's.

        Args:
            situation: the preset, and what is known of the data.

        Returns:
            Settings by their dotted names, such as `{"training.steps": 2000}`. Add yours to those
            of `super().recipe(situation)`, which holds `tuned`.
        """
        tuned = cls.tuned if situation.preset == "fast" else {}
        return {f"method.{name}": value for name, value in tuned.items()}


def declared_fields(classes: Iterable[type]) -> frozenset[str]:
    """Gives the fields that these classes declare themselves, and do not merely inherit."""
    return frozenset(name for one in classes for name in inspect.get_annotations(one))


@cache  # a loss asks at every step
def own_fields(method: type[Method]) -> frozenset[str]:
    """Gives the fields that a user's classes declare, perhaps under a built-in one's name."""
    return declared_fields(base for base in method.__mro__ if not is_built_in(base))


def left_open(method: type[Method], recipe: Recipe) -> Recipe:
    """Gives the part of a built-in recipe for which a user's subclass has no own defaults."""
    return {k: v for k, v in recipe.items() if k.removeprefix("method.") not in own_fields(method)}


def is_built_in(method: type[Method]) -> bool:
    """Tells whether the class is one of unbraid's own."""
    return method.__module__.partition(".")[0] == "unbraid"


class Debiased(Settings):
    """The settings of a method that trains with the offset log p(class | group)."""

    groups: GroupSource = Field(
        "found", description="Clusters of style features, finer cuts, the given styles, or none."
    )
    floor: float = Field(3e-4, gt=0, description="Added to p(class | group) before the logarithm.")

    @property
    def debiasing(self) -> Debiasing:
        """Asks for the offset log p(class | group) in each batch."""
        return Debiasing(self.groups, self.floor)
