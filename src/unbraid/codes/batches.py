"""Batches that hold only the supervision that a method declares."""

from dataclasses import replace

import numpy as np
import torch
from scipy.stats import rankdata

from unbraid.core.batch import Batch
from unbraid.core.seeds import stream
from unbraid.core.supervision import Needs
from unbraid.data.inputs import Inputs
from unbraid.planning.labelling import Labelling
from unbraid.planning.plan import Plan
from unbraid.splits.pairs import factor_levels, pair_sampler
from unbraid.splits.sampling import batch_positions
from unbraid.training.loop import Batches


def batches_for(plan: Plan, labelling: Labelling | None, inputs: Inputs | None = None) -> Batches:
    """What gives the batch of any step."""
    inputs = inputs or plan.inputs
    config, wanted = plan.config, labelling if plan.config.method.needs is Needs.LABELS else None
    rows = wanted.rows if wanted else plan.split.train
    if config.method.needs in (Needs.PAIRS, Needs.NAMED_PAIRS):
        return _pair_batches(plan, inputs)
    ranks = None
    if wanted and plan.dataset.targets is not None:
        ranks = torch.from_numpy(rankdata(plan.dataset.targets[rows]) / len(rows)).float()

    def batch(step: int) -> Batch:
        positions = batch_positions(len(rows), config.training.batch_size, config.seed, step)
        x = inputs.take(rows[positions])
        found = wanted.batch(x, positions) if wanted else Batch(x)
        return found if ranks is None else replace(found, ranks=ranks[positions])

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
