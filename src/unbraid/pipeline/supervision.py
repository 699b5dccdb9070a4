"""Batches that hold only the supervision a method declares."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from unbraid.core.batch import Batch, Needs
from unbraid.core.errors import some_of, warn
from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import MISSING
from unbraid.data.inputs import Inputs
from unbraid.groups.confounding import measure_confounding
from unbraid.groups.groups import Groups, fit_groups, log_priors
from unbraid.modalities.formats import style_features_of
from unbraid.pipeline.plan import Plan
from unbraid.splits.pairs import factor_levels, pair_sampler
from unbraid.splits.sampling import batch_positions
from unbraid.training.loop import Batches

AUDITED_SAMPLES = 6000


@dataclass(frozen=True)
class Labelling:
    """What is known of the labels in training.

    Attributes:
        rows: the training rows that have a label.
        labels: the class of each.
        members: each one's row of `offsets`.
        offsets: (groups, classes) log shares. One row, the classes' own shares, without debiasing.
    """

    rows: np.ndarray
    labels: np.ndarray
    members: np.ndarray
    offsets: np.ndarray
    groups: Groups

    def batch(self, x: torch.Tensor, positions: np.ndarray) -> Batch:
        labels, groups = self.labels[positions], self.members[positions]
        offsets = torch.from_numpy(self.offsets[groups])
        return Batch(x, torch.from_numpy(labels), offsets, groups=torch.from_numpy(groups))


def fit_label_offsets(plan: Plan) -> Labelling | None:
    """Groups are found for every labelled run, for the report. Only debiasing trains with them."""
    if plan.dataset.labels is None:
        return None
    rows, seed, debiasing = plan.split.train, plan.config.seed, plan.config.method.debiasing
    labels = plan.dataset.labels.matched_to(plan.classes)
    rows = rows[labels.numbers[rows] != MISSING]
    if debiasing is None:
        groups, _ = fit_groups(
            partial(style_features_of, plan.format),
            plan.inputs,
            at_most(rows, AUDITED_SAMPLES, seed),
            labels,
            "found",
            None,
            seed,
        )
    else:
        groups, members = fit_groups(
            partial(style_features_of, plan.format),
            plan.inputs,
            rows,
            labels,
            debiasing.groups,
            plan.dataset.styles,
            seed,
        )
        if _separable(groups, plan.classes):
            return Labelling(
                rows,
                labels.numbers[rows],
                members,
                log_priors(groups.counts, debiasing.floor),
                groups,
            )
    shares = log_priors(labels[rows].counts[None])
    return Labelling(rows, labels.numbers[rows], np.zeros(len(rows), np.int64), shares, groups)


def _separable(groups: Groups, classes: tuple[str, ...]) -> bool:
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


def batches_for(plan: Plan, labelling: Labelling | None, inputs: Inputs | None = None) -> Batches:
    inputs = inputs or plan.inputs
    config, rows = plan.config, plan.split.train
    if config.method.needs in (Needs.PAIRS, Needs.NAMED_PAIRS):
        return _pair_batches(plan, inputs)

    def batch(step: int) -> Batch:
        positions = batch_positions(len(rows), config.training.batch_size, config.seed, step)
        x = inputs.take(rows[positions])
        wanted = labelling if config.method.needs is Needs.LABELS else None
        return wanted.batch(x, positions) if wanted else Batch(x)

    return batch


def _pair_batches(plan: Plan, inputs: Inputs) -> Batches:
    config, method, rows = plan.config, plan.config.method, plan.split.train
    factors = factor_levels(plan.dataset, rows).shape[1] if plan.dataset.factors else 0
    method.check_pairs(config.pairs.k, factors)
    sampler = pair_sampler(plan.dataset, rows, config.pairs, config.seed)

    def batch(step: int) -> Batch:
        rng = stream(config.seed, "pairs", step)
        most = method.most_changes(config.pairs.k, step / config.training.steps)
        drawn = sampler.draw(config.training.batch_size, most, rng)
        shared = None
        if method.needs is Needs.NAMED_PAIRS and drawn.changed is not None:
            named = (rng.random(drawn.changed.shape) + drawn.changed).argmin(1)
            shared = torch.from_numpy(named[:, None] == np.arange(factors))
        return Batch(
            inputs.take(drawn.rows.T.reshape(-1)),
            changes=torch.from_numpy(drawn.changes),
            most_changes=max(most, int(drawn.changes.max())),
            shared=shared,
        )

    return batch
