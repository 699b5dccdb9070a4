"""From data and the user's settings to a checked config."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError, optional, warn
from unbraid.core.processes import processes
from unbraid.core.supervision import Needs
from unbraid.data.dataset import MISSING, Dataset
from unbraid.data.fingerprint import fingerprint
from unbraid.methods.base import Method, PresetContext, Recipe, is_built_in
from unbraid.methods.registry import method_named
from unbraid.modalities.base import Dotted, Modality
from unbraid.modalities.registry import modality_for
from unbraid.planning.config import RunConfig, config_from, setting_names
from unbraid.planning.labels import with_usable_sites
from unbraid.planning.method_choice import default_method, matched
from unbraid.planning.presets import preset_recipe
from unbraid.splits.pairs import factor_levels

_PAIRED = (Needs.PAIRS, Needs.NAMED_PAIRS)


@dataclass(frozen=True)
class Setup:
    """The usable samples, and the settings that are known before they are split.

    Attributes:
        chosen: the settings that the user or the method chose, which no default may replace.
        own: those that the user chose.
        fingerprint: of the data as it was given.
        unlabelled: the rows that were left out only for want of a label, if the method decodes.
        half_blind: the samples are photographs, and get no backbone.
    """

    dataset: Dataset
    modality: Modality[Any]
    config: RunConfig
    chosen: Dotted
    own: Dotted
    fingerprint: str
    unlabelled: np.ndarray
    half_blind: bool = False


def configure(dataset: Dataset, settings: Dotted, identity: str | None = None) -> Setup:
    """Merges the settings of preset, modality, method and user, each overruling those before.

    `settings` are the user's, such as {"method.name": "clear", "training.steps": 500}.
    `identity` is the data's fingerprint, where the caller has it already.
    """
    settings = {"method.name": default_method(dataset, settings), **settings}
    if settings.get("data.backbone") == "none":
        settings["data.backbone"] = None
    identity, method = identity or fingerprint(dataset), method_named(settings["method.name"])
    modality = modality_for(dataset.samples, settings)
    dataset = with_usable_sites(matched(usable := modality.usable(dataset), method))
    asked = _method_recipe(method, modality, preset_context(dataset, settings))
    if asked.get("data.backbone") and "data.backbone" not in settings:  # it decides the modality
        settings["data.backbone"] = asked["data.backbone"]
        modality = modality_for(dataset.samples, settings)
    context = preset_context(dataset, settings)
    of_kind = modality.defaults(context, dataset.samples, settings)
    of_kind = {key: of_kind[key] for key in of_kind.keys() & setting_names(method)}
    of_method = _method_recipe(method, modality, replace(context, set_by_kind=frozenset(of_kind)))
    recipe = preset_recipe(context, dataset.source) | of_kind | of_method
    config = config_from(recipe | _implied(dataset, method, context, settings) | settings)
    _check(config, modality)
    _warn_of_ignored(config, context)
    if not method.trains and (steps := config.training.steps) != recipe.get(
        "training.steps", steps
    ):
        warn(f"training.steps has no effect here, since {method.name} trains no network.")
    if config.classifier.select != "none" and dataset.labels is None:
        raise UnbraidError("classifier.select needs labels, and this data has none. Leave it out.")
    # A method's code size is a budget, within which the data still decides the content's share.
    chosen = {key: of_method[key] for key in of_method.keys() - {"method.code_size"}} | settings
    half_blind = modality.are_photographs(dataset.samples)
    spare = np.zeros(len(dataset), bool)
    if usable.labels and method.decodes and (method.needs is Needs.LABELS or not method.trains):
        spare[usable.rows] = usable.labels.numbers[usable.rows] == MISSING
    both = spare | np.isin(np.arange(len(dataset)), dataset.rows)
    dataset = modality.decode(replace(dataset, included=both), config.data)
    unlabelled, dataset = dataset.rows[spare[dataset.rows]], dataset.without(spare)
    return Setup(dataset, modality, config, chosen, settings, identity, unlabelled, half_blind)


def preset_context(dataset: Dataset, settings: Dotted) -> PresetContext:
    """Gathers what the presets may depend on. `settings` must name the method."""
    needs = method_named(settings["method.name"]).needs
    named = {key: value for key, value in settings.items() if key in ("method.name", "preset")}
    modality = modality_for(dataset.samples, settings)
    return PresetContext(
        config_from(named).preset,
        by_class=needs is Needs.LABELS or (dataset.labels is not None and needs not in _PAIRED),
        small=modality.is_small(dataset.samples),
        factors=factor_levels(dataset, dataset.rows).shape[1] if dataset.factors else 0,
        kind=modality.kind,
        chosen=settings,
        on_pixels=modality.on_pixels,
    )


def _method_recipe(method: type[Method], modality: Modality[Any], context: PresetContext) -> Recipe:
    """Gives the method's one recipe for all kinds of data, less what this kind cannot take."""
    recipe = method.recipe(context)
    unsuitable = dict(modality.validate(recipe))
    return {key: value for key, value in recipe.items() if key not in unsuitable}


def _implied(
    dataset: Dataset, method: type[Method], context: PresetContext, settings: Dotted
) -> Recipe:
    """Gives the settings that the sites, the pairs, or the user's own steps, settle."""
    groups = ("training", "classifier")
    implied: Recipe = {f"{group}.epochs": None for group in groups if f"{group}.steps" in settings}
    if not method.trains and dataset.factors is None:  # only factors need rows held out to score
        implied["data.held_out"] = 0
    if dataset.has_sites and "groups" in method.model_fields:
        implied["method.groups"] = "given"
    if dataset.pairs is not None and dataset.pairs.changes is not None:
        implied["pairs.k"] = int(dataset.pairs.changes.max())
    elif method.needs in _PAIRED and context.preset == "paper" and context.factors > 1:
        implied["pairs.k"] = context.factors - 1
    return implied


def _warn_of_ignored(config: RunConfig, context: PresetContext) -> None:
    """Warns of settings without effect, or whoever varies one would think that it never has any."""
    method = type(config.method)
    if not is_built_in(method):  # a subclass may put any setting to a use of its own
        return
    # A resumed run names every setting, so it is the value that tells what a user changed.
    recipe = method.recipe(replace(context, chosen={}))
    for name, reason in config.method.ignored_settings(config.pairs.k).items():
        default = method.model_fields[name].default
        if getattr(config.method, name) not in (default, recipe.get(f"method.{name}", default)):
            warn(f"method.{name} has no effect here, since {reason}.")


def _check(config: RunConfig, modality: Modality[Any]) -> None:
    for _, reason in modality.validate(config.dotted()):
        raise UnbraidError(f"{reason}. Leave it out.")
    if not config.method.trains:
        if not modality.is_linear:
            raise UnbraidError(f"linear is for tables, and not {modality.called}. Leave it out.")
        return
    from unbraid.training.devices import pick_device  # and with it PyTorch

    on_cuda = pick_device(config.training.device).type == "cuda"
    if config.training.cuda_graph and (not on_cuda or processes() > 1):
        raise UnbraidError("training.cuda_graph needs one process on a CUDA device. Leave it out.")
    if config.training.tensorboard:
        optional("tensorboard", "tensorboard", "training.tensorboard")
