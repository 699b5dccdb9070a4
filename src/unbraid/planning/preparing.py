"""Splitting and preprocessing configured data, which gives all that training needs."""

from dataclasses import replace

from unbraid.core.errors import UnbraidError, recording
from unbraid.core.processes import processes
from unbraid.core.seeds import at_most
from unbraid.core.threads import cpu_setup, default_threads
from unbraid.data.dataset import Dataset
from unbraid.data.targets import with_targets
from unbraid.methods.base import Method, Recipe
from unbraid.modalities.base import Dotted
from unbraid.planning.config import RunConfig
from unbraid.planning.configuring import Setup, configure
from unbraid.planning.labels import training_classes, warn_of_spellings
from unbraid.planning.method_choice import MAX_SELECTED_CLASSES
from unbraid.planning.pair_terms import pair_term_defaults, refuse_copies
from unbraid.planning.plan import Plan
from unbraid.splits.splits import Split, apart_from, split_of
from unbraid.splits.splitters import Splitter

_MAX_FAST_EPOCHS, _MIN_FAST_STEPS = 80, 400
_MIN_CALIBRATED_ROWS = 300
_MANY_CLASSES = 100  # for more, only LDA is quick enough to cross-validate


def make_plan(dataset: Dataset, settings: Dotted, identity: str | None = None) -> Plan:
    """Calls `configure`, `split_data` and `prepare` in turn. The data set keeps their warnings."""
    with recording() as warnings:
        setup = configure(dataset, settings, identity)
        plan = prepare(setup, split_data(setup))
    return replace(plan, dataset=plan.dataset.warned(warnings))


def split_data(setup: Setup, splitter: Splitter | None = None) -> Split:
    """Gives the training rows and the held-out ones."""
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
    room = max(0, (config.data.max_train or len(dataset)) - len(split.train))
    plan = replace(plan, unlabelled=at_most(apart_from(dataset, setup.unlabelled, split), room))
    refuse_copies(plan)
    plan = replace(
        plan, config=config.updated(_left_open(pair_term_defaults(plan, setup.own), setup.own))
    )
    plan = replace(plan, half_blind=setup.half_blind, asks_to_draw="drawing.steps" in setup.chosen)
    return replace(plan, config=_checked(_settled(plan, setup), len(classes)))


def _settled(plan: Plan, setup: Setup) -> RunConfig:
    """Fills in the settings that were left open: the data's, classifier's, steps and drawing."""
    # This sizes the code, and only a checked method can say how much of that is content.
    config, chosen = plan.config.updated(_data_defaults(plan, setup)), setup.chosen
    changes = _left_open(_classifier_defaults(plan, config, chosen), chosen)
    if config.method.trains:
        changes |= _budget(plan, config.method, config.dotted() | changes, setup.own)
        if "drawing.steps" not in chosen and _swaps(config.method, len(plan.classes)):
            settings = config.dotted() | changes
            steps = plan.modality.drawing_steps(config.method, len(plan.classes), settings)
            changes["drawing.steps"] = steps
    return config.updated(changes)


def _left_open(defaults: Recipe, chosen: Dotted) -> Recipe:
    return {key: value for key, value in defaults.items() if key not in chosen}


def _data_defaults(plan: Plan, setup: Setup) -> Recipe:
    config, fitted = plan.config, Recipe()
    if config.preset == "fast":
        fitted = plan.modality.fast_defaults(plan, config.method, setup.chosen)
        factor = plan.modality.rate_factor(plan.format)
        fitted["training.learning_rate"] = factor * config.training.learning_rate
    if fitted.get("network.kind", config.network.kind) == "convolutional":
        from unbraid.training.devices import has_bfloat16, pick_device

        if has_bfloat16(pick_device(config.training.device)):
            fitted["training.precision"] = "bfloat16"
    fitted = _left_open(fitted, setup.chosen)
    # SOAP's axes would magnify the rounding between machines.
    is_soap = fitted.get("training.optimizer", config.training.optimizer) == "soap"
    if is_soap and processes() > 1 and "training.optimizer" not in setup.own:
        fitted["training.optimizer"] = "adam"
    return fitted


def _classifier_defaults(plan: Plan, config: RunConfig, chosen: Dotted) -> Recipe:
    """Lets the default methods select a classifier where they can, or else calibrate their own."""
    method, needed = config.method, len(plan.classes) - 1
    family = plan.modality.classifiers if needed < _MANY_CLASSES else "lda"
    selecting: Recipe = {"classifier.select": family, "classifier.steps": 3000}
    if not method.trains:
        if not plan.classes:
            return {"method.content_size": None}
        if chosen.get("classifier.select") == "none":
            raise UnbraidError("linear always selects its classifier. Leave classifier.select out.")
        usual = method.content or method.code_size // 2
        content, style = max(needed, usual), max(1, method.code_size - usual)
        return selecting | {"method.content_size": content, "method.code_size": content + style}
    if config.preset != "fast" or method.name != "clear-debiased":
        return {}
    short = max(0, needed - (method.content or 0))
    resizable = not {"method.code_size", "method.content_size"} & chosen.keys()
    suits = plan.modality.is_vector and config.network.own in ("none", "decoder")
    suits = suits and needed < MAX_SELECTED_CLASSES and (resizable or not short)
    if chosen.get("classifier.select", "all" if suits else "none") == "none":
        enough = len(plan.split.train) >= _MIN_CALIBRATED_ROWS
        return {"classifier.calibrate": enough and plan.dataset.targets is None}
    if short and resizable:
        selecting |= {"method.content_size": needed, "method.code_size": method.code_size + short}
    return selecting


def _budget(plan: Plan, method: Method, settings: Dotted, own: Dotted) -> Recipe:
    budget: Recipe = {"training.threads": settings["training.threads"] or default_threads()}
    for group in ("training", "classifier"):
        key, epochs = f"{group}.steps", settings[f"{group}.epochs"]
        rows = plan.autoencoded if group == "training" else plan.split.train
        per_epoch = max(1, len(rows) // settings[f"{group}.batch_size"])
        if epochs:
            budget[key] = max(1, round(epochs * per_epoch))
        elif settings["preset"] == "fast" and key not in own:
            # A small set is learned by heart long before the usual budget ends.
            enough = max(_MIN_FAST_STEPS, _MAX_FAST_EPOCHS * per_epoch)
            if group == "training":
                enough = max(enough, plan.modality.min_steps(plan.dataset, method))
            budget[key] = min(settings[key], enough)
    return budget


def _swaps(method: Method, classes: int) -> bool:
    return method.decodes and method.content is not None and classes > 1


def _checked(config: RunConfig, classes: int) -> RunConfig:
    method, content, needed = config.method, config.method.content or 0, classes - 1
    if config.classifier.select != "none" and content < needed:
        raise UnbraidError(
            f"classifier.select makes the content code, which needs {needed} dimension(s) here. "
            "Use a method that splits its code, with a method.content_size of at least that."
        )
    if not method.trains and content >= method.code_size:
        raise UnbraidError("method.content_size must be below method.code_size. Raise that.")
    if method.trains and config.drawing.steps and not _swaps(method, classes):
        raise UnbraidError(
            "drawing.steps trains on swaps between classes, so it needs labels and a method that "
            "splits its code, such as clear. Leave it out."
        )
    return config
