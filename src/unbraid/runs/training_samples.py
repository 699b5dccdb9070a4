"""Recognising the samples that a run was trained on."""

import os

import numpy as np

from unbraid.core.damage import intact
from unbraid.core.errors import warn
from unbraid.core.grouping import centred_by
from unbraid.data.dataset import Dataset
from unbraid.planning.config import learns_labels
from unbraid.runs.fingerprint import recur_in, sample_hashes
from unbraid.runs.run import Run

_MAX_COMPARED, _MAX_SOUGHT = 50_000, 50
_MEMORISED = (
    "The model has memorised their labels, so their codes, and swaps made from them, differ by "
    "label even where the data does not. Draw conclusions only from samples that did not train: "
    "new data, or any rows under `held_out` in the run's split.npz."
)


def trained_on_any(run: Run, dataset: Dataset) -> bool | None:
    """Tells whether the encoder saw any of these samples with its label, or None if unknown."""
    if not learns_labels(run.config):
        return False
    if (known := intact(run.training_hashes)) is None:
        return None
    hashes = sample_hashes(dataset.samples, run.data.format, dataset.rows)
    return bool(np.isin(hashes, known).any()) or _is_altered_copy(run, dataset)


def _is_altered_copy(run: Run, dataset: Dataset) -> bool:
    """Tells whether this is the training table, harmonised. Its held-out rows tell."""
    held = intact(run.held_out)
    if not (run.data.format.measured and held and held.styles):
        return False
    if not 2 * len(held) < len(dataset.rows) <= _MAX_COMPARED:  # or it may be only those rows
        return False

    def centred(data: Dataset) -> np.ndarray:
        x = run.inputs(data).vectors(data.rows)[:, run.data.format.signal_columns]
        return centred_by(x, data.styles.numbers[data.rows] + 1 if data.styles else 0 * data.rows)

    return recur_in(centred(held)[:: -(-len(held) // _MAX_SOUGHT)], centred(dataset))


def warn_of_training_samples(run: Run, dataset: Dataset) -> bool:
    """Warns if any of these samples trained the encoder, or may have, and says if it did."""
    if (trained := trained_on_any(run, dataset)) is None:
        warn(
            "This run has no record of its training samples, and some of these may be among "
            f"them. {_MEMORISED}"
        )
    elif trained:
        source = f" (from {dataset.source})" if os.path.exists(dataset.source) else ""
        warn(f"Some of these samples trained the model{source}. {_MEMORISED}")
    return trained is not False
