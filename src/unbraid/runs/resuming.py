"""Training into a folder: afresh, over an older run, or on from a checkpoint."""

from functools import partial
from pathlib import Path

from unbraid.core.errors import UnbraidError, log
from unbraid.core.processes import is_first, processes, wait_for_all
from unbraid.data.dataset import Dataset
from unbraid.modalities.base import Dotted
from unbraid.planning.photographs import AUTO
from unbraid.planning.plan import Plan
from unbraid.runs.fitting import fit, plan_for, record_of
from unbraid.runs.folder import RunFolder
from unbraid.runs.locking import claimed
from unbraid.runs.run import Run
from unbraid.training.settings import HARDWARE

_FREE_ON_RESUME = [f"training.{name}" for name in HARDWARE]


def train_into(
    folder: RunFolder,
    dataset: Dataset,
    settings: Dotted,
    resume: bool = False,
    overwrite: bool = False,
) -> Run:
    """Claims the folder, and trains a run into it. Nothing is scored."""
    with claimed(folder, resume, overwrite) as target:
        plan = plan_for(dataset, settings_for(target, settings, resume))
        save(run := fit_in(target, plan, resume), target)
    return run


def resumes(folder: RunFolder, resume: bool) -> bool:
    """Tells whether resuming was asked for, and the folder has a run to go on from."""
    return resume and folder.stage in ("training", "finished")


def settings_for(folder: RunFolder, settings: Dotted, resume: bool) -> Dotted:
    """Gives the user's settings, or those that the folder's run began with, if it is resumed."""
    if not resumes(folder, resume):
        return settings
    settings = {k: v for k, v in settings.items() if (k, v) != ("data.backbone", AUTO)}
    if settings.get("data.backbone") == "none":
        settings["data.backbone"] = None
    config = folder.read_start()[0]
    saved = config.dotted()
    same_method = settings.get("method.name", config.method.name) == config.method.name
    wanted = config.updated(settings).dotted() if same_method else dict(settings)
    # The checkpoint holds nothing of the drawing, which is fitted last.
    drawing = [key for key in saved if key.startswith("drawing.") and folder.stage != "finished"]
    free = [*_FREE_ON_RESUME, *drawing]
    for key in sorted(settings, key=lambda key: key != "method.name"):
        if key not in free and wanted[key] != saved[key]:
            raise UnbraidError(
                f"{folder.path} was started with {key}={saved[key]}, not {wanted[key]}. Leave that "
                "setting out to resume, or pass --overwrite to start again."
            )
    if wanted["training.cuda_graph"] or wanted["training.device"] not in ("auto", "cpu"):
        from unbraid.training.devices import device_here, pick_device

        if folder.stage == "finished":
            wanted["training.device"] = device_here(wanted["training.device"])
        if pick_device(wanted["training.device"]).type != "cuda" or processes() > 1:
            wanted["training.cuda_graph"] = False
    return wanted


def fit_in(folder: RunFolder, plan: Plan, resume: bool) -> Run:
    """Fits a run with checkpoints in a claimed folder. With nothing to resume, it starts afresh."""
    if not resumes(folder, resume):
        return fit(plan, partial(_begin, folder, plan))
    if plan.fingerprint != (data := folder.read_start()[1]).fingerprint:
        raise UnbraidError(
            f"This is not the data that {folder.path} was started on ({data.source}). Give the "
            "same data with the same options, or pass --overwrite to start again."
        )
    if folder.stage == "finished":
        log.info(f"{folder.path} has already finished training")
        return folder.load()
    if plan.format.shape != data.format.shape:  # an earlier release read it differently
        raise UnbraidError(
            f"{folder.path} was started on other features or channels than this data now gives. "
            "Name the same columns with --input, or pass --overwrite to start again."
        )
    return fit(plan, lambda: folder.checkpoint)


def _begin(folder: RunFolder, plan: Plan) -> Path:
    """Begins the folder. The first process writes, after all have looked and before any reads."""
    wait_for_all()
    if is_first():
        folder.begin(plan.config, record_of(plan))
    wait_for_all()
    return folder.checkpoint


def save(run: Run, folder: RunFolder) -> None:
    """Completes the folder in which the run was fitted."""
    wait_for_all()  # so that none still reads what the first goes on to change
    if is_first() and folder.stage != "finished":
        folder.finish(run)
