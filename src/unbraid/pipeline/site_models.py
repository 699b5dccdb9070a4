"""What a run learns of its sites, so that it can later adapt to others, and harmonise."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from unbraid.adaptation.cells import Cells
from unbraid.core.errors import UnbraidError, warn
from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING, Categories, Dataset
from unbraid.data.inputs import Inputs
from unbraid.harmonizing.harmonization import Harmonization
from unbraid.pipeline.plan import Plan
from unbraid.pipeline.supervision import Labelling
from unbraid.runs.run import Run

_MAX_VALUES, _MAX_ROWS, _MAX_CLASSES = 2**24, 10_000, 200


def site_models(plan: Plan, labelling: Labelling | None, run: Run) -> dict[str, Any]:
    """The parts `cells` and `harmonization`, where the data allows them."""
    parts: dict[str, Any] = {}
    if labelling:
        named = labelling.groups.from_styles and plan.dataset.styles
        sites = named.matched_to(labelling.groups.names).numbers[labelling.rows] if named else None
        parts["cells"] = fit_cells(run, plan.inputs, labelling.rows, labelling.labels, sites)
    if plan.dataset.has_sites and not run.why_not_harmonize:
        try:
            parts["harmonization"] = _harmonization(plan, run)
        except UnbraidError as error:
            warn(f"This run will not be able to harmonise. {error}")
    return parts


def fit_cells(
    run: Run, inputs: Inputs, rows: np.ndarray, y: np.ndarray, sites: np.ndarray | None
) -> Cells | None:
    """From labelled rows. Without their `sites`, the run's groups are used. None if too large."""
    assert run.groups is not None
    shape = len(run.groups.names), len(run.data.classes)
    width = run.vectors(inputs.take(rows[:1])).shape[1]
    if shape[1] > _MAX_CLASSES or shape[0] * shape[1] * max(width, shape[1]) > _MAX_VALUES:
        return None
    few = at_most(np.arange(len(rows)), min(_MAX_ROWS, max(500, _MAX_VALUES // width)))
    vectors, groups = [], [] if sites is None else [sites[few]]
    for batch in inputs.chunks(rows[few]):
        vectors.append(run.vectors(batch))
        if sites is None:
            groups.append(run.groups.assign(batch))
    x = np.concatenate(vectors)
    return Cells.fit(x, y[few], np.concatenate(groups), shape) if x.size else None


def _harmonization(plan: Plan, run: Run) -> Harmonization:
    dataset, measured = plan.dataset, len(plan.format.measured)
    assert dataset.styles is not None
    rows = at_most(plan.split.train, max(2000, _MAX_VALUES // measured) if measured else _MAX_ROWS)
    if measured and dataset.labels:  # a site without labels cannot train, but can be harmonised
        elsewhere = ~np.isin(dataset.styles.numbers, dataset.styles.numbers[dataset.rows])
        rows = np.union1d(rows, np.flatnonzero(elsewhere & (dataset.labels.numbers == MISSING)))
    labels: Categories | None = dataset.labels[rows] if dataset.labels else None
    covariates = {name: values[rows] for name, values in dataset.covariates.items()}
    targets = None if dataset.targets is None else dataset.targets[rows]
    found = Harmonization.fit(
        harmonized_values(run, dataset, rows, plan.inputs),
        dataset.styles[rows],
        covariates,
        labels if targets is None else None,
        targets,
    )
    for caveat in found.caveats if covariates else ():
        warn(caveat)
    return found


def harmonized_values(run: Run, dataset: Dataset, rows: np.ndarray, inputs: Inputs) -> np.ndarray:
    """(rows, F) what harmonising changes: a table's numbers, or the styles of pictures."""
    if run.data.format.measured:
        return run.data.format.measurements(dataset.samples, rows)
    parts = np.array_split(rows, -(-len(rows) // inputs.chunk))
    return np.concatenate([picture_styles(run, inputs, few)[2] for few in parts])


def picture_styles(run: Run, inputs: Inputs, rows: np.ndarray) -> tuple[Tensor, Tensor, np.ndarray]:
    """A batch's pictures as the renderer takes them, their codes, and their styles."""
    code = run.encode(inputs.take(rows)).mean
    pictures = torch.from_numpy(np.array(inputs.show(rows)))
    return pictures, code, run.renderer.styles(run.trained, code, pictures).double().numpy()
