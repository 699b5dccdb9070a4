"""The labels that train, with the groups that they fall into and the offset of each."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unbraid.core.errors import some_of, warn
from unbraid.core.grouping import log_priors
from unbraid.core.seeds import at_most
from unbraid.core.supervision import GroupSource
from unbraid.groups.confounding import measure_confounding
from unbraid.groups.groups import MAY_BE_CONTENT, Groups, fit_groups
from unbraid.planning.plan import Plan
from unbraid.splits.splits import units_of
from unbraid.splits.splitters import StratifiedHoldOut

AUDITED_SAMPLES = 6000


@dataclass(frozen=True)
class Labelling:
    """The labels as training knows them.

    Attributes:
        rows: the training rows that have a label.
        labels: the class of each.
        members: each one's row of `offsets`.
        set_aside: the rows, labels and members of those that calibrate, and do not train.
        offsets: (groups, classes) log shares. One row, the classes' own shares, without debiasing.
    """

    rows: np.ndarray
    labels: np.ndarray
    members: np.ndarray
    offsets: np.ndarray
    groups: Groups
    set_aside: tuple[np.ndarray, ...] = (np.zeros(0, np.int64),) * 3


def plan_groups(plan: Plan, rows: np.ndarray, source: GroupSource) -> tuple[Groups, np.ndarray]:
    """Gives the style groups among these labelled rows, and the group of each row."""
    assert plan.dataset.labels is not None
    labels, styles = plan.dataset.labels.matched_to(plan.classes), plan.dataset.styles
    fit_features = partial(plan.modality.style_features, plan)
    seed, blend = plan.config.seed, plan.modality.styles_blend
    return fit_groups(fit_features, plan.inputs, rows, labels, source, styles, seed, blend)


def fit_label_offsets(plan: Plan) -> Labelling | None:
    """Finds the groups, for the report, and the offsets. Only debiasing trains with the groups."""
    if plan.dataset.labels is None:
        return None
    (rows, labels), debiasing = plan.labelled(), plan.config.method.debiasing
    if debiasing is None or debiasing.groups == "none":
        groups, _ = plan_groups(plan, at_most(rows, AUDITED_SAMPLES, plan.config.seed), "found")
    else:
        groups, members = plan_groups(plan, rows, debiasing.groups)
        wary = plan.modality.doubts_groups and debiasing.groups == "found"
        if _separable(groups, plan.classes, wary):
            offsets = log_priors(groups.counts, debiasing.floor)
            return Labelling(rows, labels, members, offsets, groups)
    offsets = log_priors(np.bincount(labels, minlength=len(plan.classes))[None])
    return Labelling(rows, labels, np.zeros(len(rows), np.int64), offsets, groups)


def setting_aside(plan: Plan, labelling: Labelling) -> Labelling:
    """Takes a tenth of the rows, up to 1,000, out of training to calibrate on."""
    parts = labelling.rows, labelling.labels, labelling.members
    splitter = StratifiedHoldOut(min(0.1, 1000 / len(parts[0])), plan.config.seed + 1)
    kept, aside = next(splitter.split(parts[0], parts[1], units_of(plan.dataset, parts[0])))
    rows, labels, members = (part[kept] for part in parts)
    set_aside = tuple(part[aside] for part in parts)
    return replace(labelling, rows=rows, labels=labels, members=members, set_aside=set_aside)


def _separable(groups: Groups, classes: tuple[str, ...], wary: bool) -> bool:
    """Tells whether training should use the groups. If `wary`, only those that plainly mislead."""
    if wary and not measure_confounding(groups.counts).widespread:
        return False
    if groups.may_be_content or (wary and not groups.lie_far_apart):
        warn(
            f"{MAY_BE_CONTENT} If they are sites, name them with --site, or set method.groups=fine."
        )
        return False
    if measure_confounding(groups.counts).verdict == "coincide":
        warn(
            "The style groups coincide with the classes, so nothing can be separated, and training "
            "goes on without the group offset. Add samples that show a class in another's style."
        )
        return False
    counts = groups.counts
    in_company = counts.sum(1, keepdims=True) - counts
    alone = np.flatnonzero(np.minimum(counts, in_company).sum(0) == 0)
    if len(alone):
        warn(
            f"No style group holds the class {some_of(classes[n] for n in alone)} beside another, "
            "so it cannot be told from its style. Add samples that show it in another's style."
        )
    return True
