"""One run of a study: what it is, and carrying it out."""

import hashlib
import json
import re
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.arguments import naming_flags
from unbraid.core.errors import UnbraidError, UnbraidWarning
from unbraid.core.files import write_json
from unbraid.core.settings import Settings
from unbraid.core.threads import cpu_setup
from unbraid.data.dataset import Dataset
from unbraid.methods.importing import import_methods
from unbraid.metrics.classification import macro_aupr, worst_group_accuracy
from unbraid.readers.read_options import ReadOptions
from unbraid.runs.folder import RunFolder
from unbraid.runs.resuming import train_into
from unbraid.runs.run import Run
from unbraid.runs.schema import to_saved
from unbraid.scoring.evaluation import evaluate
from unbraid.sources.opening import open_data
from unbraid.studies.protocols import (
    Withheld,
    thinned,
    with_sites,
    with_styles,
    withhold,
    without_site,
)
from unbraid.studies.site_scores import site_scores

_UNSAVED = {"matched", "afresh", "source"}
_FINGERPRINTED = ("sep", "encoding", "skip_rows", "skip_footer", "sample_sheet")


class Job(Settings):
    """One run of a study. `method` is as the user wrote it, and `settings` all that they chose.

    Attributes:
        left_out: the site to test on, while all others train.
        matched: the settings that it takes over from the study's other methods.
        afresh: train again, whatever is saved.
        source: the file that defines the method. None of these three is part of its name.
    """

    data: str
    read_options: ReadOptions
    method: str
    settings: dict[str, Any]
    seen_styles: int | None = None
    rare_share: float = 0.0
    split: int | None = None
    max_per_class: int | None = None
    left_out: str | None = None
    matched: dict[str, Any] = {}
    afresh: bool = False
    source: str | None = None

    @property
    def name(self) -> str:
        """Names the job by its settings, so that a study finds its finished runs again."""
        unnamed = {"data", "method", *_UNSAVED}
        fields = self.model_dump(mode="json", exclude=unnamed, exclude_defaults=True)
        identity = to_saved("job", fields)
        for key in _FINGERPRINTED:
            identity["reading"].pop(key, None)
        for key in ("training.device", "drawing.steps"):
            identity["settings"].pop(key, None)
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
        return f"{re.sub(r'[^a-z0-9-]', '_', self.settings['method.name'])}-{digest}"

    def folder(self, study: Path) -> RunFolder:
        """Gives the folder in which the job's run is kept."""
        return RunFolder(study / "runs" / self.name)

    def result_file(self, study: Path) -> Path:
        """Gives the file in which the job's scores, or its error, are kept."""
        return study / "results" / f"{self.name}.json"


class Result(Settings):
    """A run's scores, or the error that ended it. `config` holds the settings that it had."""

    job: Job
    scores: dict[str, float] = {}
    warnings: list[str] = []
    error: str | None = None
    config: dict[str, Any] = {}


@naming_flags()  # whoever reads the result words it for their own caller
def run_job(job: Job, study: Path, dataset: Dataset | None = None) -> None:
    """Runs a job and writes its result. A `dataset` held by the caller stands in for its data."""
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.simplefilter("always", UnbraidWarning)
        try:
            scores, error = _scores(job, job.folder(study), dataset), None
        except UnbraidError as failure:
            scores, error = {}, str(failure)
    said = list(dict.fromkeys(str(warning.message) for warning in caught))
    saved = job.model_dump(mode="json", exclude=_UNSAVED)
    saved["data"] = Path(job.data).name
    if sheet := job.read_options.sample_sheet:
        saved["read_options"]["sample_sheet"] = Path(sheet).name
    result = {"job": to_saved("job", saved), "scores": scores, "warnings": said, "error": error}
    write_json(job.result_file(study), result)


def _scores(job: Job, folder: RunFolder, dataset: Dataset | None) -> dict[str, float]:
    if job.source and dataset is None:
        import_methods(job.source)
    dataset = thinned(dataset or open_data(job.data, job.read_options), job.max_per_class)
    withheld = None
    if job.seen_styles is not None and job.split is not None:
        withheld = withhold(with_styles(dataset), job.seen_styles, job.split, job.rare_share)
        dataset = withheld.dataset
    if job.left_out is not None:
        dataset = without_site(with_sites(dataset), job.left_out)
    whole = job.afresh or folder.stage in ("new", "starting")
    began = time.process_time()
    # No score of a study depends on how samples are drawn.
    settings = {"drawing.steps": 0, **job.matched, **job.settings, "training.threads": 1}
    if folder.stage == "finished" and not job.afresh:
        del settings["drawing.steps"]
    if board := settings.get("training.tensorboard"):
        settings["training.tensorboard"] = str(Path(board) / job.name)
    run = train_into(folder, dataset, settings, resume=not job.afresh, overwrite=job.afresh)
    # A resumed run's time would count only its last part.
    spent = {"cpu_seconds": time.process_time() - began} if whole else {}
    with cpu_setup(1):
        if job.left_out is not None:
            return site_scores(run, dataset) | spent
        return (_unseen_scores(run, withheld) if withheld else evaluate(run).scores) | spent


def _unseen_scores(run: Run, withheld: Withheld) -> dict[str, float]:
    assert withheld.dataset.labels is not None and run.held_out.labels and run.held_out.styles
    styles = run.held_out.styles.numbers
    classes = run.held_out.labels.matched_to(withheld.dataset.labels.names).numbers
    seen = withheld.seen[classes, styles]
    if seen.all() or not len(run.split.held_out):
        raise UnbraidError(
            "Every test sample of an unseen combination is of a subject in training, so none can "
            "be scored. Give the data a split by subject."
        )
    labels = run.held_out.labels.matched_to(run.data.classes).numbers
    shares = run.predict_proba(run.held_out)
    guesses = shares.argmax(1)
    scores = {"unseen_accuracy": np.mean((guesses == labels)[~seen])}
    if seen.any():
        like_training = run.predict_proba(run.held_out, "training").argmax(1)
        scores["seen_accuracy"] = np.mean((guesses == labels)[seen])
        scores["seen_accuracy_training_prior"] = np.mean((like_training == labels)[seen])
    known = ~seen & (labels >= 0)
    return {name: float(value) for name, value in scores.items()} | {
        "macro_aupr": macro_aupr(shares[known], labels[known]),
        "worst_group_accuracy": worst_group_accuracy(guesses, labels, styles),
    }
