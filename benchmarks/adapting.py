"""What `unbraid adapt` gains or costs on the held-out samples of a run, for `real_data.py`."""

from dataclasses import replace

import numpy as np

from unbraid.data.dataset import Dataset
from unbraid.metrics.classification import recalls
from unbraid.pipeline.adapting import adapt
from unbraid.runs.run import Run

CASES = ("all", "few classes", "uneven", "20 rows", "40 rows", "no sites")


def arriving(held: Dataset, case: str, rng: np.random.Generator) -> Dataset:
    """The samples that come in from each site. The labels only decide which those are."""
    y, sites, classes = held.labels.numbers, held.styles.numbers, len(held.labels.names)
    kept = []
    for site in np.unique(sites):
        rows = np.flatnonzero(sites == site)
        if case == "few classes":
            some = rng.permutation(np.unique(y[rows]))[: np.clip(classes // 3, 1, 3)]
            rows = rows[np.isin(y[rows], some)]
        elif case == "uneven":
            shares = rng.permutation(np.geomspace(0.05, 1, classes))
            rows = rows[rng.random(len(rows)) < shares[y[rows]]]
        elif case.endswith("rows"):
            rows = rng.permutation(rows)[: int(case.split()[0])]
        kept += list(rows)
    held = held.only(np.array(kept, int))
    return replace(held, styles=None) if case == "no sites" else held


def adapted_scores(run: Run, new: np.ndarray, split: int) -> dict[str, float]:
    """The balanced accuracy on the `new` held-out rows once adapted, and the gain in each case."""
    y, found = run.held_out.labels.matched_to(run.data.classes).numbers, {}
    before = run.predict_proba(run.held_out).argmax(1)
    run = replace(run, parts={**run.parts, "harmonization": None})  # it would need the raw table
    for case in CASES:
        data = arriving(run.held_out, case, np.random.default_rng(split))
        after = adapt(run, data).predict_proba(data).argmax(1)[new[data.rows]]
        rows = data.rows[new[data.rows]]
        old, now = (recalls(guesses, y[rows]).mean() for guesses in (before[rows], after))
        found |= {case: now - old} | ({"before": old, "score": now} if case == "all" else {})
    return found
