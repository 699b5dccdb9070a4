"""Is the label confounded with something else?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbraid.core.errors import warn
from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import MISSING, Dataset
from unbraid.data.files import Files
from unbraid.data.inputs import Inputs, Rendered
from unbraid.groups.confounding import Confounding, contingency_table, measure_confounding
from unbraid.groups.groups import Groups
from unbraid.modalities.base import Modality
from unbraid.modalities.registry import modality_for
from unbraid.pipeline.matching import usable_labels
from unbraid.pipeline.plan import make_plan
from unbraid.pipeline.supervision import AUDITED_SAMPLES, plan_groups
from unbraid.runs.run import Run

_EXAMPLES = 10
_AUDITED_SLOWLY = 2000  # a pretrained model takes about 25 samples a second


@dataclass(frozen=True)
class CrossTable:
    """How the classes fall among groups. `examples` holds a few samples of each group."""

    groups: tuple[str, ...]
    classes: tuple[str, ...]
    counts: np.ndarray
    examples: list[Sequence[Rendered]]

    @property
    def confounding(self) -> Confounding:
        """The verdict on these counts."""
        return measure_confounding(self.counts)


@dataclass(frozen=True)
class Audit:
    """`by_style` is there when the data names its styles. They play no part in finding groups."""

    modality: Modality[Any]
    by_group: CrossTable
    by_style: CrossTable | None = None


def audit_data(dataset: Dataset, settings: Mapping[str, Any] | None = None) -> Audit:
    """On a seeded sample of the data, so that its size does not matter."""
    dataset = usable_labels(dataset)
    rows, settings = dataset.rows, {"method.name": "plain", "data.held_out": 0, **(settings or {})}
    if dataset.parts is not None:
        rows = rows[dataset.parts[rows] == dataset.parts.min()]
    slow = modality_for(dataset.samples, settings.get("data.backbone")).pretrained
    rows = at_most(rows, _AUDITED_SLOWLY if slow else AUDITED_SAMPLES)
    sample = replace(dataset, parts=None).only(rows)
    if isinstance(files := dataset.samples, Files):  # or every file would be decoded
        labels, styles = (column and column[rows] for column in (dataset.labels, dataset.styles))
        sample = Dataset(replace(files, names=files[rows]), dataset.source, None, labels, styles)
    plan = make_plan(sample, settings)
    rows, classes = plan.labelled()
    groups, members = plan_groups(plan, rows, "found")
    by_group = _table(groups, plan.classes, plan.inputs, rows, members)
    if plan.dataset.styles is None or not (names := plan.dataset.styles[rows].present):
        return Audit(plan.modality, by_group)
    members = plan.dataset.styles.matched_to(names).numbers[rows]
    if lacking := int((~(known := members != MISSING)).sum()):
        warn(f"{lacking:,} of the samples have no style, and the table of styles leaves them out.")
    counts = contingency_table(members[known], classes[known], (len(names), len(plan.classes)))
    examples = _examples(plan.inputs, rows, members, len(names))
    return Audit(plan.modality, by_group, CrossTable(names, plan.classes, counts, examples))


def audit_run(run: Run, inputs: Inputs) -> Audit | None:
    """The counts are the training data's, and the examples are held-out samples."""
    if run.groups is None:
        return None
    rows = at_most(run.held_out.rows, 1000)
    members = np.concatenate([run.groups.assign(x) for x in inputs.chunks(rows)])
    if run.groups.from_styles and run.held_out.styles:
        members = run.held_out.styles.matched_to(run.groups.names).numbers[rows]
    return Audit(run.modality, _table(run.groups, run.data.classes, inputs, rows, members))


def _table(
    groups: Groups, classes: tuple[str, ...], inputs: Inputs, rows: np.ndarray, members: np.ndarray
) -> CrossTable:
    examples = _examples(inputs, rows, members, len(groups.names))
    return CrossTable(groups.names, classes, groups.counts, examples)


def _examples(
    inputs: Inputs, rows: np.ndarray, members: np.ndarray, groups: int
) -> list[Sequence[Rendered]]:
    rng = stream(0, "examples")
    picks = [rng.permutation(rows[members == group])[:_EXAMPLES] for group in range(groups)]
    return [inputs.show(picked) if len(picked) else [] for picked in picks]
