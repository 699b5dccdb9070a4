"""What a run learns in training, so that it can later adapt to other sites."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING, Dataset
from unbraid.data.inputs import Inputs
from unbraid.planning.plan import Plan
from unbraid.runs.run import Run
from unbraid.sites.adapting.cells import Cells
from unbraid.sites.adapting.regression import Predictions
from unbraid.sites.adapting.rehearsal import Rehearsal, rehearse
from unbraid.sites.adapting.separation import Separation, Unseen, cross_validated
from unbraid.sites.predicting.classifier import Selected
from unbraid.splits.splits import units_of

_MAX_VALUES, _MAX_ROWS, _MAX_CLASSES = 2**24, 10_000, 200
_MAX_REHEARSED = 2000


class _Rows(NamedTuple):
    """Labelled rows of a data set, with the run's vectors and outputs for them."""

    rows: np.ndarray
    x: np.ndarray
    outputs: np.ndarray
    y: np.ndarray
    sites: np.ndarray
    subjects: np.ndarray

    @classmethod
    def of(cls, run: Run, dataset: Dataset, inputs: Inputs, rows: np.ndarray) -> "_Rows":
        assert dataset.labels is not None
        y, sites = dataset.labels[rows].matched_to(run.data.classes).numbers, 0 * rows
        if run.site_names and dataset.styles:
            sites = dataset.styles[rows].matched_to(run.site_names).numbers
        rows, y, sites = (part[(y != MISSING) & (sites != MISSING)] for part in (rows, y, sites))
        return cls(rows, *run.vectors_and_outputs(inputs, rows), y, sites, units_of(dataset, rows))


def rehearsed(plan: Plan, run: Run, rows: np.ndarray, selected: Selected | None) -> dict[str, Any]:
    """The parts `cells`, and `rehearsal` or `predicted`, from these labelled training rows."""
    width = run.vectors(plan.inputs.take(rows[:1])).shape[1]
    if not (shape := _shape(run, width)):
        return {}
    rows = at_most(rows, most := min(_MAX_ROWS, max(500, _MAX_VALUES // width)))
    known = _Rows.of(run, plan.dataset, plan.inputs, rows)
    cells = Cells.fit(known.x, known.y, known.sites, shape)
    if run.data.cuts or not run.modality.is_vector:
        return {"cells": cells} | _predicted(run, plan.dataset, known)
    few = _Rows(*(part[at_most(np.arange(len(known.y)), _MAX_REHEARSED)] for part in known))
    unseen = cross_validated(cells, few.x, few.y, few.sites, few.subjects)
    separation = Separation.of(cells, unseen, few.y, few.sites, few.outputs)
    if not (selected and shape[0] > 1):
        return {"cells": cells, "rehearsal": Rehearsal(separation)}
    data = selected.data[
        places := at_most(np.arange(len(selected.rows)), min(most, _MAX_REHEARSED))
    ]
    few = _Rows.of(run, plan.dataset, plan.inputs, selected.rows[places])

    def refitted(fit: np.ndarray) -> np.ndarray:
        return selected.selection.fit(data[fit])(data.x).astype(float)

    found = rehearse(separation, few.x, few.y, few.sites, few.subjects, refitted)
    return {"cells": cells, "rehearsal": found}


def with_rehearsal(run: Run) -> Run:
    """Where a run lacks those parts, as earlier releases' runs do, its held-out rows stand in."""
    if run.cells and (run.rehearsal or run.predicted or not run.modality.is_vector):
        return run
    held = _Rows.of(run, run.held_out, run.inputs(run.held_out), run.held_out.rows)
    if not (shape := _shape(run, held.x.shape[1])) or len(set(held.y)) < 2:
        raise UnbraidError(
            "This run has too many classes and sites to adapt, or keeps too few samples. Train on "
            f"at most {_MAX_CLASSES} classes."
        )
    cells = run.cells or Cells.fit(held.x, held.y, held.sites, shape)
    parts = {"cells": cells} | _predicted(run, run.held_out, held)
    if run.modality.is_vector and not run.data.cuts:
        unseen = Unseen.of(cells, held.x, held.sites)
        if not run.cells:
            unseen = cross_validated(cells, held.x, held.y, held.sites, held.subjects)
        parts["rehearsal"] = Rehearsal(
            Separation.of(cells, unseen, held.y, held.sites, held.outputs)
        )
    return replace(run, parts={**run.parts, **parts})


def _shape(run: Run, width: int) -> tuple[int, int] | None:
    """Of the cells, unless they would be too large."""
    sites, classes = max(1, len(run.site_names)), len(run.data.classes)
    fits = classes <= _MAX_CLASSES and 0 < sites * classes * max(width, classes) <= _MAX_VALUES
    return (sites, classes) if fits and width else None


def _predicted(run: Run, dataset: Dataset, known: _Rows) -> dict[str, Any]:
    if dataset.targets is None or not run.modality.is_vector:
        return {}
    return {
        "predicted": Predictions.of(known.outputs[:, 0], dataset.targets[known.rows], known.sites)
    }
