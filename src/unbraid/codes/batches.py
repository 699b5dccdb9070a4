"""Batches that hold only the supervision that a method declares."""

from collections.abc import Callable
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
from unbraid.splits.sampling import batch_positions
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
    config, wanted = plan.config, labelling if plan.config.method.needs is Needs.LABELS else None
    rows = wanted.rows if wanted else plan.split.train
    if config.method.needs in (Needs.PAIRS, Needs.NAMED_PAIRS):
        return _pair_batches(plan, take)
    ranks = None
    if wanted and plan.dataset.targets is not None:
        ranks = torch.from_numpy(rankdata(plan.dataset.targets[rows]) / len(rows)).float()

    def batch(step: int) -> Batch:
        positions = batch_positions(len(rows), config.training.batch_size, config.seed, step)
        if not wanted:
            return Batch(take(rows[positions]))
        known = wanted.labels[positions], wanted.members[positions]
        labels, groups, offsets = map(torch.from_numpy, (*known, wanted.offsets[known[1]]))
        ranked = None if ranks is None else ranks[positions]
        return Batch(take(rows[positions]), labels, offsets, groups=groups, ranks=ranked)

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
