"""Batches that hold only the supervision that a method declares."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from unbraid.core.batch import Batch, moved
from unbraid.core.seeds import stream
from unbraid.core.sequences import is_sequence
from unbraid.core.supervision import Needs
from unbraid.data.inputs import Inputs
from unbraid.planning.labelling import Labelling
from unbraid.planning.plan import Plan
from unbraid.splits.pairs import factor_levels, pair_sampler
from unbraid.splits.sampling import batch_positions, evened
from unbraid.training.devices import pick_device
from unbraid.training.loop import Batches

Take = Callable[[np.ndarray], Tensor]


def _converted(inputs: Inputs, rows: np.ndarray) -> Tensor:
    return torch.from_numpy(inputs.take(rows))


def resident(inputs: Inputs, rows: np.ndarray, device: torch.device, max_bytes: int) -> Take | None:
    """Converts these rows once and keeps them on the device, if they fit and have one shape."""
    first = inputs.take(rows[:1])
    if is_sequence(first) or len(rows) * first.nbytes > max_bytes:
        return None
    kept = torch.empty((len(rows), *first.shape[1:]), device=device)
    for part, x in zip(kept.split(inputs.chunk), inputs.chunks(rows), strict=True):
        part.copy_(torch.from_numpy(x))
    place = np.full(rows.max() + 1, -1)
    place[rows] = np.arange(len(rows))
    return lambda wanted: kept.index_select(0, moved(torch.from_numpy(place[wanted]), device))


def batches_for(plan: Plan, labelling: Labelling | None, take: Take | None = None) -> Batches:
    """Makes the function that gives the batch of any step."""
    take = take or partial(_converted, plan.inputs)
    config, rows = plan.config, plan.split.train
    if config.method.needs in (Needs.PAIRS, Needs.NAMED_PAIRS):
        return _pair_batches(plan, take)
    if labelling and config.method.needs is Needs.LABELS:
        known = labelling.rows, labelling.labels, labelling.members, labelling.offsets
        batches = labelled_batches(plan, *known, take)
        return _with_further(plan, batches, take) if len(plan.unlabelled) else batches
    size = config.training.batch_size
    return lambda step: Batch(take(rows[batch_positions(len(rows), size, config.seed, step)]))


def labelled_batches(
    plan: Plan,
    rows: np.ndarray,
    y: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    take: Take | None = None,
) -> Batches:
    """Makes the batches of these rows. The arrays are as in `Labelling`."""
    config, ranks, take = plan.config, None, take or partial(_converted, plan.inputs)
    if plan.dataset.targets is not None:
        ranks = torch.from_numpy(rankdata(plan.dataset.targets[rows]) / len(rows)).float()

    drawn, device = np.arange(len(rows)), pick_device(config.training.device)
    if plan.modality.evens_classes:
        drawn, repeats = evened(y, len(plan.classes))
        offsets = offsets + np.log(repeats, dtype=np.float32)

    def batch(step: int) -> Batch:
        at = drawn[batch_positions(len(drawn), config.training.batch_size, config.seed, step)]
        labels, groups, added = map(torch.from_numpy, (y[at], members[at], offsets[members[at]]))
        rng = stream(config.seed, "vary", step)
        x = plan.modality.varied(moved(take(rows[at]), device), plan.format, config.data, rng)
        return Batch(x, labels, added, groups=groups, ranks=None if ranks is None else ranks[at])

    return batch


def _with_further(plan: Plan, batches: Batches, take: Take) -> Batches:
    """Draws from all rows and varies them alike, or batch norm would learn other statistics."""
    rows, size, seed = plan.autoencoded, plan.config.training.batch_size, plan.config.seed + 1
    device = pick_device(plan.config.training.device)

    def batch(step: int) -> Batch:
        x = moved(take(rows[batch_positions(len(rows), size, seed, step)]), device)
        x = plan.modality.varied(x, plan.format, plan.config.data, stream(seed, "vary", step))
        return replace(batches(step), further=x)

    return batch


def _pair_batches(plan: Plan, take: Take) -> Batches:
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
            take(drawn.rows.T.reshape(-1)),
            changes=torch.from_numpy(drawn.changes),
            most_changes=max(most, int(drawn.changes.max())),
            shared=shared,
        )

    return batch
