"""Training into a folder: afresh, over an older run, or on from a checkpoint."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from unbraid.core.errors import UnbraidError, log
from unbraid.data.dataset import Dataset
from unbraid.pipeline.fitting import fit
from unbraid.pipeline.plan import make_plan
from unbraid.runs.claiming import claimed
from unbraid.runs.config import RunConfig
from unbraid.runs.folder import RunFolder
from unbraid.runs.run import DataRecord, Run
from unbraid.runs.schema import from_saved
from unbraid.training import distributed
from unbraid.training.devices import pick_device

_FREE_ON_RESUME = (
    "training.device",
    "training.threads",
    "training.precision",
    "training.cuda_graph",
    "training.tensorboard",
)


def train_into(
    folder: RunFolder,
    dataset: Dataset,
    settings: Mapping[str, Any],
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Claims the folder, and trains a run into it."""
    with claimed(folder, resume, overwrite) as target:
        return train_claimed(target, dataset, settings, resume)


def train_claimed(
    folder: RunFolder, dataset: Dataset, settings: Mapping[str, Any], resume: bool
) -> Run:
    """Into what `claimed` gave. With `resume` and nothing to resume, it starts afresh."""
    if resume and folder.stage in ("training", "finished"):
        run = _resumed(folder, dataset, settings)
    else:
        plan = make_plan(dataset, settings)
        run = fit(plan, partial(_begin, folder, plan.config))
    distributed.wait_for_all()  # so that none still reads what the first goes on to change
    if distributed.is_first() and folder.stage != "finished":
        folder.finish(run)
    return run


def _begin(folder: RunFolder, config: RunConfig, data: DataRecord) -> Path:
    """Of several processes the first writes, after all have looked and before any reads."""
    distributed.wait_for_all()
    if distributed.is_first():
        folder.begin(config, data)
    distributed.wait_for_all()
    return folder.checkpoint


def _resumed(folder: RunFolder, dataset: Dataset, settings: Mapping[str, Any]) -> Run:
    config, data = folder.read_start()
    saved, settings = config.dotted(), from_saved("settings", settings)
    same_method = settings.get("method.name", config.method.name) == config.method.name
    wanted = config.updated(settings).dotted() if same_method else settings
    for key in sorted(settings, key=lambda key: key != "method.name"):
        if key not in _FREE_ON_RESUME and wanted[key] != saved[key]:
            raise UnbraidError(
                f"{folder.path} was started with {key}={saved[key]}, not {wanted[key]}. Leave that "
                "setting out to resume, or pass --overwrite to start again."
            )
    if folder.stage == "finished":  # it may have trained on a device that is absent here
        wanted = {**wanted, "training.device": "cpu"}
    if pick_device(wanted["training.device"]).type != "cuda":
        wanted = {**wanted, "training.cuda_graph": False}
    plan = make_plan(dataset, wanted)
    if plan.fingerprint != data.fingerprint:
        raise UnbraidError(
            f"This is not the data that {folder.path} was started on ({data.source}). Give the "
            "same data with the same options, or pass --overwrite to start again."
        )
    if folder.stage == "finished":
        log.info(f"{folder.path} has already finished training")
        return folder.load()

    return fit(plan, lambda _: folder.checkpoint)
