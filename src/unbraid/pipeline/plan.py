"""From data and the user's settings to everything that training needs. All checks happen here."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from unbraid.core.batch import Needs
from unbraid.core.errors import UnbraidError, warn
from unbraid.core.extras import optional
from unbraid.core.seeds import at_most
from unbraid.data.dataset import Dataset, Samples
from unbraid.data.inputs import Inputs
from unbraid.data.texts import without_empty
from unbraid.methods.base import PresetContext
from unbraid.methods.registry import method_named
from unbraid.modalities.embedding.format import side_for
from unbraid.modalities.formats import Format, Kind, kind_of
from unbraid.modalities.image.format import source_size
from unbraid.networks.windowed import fits_window
from unbraid.pipeline.matching import default_method, matched, training_classes
from unbraid.pipeline.preprocessing import check_fit, fit_format, readable
from unbraid.pipeline.presets import kind_recipe, preset_recipe
from unbraid.readers.picture_files import PictureFiles
from unbraid.runs.config import RunConfig, config_from, setting_names
from unbraid.runs.fingerprint import fingerprint
from unbraid.runs.schema import from_saved
from unbraid.splits.pairs import factor_levels
from unbraid.splits.splits import Split, split_rows
from unbraid.training import distributed
from unbraid.training.devices import cpu_setup, default_threads, has_bfloat16, pick_device

_PAIRED = (Needs.PAIRS, Needs.NAMED_PAIRS)
_WIDEST_AT_FULL_RATE = 2000  # at 20,000 columns the full rate diverges
_SMALL_AREA = 32 * 32
_MAX_FAST_EPOCHS, _MIN_FAST_STEPS = 80, 400


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    dataset: Dataset
    split: Split
    format: Format
    inputs: Inputs
    classes: tuple[str, ...]
    fingerprint: str
    samples_as_read: Samples  # `dataset` holds picture files decoded


def preset_context(dataset: Dataset, settings: Mapping[str, Any]) -> PresetContext:
    """What the presets may depend on. `settings` must name the method."""
    needs = method_named(settings["method.name"]).needs
    named = {key: value for key, value in settings.items() if key in ("method.name", "preset")}
    kind = kind_of(dataset.samples, settings.get("data.backbone") not in (None, "null"))
    return PresetContext(
        config_from(named).preset,
        by_class=needs is Needs.LABELS or (dataset.labels is not None and needs not in _PAIRED),
        small=_area(dataset, kind) <= _SMALL_AREA,
        factors=factor_levels(dataset, dataset.rows).shape[1] if dataset.factors else 0,
        kind=kind,
    )


def _area(dataset: Dataset, kind: Kind) -> int:
    return math.prod(source_size(dataset.samples)) if kind in ("pictures", "features") else 0


def requested_config(dataset: Dataset, settings: Mapping[str, Any]) -> RunConfig:
    """The preset, then the method's recipe, then the user's dotted settings."""
    named = {"method.name": default_method(dataset), **settings}
    method, context = method_named(named["method.name"]), preset_context(dataset, named)
    kind, area = context.kind, _area(dataset, context.kind)
    recipe = preset_recipe(context, dataset.source) | from_saved("settings", method.recipe(context))
    known = setting_names(method)
    recipe |= {k: v for k, v in kind_recipe(context, area**0.5).items() if k in known}
    if dataset.pairs is not None and dataset.pairs.changes is not None:
        recipe["pairs.k"] = int(dataset.pairs.changes.max())
    elif method.needs in _PAIRED and context.preset == "paper" and context.factors > 1:
        recipe["pairs.k"] = context.factors - 1
    for group in ("training", "classifier"):
        if f"{group}.steps" in named:
            recipe[f"{group}.epochs"] = None
    config = config_from(recipe | named)
    check_fit(config, kind)
    on_cuda = pick_device(config.training.device).type == "cuda"
    if config.training.cuda_graph and (not on_cuda or distributed.processes() > 1):
        raise UnbraidError("training.cuda_graph needs one process on a CUDA device. Leave it out.")
    if config.training.tensorboard:
        optional("tensorboard", "tensorboard", "training.tensorboard")
    return config


def make_plan(dataset: Dataset, settings: Mapping[str, Any], identity: str | None = None) -> Plan:
    """`settings` are dotted, such as {"method.name": "clear", "training.steps": 500}.

    `identity` is the data's fingerprint, where the caller has it already.
    """
    settings = from_saved("settings", settings)
    name = settings.get("method.name", default_method(dataset))
    identity = identity or fingerprint(dataset)
    dataset = matched(without_empty(dataset), method_named(name))
    config = requested_config(dataset, settings)
    kind = kind_of(dataset.samples, bool(config.data.backbone))
    if kind == "features" and "data.side" not in settings:
        side = side_for(str(config.data.backbone), config.data.side)
        config = config.updated({"data.side": side})
    as_read = dataset.samples
    from_files = isinstance(as_read, PictureFiles)
    dataset = readable(dataset, config, kind)
    split = split_rows(dataset, config.data.held_out, config.seed, config.data.max_train)
    classes = training_classes(dataset.labels, split.train) if dataset.labels else ()
    held = dataset.labels[split.held_out].present if dataset.labels else classes
    if classes and len(split.held_out) and not set(held) & set(classes):
        warn(
            "No held-out sample has a class from training, so a share of the training part is "
            "held out."
        )
        dataset = replace(dataset, parts=None).only(split.train)
        split = split_rows(dataset, config.data.held_out, config.seed)
    with cpu_setup(config.training.threads):
        format_, inputs = fit_format(dataset, split, config, kind, from_files)
    plan = Plan(config, dataset, split, format_, inputs, classes, identity, as_read)
    return replace(plan, config=config.updated(_fitted_to_data(plan, settings)))


def _fitted_to_data(plan: Plan, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that follow from the training samples, unless the user chose them."""
    config, dataset, count = plan.config, plan.dataset, len(plan.split.train)
    fitted: dict[str, Any] = {"training.threads": config.training.threads or default_threads()}
    for group, settings in (("training", config.training), ("classifier", config.classifier)):
        per_epoch = max(1, count // settings.batch_size)
        if settings.epochs:
            fitted[f"{group}.steps"] = max(1, round(settings.epochs * per_epoch))
        elif config.preset == "fast" and f"{group}.steps" not in chosen:
            # A small set is learned by heart long before the usual budget ends.
            enough = max(_MIN_FAST_STEPS, _MAX_FAST_EPOCHS * per_epoch)
            fitted[f"{group}.steps"] = min(settings.steps, enough)
    sized = {"method.code_size", "method.content_size"} & set(chosen)
    of_table = plan.format.kind == "table" and config.preset == "fast" and plan.classes
    if of_table and hasattr(config.method, "content_size") and not sized:
        # With room to spare the content takes in the site, and swaps then change nothing.
        fitted["method.content_size"] = min(len(plan.classes) + 2, config.method.code_size // 2)
    if plan.format.kind == "table" and config.preset == "fast":
        # Adam moves every weight alike, so the first layer's step grows with the columns.
        rate = config.training.learning_rate * min(1, _WIDEST_AT_FULL_RATE / plan.format.shape[0])
        fitted["training.learning_rate"] = chosen.get("training.learning_rate", rate)
    by_factor = dataset.factors is not None or dataset.pairs is not None
    open_choice = (
        config.preset == "fast" and plan.format.kind == "pictures" and "network.kind" not in chosen
    )
    if open_choice and by_factor and config.method.needs is not Needs.LABELS:
        lone_object = fits_window(plan.inputs.take(at_most(plan.split.train, 500)))
        fitted["network.kind"] = "windowed" if lone_object else "mlp"
        fitted["network.width"] = chosen.get("network.width", 8 if lone_object else 16)
    device, kind = (
        pick_device(config.training.device),
        fitted.get("network.kind", config.network.kind),
    )
    if kind == "convolutional" and has_bfloat16(device):
        fitted["training.precision"] = chosen.get("training.precision", "bfloat16")
    return fitted
