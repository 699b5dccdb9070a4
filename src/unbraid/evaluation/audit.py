"""Is the label confounded with something else?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unbraid.core.errors import warn
from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import MISSING, Dataset
from unbraid.data.inputs import Inputs, Rendered
from unbraid.groups.confounding import Confounding, contingency_table, measure_confounding
from unbraid.groups.groups import Groups, fit_groups
from unbraid.modalities.formats import Kind, kind_of, style_features_of
from unbraid.pipeline.matching import usable_labels
from unbraid.pipeline.plan import make_plan
from unbraid.pipeline.supervision import AUDITED_SAMPLES
from unbraid.readers.picture_files import PictureFiles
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
        return measure_confounding(self.counts)


@dataclass(frozen=True)
class Audit:
    """`by_style` is there when the data names its styles. They play no part in finding groups."""

    kind: Kind
    by_group: CrossTable
    by_style: CrossTable | None = None


def audit_data(dataset: Dataset, settings: Mapping[str, Any] | None = None) -> Audit:
    """On a seeded sample of the data, so that its size does not matter."""
    dataset = usable_labels(dataset)
    slow = kind_of(dataset.samples, "data.backbone" in (settings or {})) in ("text", "features")
    rows = (
        dataset.rows
        if dataset.parts is None
        else dataset.rows[dataset.parts[dataset.rows] == dataset.parts.min()]
    )
    rows = at_most(rows, _AUDITED_SLOWLY if slow else AUDITED_SAMPLES)
    files = dataset.samples
    samples = replace(files, names=files[rows]) if isinstance(files, PictureFiles) else files
    if samples is files:
        sample = replace(dataset, parts=None).only(rows)
    else:
        labels, styles = (column and column[rows] for column in (dataset.labels, dataset.styles))
        sample = Dataset(samples, dataset.source, labels=labels, styles=styles)
    plan = make_plan(
        sample,
        {"method.name": "plain", "data.held_out": 0, **(settings or {})},
    )
    assert plan.dataset.labels is not None
    rows, labels = plan.split.train, plan.dataset.labels.matched_to(plan.classes)
    groups, members = fit_groups(
        partial(style_features_of, plan.format), plan.inputs, rows, labels, "found", None, seed=0
    )
    by_group = _table(groups, plan.classes, plan.inputs, rows, members)
    if plan.dataset.styles is None or not (names := plan.dataset.styles[rows].present):
        return Audit(plan.format.kind, by_group)
    styles = plan.dataset.styles.matched_to(names)
    if lacking := int((styles.numbers[rows] == MISSING).sum()):
        warn(f"{lacking:,} of the samples have no style, and the table of styles leaves them out.")
    rows = rows[styles.numbers[rows] != MISSING]
    counts = contingency_table(
        styles.numbers[rows], labels.numbers[rows], (len(names), len(plan.classes))
    )
    examples = _examples(plan.inputs, rows, styles.numbers[rows], len(names))
    return Audit(plan.format.kind, by_group, CrossTable(names, plan.classes, counts, examples))


def audit_run(run: Run, inputs: Inputs) -> Audit | None:
    """The counts are the training data's, and the examples are held-out samples."""
    if run.groups is None:
        return None
    rows = at_most(run.held_out.rows, 1000)
    members = np.concatenate([run.groups.assign(x) for x in inputs.chunks(rows)])
    if run.groups.from_styles and run.held_out.styles:
        members = run.held_out.styles.matched_to(run.groups.names).numbers[rows]
    return Audit(run.data.format.kind, _table(run.groups, run.data.classes, inputs, rows, members))


def _table(
    groups: Groups, classes: tuple[str, ...], inputs: Inputs, rows: np.ndarray, members: np.ndarray
) -> CrossTable:
    return CrossTable(
        groups.names, classes, groups.counts, _examples(inputs, rows, members, len(groups.names))
    )


def _examples(
    inputs: Inputs, rows: np.ndarray, members: np.ndarray, groups: int
) -> list[Sequence[Rendered]]:
    rng = stream(0, "examples")
    picks = [rng.permutation(rows[members == group])[:_EXAMPLES] for group in range(groups)]
    return [inputs.show(picked) if len(picked) else [] for picked in picks]
