"""Training a planned run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from unbraid.core.batch import Batch, Needs, Step, Term, Terms
from unbraid.core.errors import log
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs
from unbraid.methods.base import Phase
from unbraid.methods.classifying import classification_error
from unbraid.networks.model import Model
from unbraid.pipeline.plan import Plan
from unbraid.pipeline.supervision import Labelling, batches_for, fit_label_offsets
from unbraid.runs.building import CustomNetworks, build_model
from unbraid.runs.fingerprint import sample_hashes
from unbraid.runs.held_out import pack_held_out, unpack_held_out
from unbraid.runs.run import DataRecord, Run
from unbraid.splits.sampling import batch_positions
from unbraid.training import distributed
from unbraid.training.devices import cpu_setup, pick_device, room_on
from unbraid.training.divergence import Diverged
from unbraid.training.loop import train
from unbraid.training.settings import TrainingSettings

_STAND_INS = 2000  # training samples to score and show when none is held out


def record_of(plan: Plan) -> DataRecord:
    return DataRecord(
        source=Path(plan.dataset.source).name or plan.dataset.source,
        fingerprint=plan.fingerprint,
        format=plan.format,
        classes=plan.classes,
        label_type=plan.dataset.labels.value_type if plan.dataset.labels else "text",
        columns=plan.dataset.columns,
    )


def fit(
    plan: Plan,
    on_start: Callable[[DataRecord], Path] | None = None,
    own: CustomNetworks | None = None,
) -> Run:
    """`on_start` is called once every check has passed, and names the checkpoint."""
    config, split = plan.config, plan.split
    data = record_of(plan)
    build = partial(build_model, config, plan.format, len(plan.classes), own)
    with cpu_setup(config.training.threads):
        model = build()
        labelling = fit_label_offsets(plan)
        batches = batches_for(plan, labelling, _training_inputs(plan))
        checkpoint = on_start(data) if on_start else None
        count = distributed.processes()
        log.info(
            f"Training {config.method.name} on {len(split.train):,} samples, "
            f"{config.training.steps:,} steps" + f", over {count} processes" * (count > 1)
        )
        history = train(
            model,
            config.method.phases(),
            batches,
            config.training,
            config.seed,
            checkpoint,
            together=count > 1,
        )
        if labelling and "classifier" not in model:
            model["classifier"] = build(with_probe=True)["classifier"]
            _fit_probe(model, plan, labelling)
        scored = split.held_out if len(split.held_out) else at_most(split.train, _STAND_INS)
        renderer = plan.modality.renderer(config.method, config.data, len(plan.classes))
        parts = {
            "history": history,
            "split": split,
            "held_out": unpack_held_out(pack_held_out(plan, scored)),
            "renderer": renderer.fit(plan),
        }
        if labelling:
            parts |= {"groups": labelling.groups, "offsets": labelling.offsets}
        if config.method.needs is Needs.LABELS:
            parts["training_hashes"] = sample_hashes(plan.dataset.samples, plan.format, split.train)
    return Run(config, data, model, parts)


def _training_inputs(plan: Plan) -> Inputs:
    """Converted once and kept on the device, where that pays. On a CPU, pixels convert quickly."""
    training, rows = plan.config.training, plan.split.train
    device = pick_device(training.device)
    quick = device.type == "cpu" and plan.modality.converts_quickly
    if quick or 2 * training.steps * training.batch_size < len(rows):
        return plan.inputs
    return plan.inputs.resident(rows, device, room_on(device))


def _fit_probe(model: Model, plan: Plan, labelling: Labelling) -> None:
    """Trains the classifier on the frozen content means, through the same loop."""
    config = plan.config
    means, chunks = (
        torch.empty(len(labelling.rows), config.method.code_size),
        plan.inputs.chunks(labelling.rows),
    )
    with torch.no_grad():
        for part, x in zip(means.split(plan.inputs.chunk), chunks, strict=True):
            part.copy_(model.encode(x).mean)
    content = means[:, : config.method.content]

    def batch(step: int) -> Batch:
        positions = batch_positions(len(content), config.classifier.batch_size, config.seed, step)
        return labelling.batch(content[positions], positions)

    def loss(head: Model, step: Step) -> Terms:
        return {"classification": Term(classification_error(head, step.batch.x, step.batch))}

    head = Model({"classifier": model["classifier"]}, model.likelihood)
    settings = TrainingSettings(**config.classifier.model_dump(), device="cpu")
    try:
        train(head, [Phase(loss)], batch, settings, config.seed, title="Fitting the classifier")
    except Diverged as error:
        raise Diverged(error.cause, "classifier.learning_rate") from error
