"""How long a plan will train on one core, from timing a few of its steps."""

import time

from unbraid.codes.batches import batches_for
from unbraid.codes.building import build_model
from unbraid.core.threads import cpu_setup
from unbraid.planning.labelling import fit_label_offsets
from unbraid.planning.plan import Plan
from unbraid.training.loop import train

_TIMED_STEPS = 4


def training_seconds(plan: Plan) -> float:
    """Estimates how long a plan will train, from the time of a few steps."""
    config = plan.config
    with cpu_setup(1):
        model = build_model(config, plan.format, len(plan.classes)).model
        batches = batches_for(plan, fit_label_offsets(plan))
        for steps in (1, _TIMED_STEPS):  # the first step pays for setting up
            settings = config.training.model_copy(update={"steps": steps, "tensorboard": None})
            began = time.monotonic()
            train(model, config.method.phases(), batches, settings, config.seed, title="Timing")
    return (time.monotonic() - began) / _TIMED_STEPS * config.training.steps
