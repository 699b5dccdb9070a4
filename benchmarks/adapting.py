"""What `unbraid adapt` gains or costs on the held-out samples of a run, for `real_data.py`."""

from dataclasses import replace

import numpy as np

from unbraid.data.dataset import Dataset
from unbraid.runs.adapting import adapt
from unbraid.runs.run import Run
from unbraid.sites.adapting import rehearsal

CASES = (*rehearsal.CASES, "no sites")


def arriving(held: Dataset, case: str, rng: np.random.Generator) -> Dataset:
    """The samples that come in from each site. The labels only decide which those are."""
    y, sites = held.labels.numbers, held.styles.numbers
    each = (np.flatnonzero(sites == site) for site in np.unique(sites))
    kept = [rows[rehearsal.skewed(y[rows], len(held.labels.names), case, rng)] for rows in each]
    held = held.only(np.concatenate(kept))
    return replace(held, styles=None) if case == "no sites" else held


def adapted_guesses(run: Run, case: str, split: int) -> tuple[np.ndarray, np.ndarray]:
    """The held-out rows that arrive in this case, and their classes once the run has adapted."""
    data = arriving(run.held_out, case, np.random.default_rng(split))
    return data.rows, adapt(run, data).predict_proba(data).argmax(1)
