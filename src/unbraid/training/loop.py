"""The one loop. It knows phases and batches, and no method by name."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from unbraid.core.batch import Batch, Step
from unbraid.core.errors import UnbraidError, log
from unbraid.core.progress import progress
from unbraid.core.schedules import one_cycle
from unbraid.core.seeds import seed_torch, torch_stream
from unbraid.methods.base import Phase
from unbraid.networks.model import Model
from unbraid.training.devices import pick_device
from unbraid.training.settings import TrainingSettings
from unbraid.training.state import History, TrainingState

CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.02
Batches = Callable[[int], Batch]


def train(
    model: Model,
    phases: Sequence[Phase],
    batches: Batches,
    settings: TrainingSettings,
    seed: int,
    checkpoint: Path | None = None,
    title: str = "Training",
) -> History:
    """Trains in place, from the checkpoint if there is one. The model ends on the CPU."""
    model.to(pick_device(settings.device)).train()
    state = TrainingState(model, phases, settings)
    if checkpoint and checkpoint.exists():
        state.restore(checkpoint)
        log.info(f"Resuming from step {state.step:,} of {settings.steps:,}")
    # Losses are read once a window, since each reading makes a GPU wait.
    window = min(20, max(1, settings.steps // 100))
    next_save = time.monotonic() + CHECKPOINT_SECONDS
    with torch_stream(seed, "training"), progress(title, settings.steps, state.step) as advance:
        while state.step < settings.steps:
            numbers = range(state.step, min(state.step + window, settings.steps))
            values = [_update(state, phases, batches(n), n, settings, seed) for n in numbers]
            state.history.append(_summary(values, numbers, checkpoint))
            state.step = numbers.stop
            advance(len(numbers))
            began = time.monotonic()
            if state.step == settings.steps or began >= next_save:
                if not state.is_finite():
                    raise _diverged("a weight", state.step, checkpoint)
                if checkpoint:
                    state.save(checkpoint)
                now = time.monotonic()
                next_save = now + max(CHECKPOINT_SECONDS, (now - began) / _CHECKPOINT_SHARE)
    model.cpu().eval().zero_grad()
    return state.history


def _update(
    state: TrainingState,
    phases: Sequence[Phase],
    batch: Batch,
    number: int,
    settings: TrainingSettings,
    seed: int,
) -> dict[str, Tensor]:
    device = state.model.device
    seed_torch(seed, "step", number, device.type)
    step = Step(batch.to(device), number, settings.steps)
    values: dict[str, Tensor] = {}
    for phase, optimiser in zip(phases, state.optimisers, strict=True):
        group = optimiser.param_groups[0]
        if phase.learning_rate is None and settings.schedule == "one-cycle":
            group["lr"] = settings.learning_rate * one_cycle(step.progress)
        terms = phase.loss(state.model, step)
        optimiser.zero_grad()
        total = torch.stack([value * weight for value, weight in terms.values()]).sum()
        total.backward(inputs=group["params"])
        optimiser.step()
        values |= {name: term.value.detach() for name, term in terms.items()}
    return values


def _summary(
    values: list[dict[str, Tensor]], numbers: range, checkpoint: Path | None
) -> dict[str, float]:
    names = list(values[0])
    table = torch.stack([torch.stack(list(row.values())) for row in values]).cpu()  # step, term
    if not table.isfinite().all():
        row, column = (~table.isfinite()).nonzero()[0].tolist()
        raise _diverged(f"the term {names[column]!r}", numbers[row] + 1, checkpoint)
    return {"step": numbers.stop} | dict(zip(names, table.double().mean(0).tolist(), strict=True))


def _diverged(what: str, step: int, checkpoint: Path | None) -> UnbraidError:
    kept = (
        f" The last good checkpoint is {checkpoint}." if checkpoint and checkpoint.exists() else ""
    )
    return UnbraidError(
        f"Training diverged: {what} was no longer finite at step {step:,}. Lower "
        f"training.learning_rate or the method's weights, and train again.{kept}"
    )
