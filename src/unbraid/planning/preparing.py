"""Splitting and preprocessing configured data, which gives all that training needs."""

from dataclasses import replace

from unbraid.core.errors import UnbraidError, recording
from unbraid.core.processes import processes
from unbraid.core.threads import cpu_setup, default_threads
from unbraid.data.dataset import Dataset
from unbraid.data.targets import with_targets
from unbraid.methods.base import Recipe
from unbraid.modalities.base import Dotted
from unbraid.planning.config import RunConfig
from unbraid.planning.configuring import Setup, configure
from unbraid.planning.labels import training_classes, warn_of_spellings
from unbraid.planning.method_choice import MAX_SELECTED_CLASSES
from unbraid.planning.plan import Plan
from unbraid.splits.splits import Split, split_of
from unbraid.splits.splitters import Splitter

_MAX_FAST_EPOCHS, _MIN_FAST_STEPS = 80, 400
_MIN_CALIBRATED_ROWS = 300
_MANY_CLASSES = 100  # for more, only LDA is quick enough to cross-validate


def make_plan(dataset: Dataset, settings: Dotted, identity: str | None = None) -> Plan:
    """`configure`, `split_data` and `prepare` in turn. The data set keeps their warnings."""
    with recording() as warnings:
        setup = configure(dataset, settings, identity)
        plan = prepare(setup, split_data(setup))
    return replace(plan, dataset=plan.dataset.warned(warnings))


def split_data(setup: Setup, splitter: Splitter | None = None) -> Split:
    """The training rows and the held-out ones."""
    data, seed = setup.config.data, setup.config.seed
    return split_of(setup.dataset, data.held_out, seed, data.max_train, splitter)


def prepare(setup: Setup, split: Split) -> Plan:
    """Fits the preprocessing to the training rows, and settles the settings that follow."""
    dataset, modality, config = setup.dataset, setup.modality, setup.config
    warn_of_spellings(dataset)
    if dataset.targets is not None:  # the held-out targets must not decide the ranges
        dataset = with_targets(dataset, dataset.targets, split.train)
    classes = training_classes(dataset.labels, split.train) if dataset.labels else ()
    with cpu_setup(config.training.threads):
        format_, inputs = modality.fit(dataset.samples, split, config.data, config.training.device)
    plan = Plan(dataset, split, format_, inputs, classes, modality, config, setup.fingerprint)
    plan = replace(plan, half_blind=setup.half_blind, asks_to_draw="drawing.steps" in setup.chosen)
    fitted = _fitted_defaults(plan, setup.chosen)
    open_ = {key: value for key, value in fitted.items() if key not in setup.chosen}
    if _needs_adam(config) and "training.optimizer" not in setup.own:
        open_["training.optimizer"] = "adam"
    plan = replace(plan, config=config.updated(open_))
    plan = replace(plan, config=plan.config.updated(_classifier_defaults(plan, setup.chosen)))
    needed = len(classes) - 1
    if plan.config.classifier.select != "none" and (plan.config.method.content or 0) < needed:
        raise UnbraidError(
            f"classifier.select makes the content code, which needs {needed} dimension(s) here. "
            "Use a method that splits its code, with a method.content_size of at least that."
        )
    if not config.method.trains:
        if (plan.config.method.content or 0) >= plan.config.method.code_size:
            raise UnbraidError("method.content_size must be below method.code_size. Raise that.")
        return plan
    plan = replace(plan, config=plan.config.updated(_budget(plan, setup.own)))
    return replace(plan, config=plan.config.updated(_drawing(plan, setup.chosen)))


def _needs_adam(config: RunConfig) -> bool:
    """A graph cannot record SOAP, and its axes would magnify the rounding between machines."""
    return config.training.cuda_graph or processes() > 1


def _fitted_defaults(plan: Plan, chosen: Dotted) -> Recipe:
    config, fitted = plan.config, Recipe()
    if config.preset == "fast":
        fitted = plan.modality.fast_defaults(plan, config.method, chosen)
        factor = plan.modality.rate_factor(plan.format)
        fitted["training.learning_rate"] = factor * config.training.learning_rate
    if fitted.get("network.kind", config.network.kind) == "convolutional":
        from unbraid.training.devices import has_bfloat16, pick_device

        if has_bfloat16(pick_device(config.training.device)):
            fitted["training.precision"] = "bfloat16"
    return fitted


def _classifier_defaults(plan: Plan, chosen: Dotted) -> Recipe:
    """The default method selects its classifier where it can, and otherwise calibrates its own."""
    config, method, needed = plan.config, plan.config.method, len(plan.classes) - 1
    if not method.trains:
        return _linear_defaults(plan, chosen)
    if config.preset != "fast" or method.name != "clear-debiased":
        return {}
    recipe, short = Recipe(), max(0, needed - (method.content or 0))
    resizable = not {"method.code_size", "method.content_size"} & chosen.keys()
    suits = plan.modality.is_vector and config.network.own in ("none", "decoder")
    suits = suits and needed < MAX_SELECTED_CLASSES and (resizable or not short)
    if chosen.get("classifier.select", "all" if suits else "none") == "none":
        enough = len(plan.split.train) >= _MIN_CALIBRATED_ROWS
        recipe["classifier.calibrate"] = enough and plan.dataset.targets is None
    else:
        family = plan.modality.classifiers if needed < _MANY_CLASSES else "lda"
        recipe |= {"classifier.select": family, "classifier.steps": 3000}
        if short and resizable:
            recipe |= {"method.content_size": needed, "method.code_size": method.code_size + short}
    return {key: value for key, value in recipe.items() if key not in chosen}


def _linear_defaults(plan: Plan, chosen: Dotted) -> Recipe:
    method, needed = plan.config.method, len(plan.classes) - 1
    if not plan.classes:
        return {"method.content_size": None}
    if chosen.get("classifier.select") == "none":
        raise UnbraidError("linear always selects its classifier. Leave classifier.select out.")
    content = max(needed, method.content or method.code_size // 2)
    family = plan.modality.classifiers if needed < _MANY_CLASSES else "lda"
    recipe: Recipe = {"classifier.select": family, "classifier.steps": 3000}
    style = max(1, method.code_size - (method.content or method.code_size // 2))
    recipe |= {"method.content_size": content, "method.code_size": content + style}
    return {key: value for key, value in recipe.items() if key not in chosen}


def _budget(plan: Plan, own: Dotted) -> Recipe:
    config = plan.config
    budget: Recipe = {"training.threads": config.training.threads or default_threads()}
    for group, settings in (("training", config.training), ("classifier", config.classifier)):
        per_epoch = max(1, len(plan.split.train) // settings.batch_size)
        if settings.epochs:
            budget[f"{group}.steps"] = max(1, round(settings.epochs * per_epoch))
        elif config.preset == "fast" and f"{group}.steps" not in own:
            # A small set is learned by heart long before the usual budget ends.
            enough = max(_MIN_FAST_STEPS, _MAX_FAST_EPOCHS * per_epoch)
            if group == "training":
                enough = max(enough, plan.modality.min_steps(plan.dataset, config.method))
            budget[f"{group}.steps"] = min(settings.steps, enough)
    return budget


def _drawing(plan: Plan, chosen: Dotted) -> Recipe:
    config, method = plan.config, plan.config.method
    swaps = method.decodes and method.content is not None and len(plan.classes) > 1
    if config.drawing.steps and not swaps:
        raise UnbraidError(
            "drawing.steps trains on swaps between classes, so it needs labels and a method that "
            "splits its code, such as clear. Leave it out."
        )
    if "drawing.steps" in chosen or not swaps:
        return {}
    steps = plan.modality.drawing_steps(method, len(plan.classes), config.dotted())
    return {"drawing.steps": steps}
