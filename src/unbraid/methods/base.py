"""What a method is: frozen settings over pure loss functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field, PositiveInt
from torch import Tensor, nn

from unbraid.core.batch import GroupSource, Needs, Step, Terms
from unbraid.core.errors import UnbraidError
from unbraid.core.posterior import Posterior
from unbraid.core.settings import Settings
from unbraid.networks.model import Model

Preset = Literal["fast", "paper"]
Recipe = dict[str, Any]


@dataclass(frozen=True)
class PresetContext:
    """What a preset may depend on.

    Attributes:
        by_class: the run follows CLEAR's setup, for labelled data, and not that for factors.
        small: the pictures are about the size of digits.
        factors: how many factors vary, or 0.
        kind: "pictures", a backbone's "features", a "table" or "text".
        set_by_kind: the settings to which this kind of data gives defaults of its own.
    """

    preset: Preset
    by_class: bool
    small: bool
    factors: int = 0
    kind: str = "pictures"
    set_by_kind: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Phase:
    """One optimiser: its loss, and the networks it updates (by default, all that are left).

    A phase with its own `learning_rate` keeps it constant.
    """

    loss: Callable[[Model, Step], Terms]
    networks: tuple[str, ...] = ()
    learning_rate: float | None = None
    betas: tuple[float, float] = (0.9, 0.999)


@dataclass(frozen=True)
class Debiasing:
    """Asks for batches whose offsets are log(p(class | group) + floor)."""

    groups: GroupSource
    floor: float


class Method(Settings):
    """Set `name` and `needs`, add settings as fields, and write `loss`."""

    name: ClassVar[str]
    needs: ClassVar[Needs] = Needs.NOTHING
    decodes: ClassVar[bool] = True
    stochastic: ClassVar[bool] = True
    # The method's own settings under the `fast` preset, where they differ from the defaults.
    tuned: ClassVar[dict[str, Any]] = {}

    model_config = ConfigDict(ignored_types=(Needs,))  # so that a misspelt `needs` is ours to name

    code_size: PositiveInt = Field(10, description="Dimensions of the whole code.")

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        written = vars(cls) | {name: field.default for name, field in cls.model_fields.items()}
        for key, value in written.items():
            if (key == "needs" or isinstance(value, Needs)) and not (
                isinstance(value, Needs) and value is cls.needs
            ):
                raise UnbraidError(
                    f"{cls.__name__} has `{key} = {value}`, which declares no supervision. Write "
                    f"`needs = `, with no annotation, and one of {', '.join(map(str, Needs))}."
                )

    def loss(self, model: Model, step: Step) -> Terms:
        raise NotImplementedError

    def phases(self) -> tuple[Phase, ...]:
        return (Phase(self.loss),)

    def extra_networks(self, shape: tuple[int, ...], classes: int) -> dict[str, nn.Module]:
        """Without a "classifier" here, labelled data gets one fitted to the frozen code."""
        return {}

    @property
    def content(self) -> int | None:
        """How many leading dimensions are content, where the code is split."""
        return None

    @property
    def debiasing(self) -> Debiasing | None:
        return None

    @property
    def caveat(self) -> str | None:
        """What anyone who reads the scores must be told."""
        return None

    def as_scored(self, posterior: Posterior, labels: Tensor) -> Posterior:
        """The posterior of a held-out batch from which gMIG and ELBO are computed."""
        return posterior

    def most_changes(self, k: int, progress: float) -> int:
        """For pairs: the most factors in which those drawn at this point of training may differ."""
        return k

    def check_pairs(self, k: int, factors: int) -> None:
        """Refuses pairs that the settings do not suit. `factors` is 0 where they are unknown."""

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        """Dotted settings, such as "method.beta", that replace the preset's and the modality's."""
        built_in = cls._pixel_recipe(situation)
        recipe = {key: built_in[key] for key in built_in.keys() - situation.set_by_kind}
        tuner = next(base for base in cls.__mro__ if "tuned" in vars(base))
        return recipe if is_built_in(tuner) else recipe | _tuned(cls, situation)

    @classmethod
    def _pixel_recipe(cls, context: PresetContext) -> Recipe:
        """A built-in method's values. They were tuned on pixels, so other kinds' defaults win."""
        return _tuned(cls, context)


def _tuned(method: type[Method], context: PresetContext) -> Recipe:
    tuned = method.tuned if context.preset == "fast" else {}
    return {f"method.{name}": value for name, value in tuned.items()}


def is_built_in(method: type[Method]) -> bool:
    """Whether the class is one of unbraid's own."""
    return method.__module__.partition(".")[0] == "unbraid"
