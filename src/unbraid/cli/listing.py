"""The command that lists what unbraid offers."""

from typing import TYPE_CHECKING, Literal, get_args, get_origin

from unbraid.cli.options import argument
from unbraid.core.errors import UnbraidError, suggestion

if TYPE_CHECKING:
    from unbraid.core.settings import Settings


def list_names(
    what: str = argument("methods|datasets|experiments|settings", "What to list."),
) -> None:
    """List the methods with their settings, built-in data, experiments or other settings."""
    printers = {f.__name__[1:]: f for f in (_methods, _datasets, _experiments, _settings)}
    if what not in printers:
        raise UnbraidError(f"Cannot list {what!r}. {suggestion(what, printers)}")
    printers[what]()


def _methods() -> None:
    from unbraid.methods.registry import all_methods

    for name, method in all_methods().items():
        summary = (method.__doc__ or "").partition("\n")[0]
        print(f"{name} (needs {method.needs.value})\n  {summary}")
        _print_fields("method", method)
        if method.tuned:
            tuned = (f"method.{field}={value}" for field, value in method.tuned.items())
            print(f"  As a rule, the default preset sets {', '.join(tuned)}")
        print()
    print("A preset may replace these defaults. A run's config.json holds the values it used.")


def _datasets() -> None:
    from unbraid.core.cache import data_home
    from unbraid.datasets.registry import BUILT_IN

    for name, (_, description) in BUILT_IN.items():
        print(f"{name:<18}{description}")
    print(f"\nSource files are kept in {data_home()}. Set UNBRAID_DATA to use another folder.")


def _experiments() -> None:
    from unbraid.studies.experiments import EXPERIMENTS

    for name, experiment in EXPERIMENTS.items():
        print(f"{name:<18}{experiment.source}\n{'':<18}on {', '.join(experiment.data)}")


def _settings() -> None:
    from unbraid.core.settings import Settings
    from unbraid.planning.config import RunConfig

    for group, field in RunConfig.model_fields.items():
        if isinstance(field.default, Settings):
            _print_fields(group, type(field.default))


def _print_fields(group: str, settings: "type[Settings]") -> None:
    for name, field in settings.model_fields.items():
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        assignment = f"{group}.{name}={'null' if field.default is None else field.default}"
        print(f"    {assignment:<38} {field.description or ''} {' | '.join(choices)}".rstrip())
