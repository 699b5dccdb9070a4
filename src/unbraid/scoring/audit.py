"""Is the label confounded with something else?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unbraid.core.errors import recording, warn
from unbraid.core.grouping import contingency_table
from unbraid.core.seeds import at_most, stream
from unbraid.core.threads import cpu_setup
from unbraid.data.dataset import MISSING, Categories, Dataset
from unbraid.data.files import Files
from unbraid.data.inputs import Inputs, Rendered
from unbraid.groups.confounding import Confounding, measure_confounding
from unbraid.modalities.base import Modality
from unbraid.modalities.registry import modality_for
from unbraid.planning.labelling import AUDITED_SAMPLES, plan_groups
from unbraid.planning.labels import usable_labels
from unbraid.planning.photographs import with_backbone
from unbraid.planning.plan import Plan
from unbraid.planning.preparing import make_plan
from unbraid.runs.run import Run
from unbraid.sites.auditing.assessment import Looks, SiteSignal
from unbraid.sites.auditing.looks import can_search, find_looks
from unbraid.sites.auditing.signal import by_subject, describe_sites, known_sites
from unbraid.sites.auditing.survey import survey
from unbraid.sites.describing.overview import Overview
from unbraid.splits.splits import Split

_EXAMPLES, _AVERAGED = 10, 300
_SIDE = 64  # at the networks' usual size, grain and small marks would be lost
_AUDITED_SLOWLY = 1000  # a pretrained model takes 5 to 25 samples a second


@dataclass(frozen=True)
class CrossTable:
    """A table of how the classes fall among groups. `examples` holds some pictures or texts.

    `subjects` counts those in place of samples, where they are named.
    """

    groups: tuple[str, ...]
    classes: tuple[str, ...]
    counts: np.ndarray
    examples: list[Sequence[Rendered]]
    subjects: np.ndarray | None = None

    @property
    def units(self) -> np.ndarray:
        """Gives the counts of whatever is independent: subjects if named, or else samples."""
        return self.counts if self.subjects is None else self.subjects

    @property
    def confounding(self) -> Confounding:
        """Gives the verdict on these counts."""
        return measure_confounding(self.units)


@dataclass(frozen=True)
class Shortcut:
    """Two kinds of picture that go with the label, and the mean picture of each that was shown.

    `box` is as in `Looks`.
    """

    table: CrossTable
    box: tuple[float, float, float, float] | None
    means: list[np.ndarray]


@dataclass(frozen=True)
class Audit:
    """A record of how the classes fall among the groups that were found, and the data's styles.

    Attributes:
        signal: how well the samples tell those styles.
        half_blind: the samples are photographs, and were seen without a backbone.
        searched: the pictures were searched for a `shortcut`.
        unguarded: the groups may be content, so that the default method would not use them.
        of_ranges: the classes are ranges of a target.
        warnings: those given while the data was read and prepared.
        has_label: without one, the tables have a single class.
        variance: the share that each variable explains, beside the `overview`.
    """

    modality: Modality[Any]
    by_group: CrossTable
    by_style: CrossTable | None = None
    signal: SiteSignal | None = None
    half_blind: bool = False
    shortcut: Shortcut | None = None
    searched: bool = False
    unguarded: bool = False
    of_ranges: bool = False
    warnings: tuple[str, ...] = ()
    has_label: bool = True
    overview: Overview | None = None
    variance: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def leading(self) -> CrossTable:
        """Gives the table that the finding is about: the sites', unless only a shortcut shows."""
        first = self.by_style or self.by_group
        wide = first.confounding.widespread or first.confounding.verdict == "coincide"
        return self.shortcut.table if self.shortcut and not wide else first

    @property
    def verdict(self) -> str:
        """Gives the leading table's verdict.

        Without sites, finding nothing is "unknown", as are a table's clusters. So is no label.
        """
        verdict = self.leading.confounding.verdict
        blind = verdict == "none" or not self.modality.clusters_are_styles
        return verdict if self.has_label and (self.by_style or not blind) else "unknown"


@dataclass(frozen=True)
class _Tables:
    """A maker of cross tables of these classes, which takes its examples from the `inputs`.

    It `shows` none of a table's rows, which would say little and may be private.
    """

    classes: tuple[str, ...]
    inputs: Inputs
    shows: bool

    def of(
        self, names: tuple[str, ...], counts: Any, units: Any, rows: np.ndarray, members: np.ndarray
    ) -> CrossTable:
        rng = stream(0, "examples")
        picks = [rng.permutation(rows[members == group])[:_EXAMPLES] for group in range(len(names))]
        examples = [self.inputs.show(some) if len(some) and self.shows else [] for some in picks]
        subjects = units and np.array(units)
        return CrossTable(names, self.classes, np.array(counts), examples, subjects)

    def shortcut(self, looks: Looks, rows: np.ndarray, sides: np.ndarray) -> Shortcut:
        """Describes two looks, with the `rows` and their `sides` as the examples."""
        names = ("unmarked", "marked") if looks.box else ("look 1", "look 2")
        table = self.of(names, looks.counts, looks.subjects, rows, sides)
        each = (rows[sides == side] for side in (0, 1))
        means = [np.array(self.inputs.show(some)).mean(0) for some in each if len(some)]
        return Shortcut(table, looks.box, means)


def audit_data(dataset: Dataset, settings: Mapping[str, Any] | None = None) -> Audit:
    """Audits a seeded sample of the data."""
    if dataset.styles:
        dataset.styles[dataset.rows].require_repeats("The site")
    with cpu_setup(None), recording() as warnings:
        found = _audit_data(usable_labels(dataset) if dataset.labels else dataset, settings)
    said = dataset.warned(warnings).told_warnings
    return replace(found, of_ranges=dataset.targets is not None, warnings=said)


def sampled_plan(dataset: Dataset, settings: Mapping[str, Any] | None) -> tuple[Plan, np.ndarray]:
    """Prepares a seeded sample. It also gives the data's row for each of the plan's own."""
    settings = with_backbone(dataset, settings or {}, to_train=False)
    rows, settings = dataset.rows, dict(settings)
    if dataset.parts is not None and len(set(dataset.parts[rows])) > 1:
        rows, settings["data.held_out"] = rows[dataset.parts[rows] == dataset.parts.min()], 0
    modality = modality_for(dataset.samples, settings)
    network = "plain" if dataset.labels else "beta-vae"  # which is never built
    settings.setdefault("method.name", "linear" if modality.is_linear else network)
    if modality.on_pixels:
        settings = {"data.side": _SIDE} | settings
    rows = at_most(rows, _AUDITED_SLOWLY if modality.pretrained else AUDITED_SAMPLES)
    sample = replace(dataset, parts=None, has_sites=False).only(rows)
    origins = np.arange(len(dataset))
    if isinstance(files := dataset.samples, Files):  # or every file would be decoded
        origins = rows
        columns = dataset.labels, dataset.styles, dataset.subjects
        y, styles, subjects = (column and column[rows] for column in columns)
        files = replace(files, names=files[rows])
        sample = Dataset(files, dataset.source, None, y, styles, subjects=subjects)
        covariates = {name: values[rows] for name, values in dataset.covariates.items()}
        sample = replace(sample, covariates=covariates, columns=dataset.columns)
    return make_plan(sample, settings), origins


def _audit_data(dataset: Dataset, settings: Mapping[str, Any] | None) -> Audit:
    plan = _with_classes(sampled_plan(dataset, settings)[0])
    groups = plan_groups(plan, plan.labelled()[0], "found")[0]
    plan = replace(plan, split=Split(np.union1d(*plan.split), plan.split.held_out[:0]))
    rows, classes = plan.labelled()
    members = np.concatenate([groups.assign(x) for x in plan.inputs.chunks(rows)])
    counts = contingency_table(members, classes, groups.counts.shape)
    units = by_subject(plan, rows, members, classes, len(counts))
    tables = _Tables(plan.classes, plan.inputs, not plan.modality.is_linear)
    by_group = tables.of(groups.names, counts, units, rows, members)
    found = Audit(plan.modality, by_group, half_blind=plan.half_blind, searched=can_search(plan))
    found = replace(found, unguarded=groups.may_be_content, has_label=bool(dataset.labels))
    overview, variance = survey(plan, groups, rows)
    found = replace(found, overview=overview, variance=variance)
    if dataset.labels and (searched := find_looks(plan)):
        (looks, assign), few = searched, at_most(rows, _AVERAGED)
        found = replace(found, shortcut=tables.shortcut(looks, few, assign(few)))
    if (sites := describe_sites(plan, groups)) is None:
        return found
    members = known_sites(plan, rows)[1]
    if lacking := int((members == MISSING).sum()):
        warn(f"{lacking:,} of the samples have no style, and the table of styles leaves them out.")
    by_style = tables.of(sites.names, sites.counts, sites.subjects, rows, members)
    return replace(found, by_style=by_style, signal=sites.signal)


def _with_classes(plan: Plan) -> Plan:
    """Puts samples without labels into one class, within which groups can be sought."""
    if plan.dataset.labels:
        return plan
    one = Categories(np.zeros(len(plan.dataset), int), ("samples",))
    return replace(plan, dataset=replace(plan.dataset, labels=one), classes=one.names)


def audit_run(run: Run, inputs: Inputs) -> Audit | None:
    """Audits a run. The counts are the training data's, and the examples are held-out samples."""
    groups, assessment = run.sites.groups, run.sites.assessment
    if groups is None:
        return None
    tables = _Tables(run.data.classes, inputs, not run.modality.is_linear)
    rows = at_most(run.held_out.rows, 1000)
    members = np.concatenate([groups.assign(x) for x in inputs.chunks(rows)])
    subjects = assessment and assessment.group_subjects
    by_group = tables.of(groups.names, groups.counts, subjects, rows, members)
    sites = assessment.sites if assessment else None
    known = sites or (groups if groups.from_styles and len(groups.names) > 1 else None)
    if run.held_out.styles and known:
        members = run.held_out.styles.matched_to(known.names).numbers[rows]
        by_style = tables.of(known.names, known.counts, sites and sites.subjects, rows, members)
        by_group = by_style if groups.from_styles else by_group
        found = Audit(run.modality, by_group, by_style, sites.signal if sites else None)
    else:
        found = Audit(run.modality, by_group, half_blind=bool(assessment and assessment.half_blind))
    if assessment and (looks := assessment.looks):
        sides = np.array(looks.held_out, int)
        found = replace(found, shortcut=tables.shortcut(looks, np.arange(len(sides)), sides))
    searched = bool(assessment and assessment.searched)
    return replace(found, of_ranges=bool(run.data.cuts), searched=searched)
