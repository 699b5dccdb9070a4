"""Giving the methods of a study one network and likelihood, and listing what still differs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from unbraid.core.supervision import Needs
from unbraid.data.dataset import Dataset
from unbraid.methods.base import Method, declared_fields, is_built_in
from unbraid.methods.registry import all_methods, method_named
from unbraid.planning.config import RunConfig
from unbraid.planning.configuring import preset_context
from unbraid.studies.jobs import Result

_SIZES = {"method.code_size", "method.content_size"}
_MATCHED = ("network.", "data.side", "data.square", "method.reconstruction", *_SIZES)
_LISTED = (*_MATCHED, "data.", "pairs.", "training.", "method.augment")
_UNLISTED = ("training.threads", "training.tensorboard", "training.epochs")


def precedence(name: str) -> tuple[object, ...]:
    """Sorts first the method whose network the others get, whatever the order of --methods."""
    method = method_named(name)
    return (
        method.needs is Needs.NAMED_PAIRS,  # its code has one block a factor, which suits no other
        method.needs is not Needs.LABELS,
        list(all_methods()).index(name) if is_built_in(method) else math.inf,
        name,
    )


def matched_settings(
    config: RunConfig, chosen: Mapping[str, Any], dataset: Dataset, others: Sequence[RunConfig]
) -> dict[str, Any]:
    """Gives what must change in `config` to match `others`, which come in order of precedence.

    A setting stays if the user has `chosen` it, or if the method asks for it itself.
    """
    method = type(config.method)
    asked = {*chosen, *method.recipe(preset_context(dataset, chosen)), *_declared(method)}
    asked |= _SIZES if asked & _SIZES else set()
    asked.add("network.frequencies")  # they suit only a code with one dimension a factor
    usual: dict[str, Any] = {}
    for other in others:
        theirs = other.dotted()
        if usual.get("method.code_size", other.method.code_size) != other.method.code_size:
            theirs.pop("method.content_size", None)
        usual = theirs | usual
    matched = {
        key: usual[key]
        for key, value in config.dotted().items()
        if key.startswith(_MATCHED) and key not in asked and usual.get(key, value) != value
    }
    if _SIZES & matched.keys():  # once either is set, the other no longer follows from the data
        matched |= {key: usual[key] for key in _SIZES & config.dotted().keys() & usual.keys()}
    return matched


def unlike_settings(saved: RunConfig, planned: RunConfig) -> list[str]:
    """Lists the network, classifier and recipe settings in which two runs of one method differ."""
    old, new = saved.dotted(), planned.dotted()
    compared = (*_MATCHED, "classifier.select", "classifier.calibrate")
    compared += ("training.optimizer", "method.sparsity", "method.temperature")
    compared += ("method.invariance", "method.operators")
    compared += ("method.warm_up",) if new.get("method.isf") else ()
    return [key for key in new if key.startswith(compared) and old[key] != new[key]]


def _declared(method: type[Method]) -> set[str]:
    """Gives the settings to which the method gives a default of its own."""
    shared = ("unbraid.methods.base", "unbraid.methods.autoencoding")
    own = [base for base in method.__mro__ if base.__module__ not in shared]
    return {f"method.{name}" for name in declared_fields(own)}


def differences(results: Sequence[Result]) -> dict[str, dict[str, list[str]]]:
    """Gives the values of each setting in which the methods' runs differed, and who had each."""
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for result in results:
        for key, value in result.config.items():
            if key.startswith(_LISTED) and key not in _UNLISTED:
                values[key][result.job.method].add("unset" if value is None else str(value))
    found: dict[str, dict[str, list[str]]] = {}
    for key, by_method in values.items():
        methods = defaultdict(list)
        for method, had in by_method.items():
            methods[" or ".join(sorted(had))].append(method)
        if len(methods) > 1 or (key.startswith(_MATCHED) and max(map(len, by_method.values())) > 1):
            found[key] = methods
    return found
