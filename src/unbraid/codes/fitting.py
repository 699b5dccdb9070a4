"""Training the networks of a planned run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from unbraid.codes.batches import Take, batches_for, resident
from unbraid.codes.building import CustomNetworks, build_model, renderer_for, with_regressor
from unbraid.codes.content import Content
from unbraid.codes.head import fit_head
from unbraid.codes.model import CodeModel, encoding_on, is_exact
from unbraid.codes.supervision_errors import explaining_needs
from unbraid.core.errors import UnbraidError, log, warn
from unbraid.core.grouping import means_by
from unbraid.core.processes import processes
from unbraid.core.seeds import at_most, stream
from unbraid.methods.autoencoding import with_further_samples
from unbraid.modalities.renderer import Budget, Trained
from unbraid.modalities.settings import DrawingSettings
from unbraid.networks.model import Model
from unbraid.networks.operators import TransportOperators
from unbraid.planning.labelling import Labelling, setting_aside
from unbraid.planning.plan import Plan
from unbraid.sites.model import Predictor
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.predicting.classifier import calibrated
from unbraid.sites.predicting.regressor import fit_regressor
from unbraid.training.devices import pick_device, room_on
from unbraid.training.loop import Batches, train
from unbraid.training.state import History

_MEASURED_ROWS = 50_000
_STARTING_PAIRS = 256  # that transport operators are first fitted to


def fit_networks(
    plan: Plan,
    labelling: Labelling | None,
    scorer: Scorer | None,
    on_start: Callable[[], Path] | None,
    own: CustomNetworks | None,
) -> tuple[CodeModel, Labelling | None]:
    """Trains the networks around the `scorer`, if one was selected, or else calibrates their own.

    `on_start` is called once every check has passed, and names the checkpoint.
    """
    config, drawing, regresses = plan.config, plan.config.drawing, plan.dataset.targets is not None
    model, head = build_model(config, plan.format, len(plan.classes), own)
    plan.modality.pretrain(model["encoder"], config.data)
    if labelling and config.classifier.calibrate and not scorer:
        labelling = setting_aside(plan, labelling)
    batches = batches_for(plan, labelling, _kept_on_device(plan))
    checkpoint = on_start() if on_start else None
    model = with_regressor(model, config) if regresses else model
    if labelling and scorer:
        _fix_content(plan, labelling, scorer, model)
    for network in model.values():
        if isinstance(network, TransportOperators):  # or it and the encoder wait for each other
            steps = range(1 + _STARTING_PAIRS // config.training.batch_size)
            network.fit(
                torch.cat([batches(n).x.unflatten(0, (2, -1)) for n in steps], 1).flatten(0, 1)
            )
    history = _train(plan, model, batches, checkpoint)
    if labelling and not scorer:
        labelling = _fit_predictor(plan, labelling, model, head)
    renderer = renderer_for(config, plan.format).fit(
        plan,
        Trained(model, config.method.content, bool(labelling and labelling.groups.cross_classes)),
        Budget(drawing.steps, config.seed, config.training.device, drawing.perceptual_model),
    )
    exact, device = is_exact(config, plan.format), config.training.device
    return CodeModel(config.method, model, renderer, history, exact, device=device), labelling


def with_possible_drawing(plan: Plan) -> Plan:
    """Leaves out a drawing stage that lacks its pretrained model, unless it was asked for."""
    drawing, refiner = plan.config.drawing, plan.modality.refiner
    try:
        if drawing.steps and refiner:
            refiner.require(drawing)
    except UnbraidError as error:
        if plan.asks_to_draw or drawing != DrawingSettings(steps=drawing.steps):
            raise
        warn(f"{error} This run goes on without drawn swaps.")
        return replace(plan, config=plan.config.updated({"drawing.steps": 0}))
    return plan


def _train(plan: Plan, model: Model, batches: Batches, checkpoint: Path | None) -> History:
    method, settings, count = plan.config.method, plan.config.training, processes()
    log.info(
        f"Training {method.name} on {len(plan.autoencoded):,} samples, "
        f"{settings.steps:,} steps" + f", over {count} processes" * (count > 1)
    )
    if plan.dataset.has_sites and not method.debiasing:
        log.info(f"{method.name} uses the sites to score and to harmonise, and not in training")
    phases, seed = method.phases(), plan.config.seed
    if share := len(plan.unlabelled) / len(plan.autoencoded):
        phases = with_further_samples(method, share)
    with explaining_needs(method, model, batches):
        return train(model, phases, batches, settings, seed, checkpoint, together=count > 1)


def _kept_on_device(plan: Plan) -> Take | None:
    """Converts the training rows once, where that pays. On a CPU, pixels convert quickly."""
    training, rows = plan.config.training, plan.autoencoded
    device = pick_device(training.device)
    quick = device.type == "cpu" and plan.modality.converts_quickly
    if quick or 2 * training.steps * training.batch_size < len(rows):
        return None
    return resident(plan.inputs, rows, device, room_on(device))


def _fix_content(plan: Plan, labelling: Labelling, scorer: Scorer, model: Any) -> None:
    """Copies the scorer into the content code, and lets the classifier read its logits back."""
    places = at_most(np.arange(len(labelling.rows)), _MEASURED_ROWS)
    rows, y = labelling.rows[places], labelling.labels[places]
    outputs = Predictor(None, scorer, None).of_rows(plan.inputs, rows).outputs
    content = Content.fit(outputs, model["classifier"].in_features)
    model["encoder"].adopt(content.of(scorer))
    weight, bias = content.back, content.centre
    if plan.dataset.targets is not None:  # the logits of its ranges, if the error is normal
        targets = plan.dataset.targets[rows] - content.centre
        means = means_by(targets[:, None], y, len(plan.classes))[:, 0]
        errors = np.square(outputs[:, 0] - content.centre - means[y]).mean()
        slopes = means / (errors + 1e-3 * targets.var())
        weight, bias = weight * slopes, -slopes * means / 2
    model["classifier"].load_state_dict(
        {"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)}
    )


@torch.no_grad()
def _contents(plan: Plan, model: Model, x: Any) -> np.ndarray:
    return model.encode(torch.as_tensor(x)).mean[:, : plan.config.method.content].numpy()


def _fit_predictor(
    plan: Plan, labelling: Labelling, model: Any, head: nn.Module | None
) -> Labelling:
    """Fits whatever predicts from the frozen content, and gives offsets that suit it."""
    config = plan.config
    encode = partial(_contents, plan, encoding_on(config.training.device, model))
    if head:
        known = plan.inputs.vectors(labelling.rows, encode), labelling.labels
        codes, y, offsets = map(torch.from_numpy, (*known, labelling.offsets[labelling.members]))
        fit_head(head, codes, y, offsets, config.classifier, config.seed)
        model["classifier"] = head
    if plan.dataset.targets is not None:
        model["regressor"].adopt(fit_regressor(plan, labelling.rows, encode)[0])
    rows, *known_aside = labelling.set_aside
    if not len(rows):
        return labelling
    rng = stream(config.seed, "calibration")

    def elsewhere(x: np.ndarray) -> np.ndarray:
        """Encodes samples as another site might show them. On easy ones any model is sure."""
        return encode(plan.modality.varied(torch.from_numpy(x), plan.format, config.data, rng))

    with torch.no_grad():
        logits = model["classifier"](torch.from_numpy(plan.inputs.vectors(rows, elsewhere))).numpy()
    scale, labelling = calibrated(labelling, logits, *known_aside)
    for parameter in [*model["classifier"].modules()][-1].parameters():
        parameter.data *= scale
    return labelling
