"""Training a planned run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from unbraid.codes.batches import batches_for
from unbraid.codes.building import CustomNetworks, build_model, renderer_for, with_regressor
from unbraid.codes.head_base import Head
from unbraid.codes.supervision_errors import explaining_needs
from unbraid.core.errors import UnbraidError, log, warn
from unbraid.core.seeds import at_most
from unbraid.core.supervision import Needs
from unbraid.data.inputs import Inputs
from unbraid.data.targets import cuts_of
from unbraid.modalities.renderer import Budget, Trained
from unbraid.modalities.settings import DrawingSettings
from unbraid.networks.model import Model
from unbraid.planning.labelling import Labelling, fit_label_offsets, setting_aside
from unbraid.planning.plan import Plan
from unbraid.runs.fingerprint import sample_hashes
from unbraid.runs.held_out import pack_held_out, unpack_held_out
from unbraid.runs.rehearsing import rehearsed
from unbraid.runs.run import DataRecord, Run
from unbraid.runs.site_models import harmonized_table, site_models
from unbraid.sites.auditing.assessing import assess
from unbraid.sites.predicting.classifier import calibrate_network, select_classifier
from unbraid.sites.predicting.regressor import fit_regressor, select_regressor
from unbraid.splits.splits import units_of
from unbraid.splits.splitters import StratifiedHoldOut
from unbraid.training import distributed
from unbraid.training.devices import cpu_setup, pick_device, room_on
from unbraid.training.loop import Batches, train
from unbraid.training.state import History

_STAND_INS = 2000  # training samples to score and show when none is held out


def record_of(plan: Plan) -> DataRecord:
    """What the run's data.json will hold."""
    return DataRecord(
        source=Path(plan.dataset.source).name or plan.dataset.source,
        warnings=plan.dataset.told_warnings,
        fingerprint=plan.fingerprint,
        format=plan.format,
        classes=plan.classes,
        label_type=plan.dataset.labels.value_type if plan.dataset.labels else "text",
        columns=plan.dataset.columns,
        missing_codes=plan.dataset.missing_codes,
        cuts=()
        if (targets := plan.dataset.targets) is None
        else cuts_of(targets[plan.split.train]),
    )


def fit(
    plan: Plan, on_start: Callable[[], Path] | None = None, own: CustomNetworks | None = None
) -> Run:
    """`on_start` is called once every check has passed, and names the checkpoint."""
    plan = _with_possible_drawing(plan)
    config, selects, selected = plan.config, plan.config.classifier.select != "none", None
    with cpu_setup(config.training.threads):
        model, head = build_model(config, plan.format, len(plan.classes), own)
        labelling = fit_label_offsets(plan)
        if labelling and config.classifier.calibrate and not selects:
            labelling = setting_aside(plan, labelling)
        batches = batches_for(plan, labelling, _training_inputs(plan))
        table = harmonized_table(plan)
        checkpoint = on_start() if on_start else None
        if regresses := plan.dataset.targets is not None:
            model = with_regressor(model, config)
        if labelling and selects and regresses:
            select_regressor(plan, labelling, model)
        elif labelling and selects:
            selected, labelling = select_classifier(plan, labelling, model)
        parts: dict[str, Any] = {"history": _train(plan, model, batches, checkpoint)}
        if labelling:
            if head:
                _fit_head(head, model, plan, labelling)
                model["classifier"] = head.module
            if len(labelling.set_aside[0]):
                labelling = calibrate_network(plan, labelling, model)
            if regresses and not selects:
                fit_regressor(plan, labelling, model)
            parts["assessment"] = assess(plan, labelling, model, selected)
        run = Run(config, record_of(plan), model, parts | _parts(plan, labelling, model))
        parts = rehearsed(plan, run, labelling.rows, selected) if labelling else {}
        return replace(run, parts={**run.parts, **parts, **site_models(plan, run, table)})


def _with_possible_drawing(plan: Plan) -> Plan:
    """A drawing stage that lacks its pretrained model is left out, unless it was asked for."""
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
    method, settings, count = plan.config.method, plan.config.training, distributed.processes()
    log.info(
        f"Training {method.name} on {len(plan.split.train):,} samples, "
        f"{settings.steps:,} steps" + f", over {count} processes" * (count > 1)
    )
    phases, seed = method.phases(), plan.config.seed
    with explaining_needs(method, model, batches):
        return train(model, phases, batches, settings, seed, checkpoint, together=count > 1)


def _parts(plan: Plan, labelling: Labelling | None, model: Model) -> dict[str, Any]:
    config, split, drawing = plan.config, plan.split, plan.config.drawing
    scored = split.held_out if len(split.held_out) else at_most(split.train, _STAND_INS)
    renderer = renderer_for(config, plan.format, len(plan.classes)).fit(
        plan,
        Trained(model, config.method.content, bool(labelling and labelling.groups.cross_classes)),
        Budget(drawing.steps, config.seed, config.training.device, drawing.perceptual_model),
    )
    held_out = unpack_held_out(pack_held_out(plan, scored))
    parts = {"split": split, "held_out": held_out, "renderer": renderer}
    if labelling:
        parts |= {"groups": labelling.groups, "offsets": labelling.offsets}
    if config.method.needs is Needs.LABELS or plan.dataset.has_sites:
        parts["training_hashes"] = sample_hashes(plan.dataset.samples, plan.format, split.train)
    return parts


def _training_inputs(plan: Plan) -> Inputs:
    """Converted once and kept on the device, where that pays. On a CPU, pixels convert quickly."""
    training, rows = plan.config.training, plan.split.train
    device = pick_device(training.device)
    quick = device.type == "cpu" and plan.modality.converts_quickly
    if quick or 2 * training.steps * training.batch_size < len(rows):
        return plan.inputs
    return plan.inputs.resident(rows, device, room_on(device))


def _fit_head(head: Head, model: Model, plan: Plan, labelling: Labelling) -> None:
    method, rows = plan.config.method, labelling.rows
    means = torch.empty(len(rows), method.code_size)
    with torch.no_grad():
        for part, x in zip(means.split(plan.inputs.chunk), plan.inputs.chunks(rows), strict=True):
            part.copy_(model.encode(x).mean)
    y, offsets = labelling.labels, labelling.offsets[labelling.members]
    folds = StratifiedHoldOut(seed=plan.config.seed).split(rows, y, units_of(plan.dataset, rows))
    head.fit(means[:, : method.content], torch.from_numpy(y), torch.from_numpy(offsets), folds)
