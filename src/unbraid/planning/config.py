"""Every setting of a run, and checking those that the user gives."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, SerializeAsAny, ValidationError

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.core.settings import Settings, flatten
from unbraid.core.supervision import Needs
from unbraid.methods.base import Method, Preset
from unbraid.methods.registry import all_methods, method_named
from unbraid.modalities.settings import DataSettings, DrawingSettings
from unbraid.networks.settings import NetworkSettings
from unbraid.splits.pairs import PairSettings
from unbraid.training.settings import Optimisation, TrainingSettings


class ClassifierSettings(Optimisation):
    """The classifier's settings. The optimiser is for one that the method does not train."""

    select: Literal["none", "all", "lda", "logistic", "mlp"] = Field(
        "none", description="Which classifiers on the inputs to select from, for the content code."
    )
    gaps: bool = Field(False, description="Let it predict from which numbers are missing, too.")
    calibrate: bool = Field(False, description="Without selection, set rows aside to calibrate on.")


class RunConfig(Settings):
    """The settings in their groups. A dotted key such as "training.steps" names one."""

    method: SerializeAsAny[Method]
    preset: Preset = "fast"
    seed: NonNegativeInt = 0
    data: DataSettings = DataSettings()
    pairs: PairSettings = PairSettings()
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    drawing: DrawingSettings = DrawingSettings()

    def tree(self) -> dict[str, Any]:
        """Gives the settings as nested plain values, with the method's name."""
        tree = self.model_dump(mode="json")
        return tree | {"method": {"name": self.method.name, **tree["method"]}}

    def dotted(self) -> dict[str, Any]:
        """Gives the settings under flat keys, such as "training.steps"."""
        return flatten(self.tree())

    def updated(self, changes: Mapping[str, Any]) -> "RunConfig":
        """Gives a checked copy with these dotted settings changed."""
        return config_from(self.dotted() | {"method.name": type(self.method), **changes})


def learns_labels(config: RunConfig) -> bool:
    """Tells whether the codes of such a run have learned from the labels."""
    return config.method.needs is Needs.LABELS or config.classifier.select != "none"


def setting_names(method: type[Method]) -> list[str]:
    """Gives every dotted key that a run of this method has."""
    names = ["method.name", *(f"method.{name}" for name in method.model_fields)]
    for name, field in RunConfig.model_fields.items():
        if isinstance(field.default, Settings):
            names += [f"{name}.{inner}" for inner in type(field.default).model_fields]
        elif name != "method":
            names.append(name)
    return names


def config_from(dotted: Mapping[str, Any]) -> RunConfig:
    """Builds a checked config from settings such as {"method.name": "clear", "seed": 1}.

    A value may be a fraction, as in {"method.beta": "1/8"}.
    """
    method = method_named(dotted["method.name"])
    known = setting_names(method)
    tree: dict[str, Any] = {"method": {}}
    for key, value in dotted.items():
        if key not in known:
            raise UnbraidError(
                f"There is no setting {key!r} for {method.name}. {_hint(key, known)}"
            )
        group, _, name = key.rpartition(".")
        (tree.setdefault(group, {}) if group else tree)[name] = _understood(value)
    del tree["method"]["name"]
    return _validated(RunConfig, tree | {"method": _validated(method, tree["method"], "method")})


def _hint(key: str, known: list[str]) -> str:
    same_ending = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    owners = [name for name, method in all_methods().items() if key in setting_names(method)]
    if owners and not same_ending:
        return f"Choose a method that has it: {', '.join(owners)}."
    return suggestion(same_ending[0] if same_ending else key, known)


def _understood(value: Any) -> Any:
    if isinstance(value, str) and value.count("/") == 1:
        try:
            return float(Fraction(value))
        except (ValueError, ZeroDivisionError):
            return value
    return None if isinstance(value, str) and value == "null" else value


def _validated(kind: Any, values: dict[str, Any], *place: str) -> Any:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, (*place, *first["loc"])))
        reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        value = first["input"]
        subject = f"{key} cannot be {value!r}" if first["loc"] else f"The {key} settings clash"
        raise UnbraidError(f"{subject}: {reason}.") from error
