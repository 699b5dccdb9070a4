"""The one loop. It knows phases and batches, and no method by name."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import torch

from unbraid.core.batch import Batch, Step
from unbraid.core.errors import log, optional
from unbraid.core.processes import is_first, require_agreement
from unbraid.core.progress import progress
from unbraid.core.torch_seeds import seed_torch, torch_stream
from unbraid.methods.base import Phase
from unbraid.networks.model import Model
from unbraid.training import distributed
from unbraid.training.devices import pick_device, training_on
from unbraid.training.divergence import SIZE, TOTAL, Diverged, check_losses
from unbraid.training.settings import TrainingSettings
from unbraid.training.state import History, TrainingState
from unbraid.training.updates import Replayed, Update, Values, update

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
    together: bool = False,
) -> History:
    """Trains in place, from the checkpoint if there is one. The model ends on the CPU.

    With `together`, every process that has joined makes this call, and they share the work.
    """
    model.train()
    model.in_bfloat16 = settings.precision == "bfloat16"
    with (
        training_on(pick_device(settings.device), model),
        distributed.sharded(model, settings.batch_size) if together else nullcontext(),
    ):
        state = TrainingState(model, phases, settings, together)
        if checkpoint and checkpoint.exists():
            state.restore(checkpoint)
            log.info(f"Resuming from step {state.step:,} of {settings.steps:,}")
        if together:
            require_agreement(state.step)
        _run(state, batches, seed, checkpoint if is_first() else None, title)
    model.in_bfloat16 = False
    model.cpu().eval().zero_grad()
    return state.history


def _run(
    state: TrainingState, batches: Batches, seed: int, checkpoint: Path | None, title: str
) -> None:
    steps, work = state.settings.steps, partial(update, state)
    step_once = partial(_step, state, Replayed(work) if state.settings.cuda_graph else work)
    # Losses are read once a window, since each reading makes a GPU wait.
    window = min(20, max(1, steps // 100))
    next_save = time.monotonic() + CHECKPOINT_SECONDS
    with (
        torch_stream(seed, "training", state.device),
        progress(title, steps, state.step) as advance,
        _board(state) as note,
    ):
        while state.step < steps:
            numbers = range(state.step, min(state.step + window, steps))
            values = [step_once(batches(number), number, seed) for number in numbers]
            if not state.step:
                state.watched.append(_summary(values[:1], numbers[:1], checkpoint))
            summary = _summary(values, numbers, checkpoint)
            if state.watched:  # it is empty where a checkpoint has no record of the start
                state.watched.append(summary)
            state.history.append({k: v for k, v in summary.items() if k not in (TOTAL, SIZE)})
            state.step = numbers.stop
            note(state.history[-1])
            advance(len(numbers))
            began = time.monotonic()
            if state.step == steps or began >= next_save:
                if not state.is_finite():
                    raise _not_finite("a weight", state.step, checkpoint)
                if state.step == steps and state.watched:
                    check_losses(state.watched)
                if checkpoint:
                    state.save(checkpoint)
                now = time.monotonic()
                next_save = now + max(CHECKPOINT_SECONDS, (now - began) / _CHECKPOINT_SHARE)


def _step(state: TrainingState, work: Update, batch: Batch, number: int, seed: int) -> Values:
    seed_torch(seed, "step", number, state.device.type)
    step = Step(batch.to(state.device), number, state.settings.steps)
    state.set_rates(step.progress)
    values = work(step)
    state.follow(number)
    return values


@contextmanager
def _board(state: TrainingState) -> Iterator[Callable[[dict[str, float]], None]]:
    """Yields what sends a row of the history to TensorBoard, if the settings ask for that."""
    if not (state.settings.tensorboard and is_first()):
        yield lambda row: None
        return
    library = optional("torch.utils.tensorboard", "tensorboard", "training.tensorboard")
    folder = Path(state.settings.tensorboard).expanduser()
    with closing(library.SummaryWriter(folder, purge_step=state.step + 1)) as writer:

        def note(row: dict[str, float]) -> None:
            for name in row.keys() - {"step"}:
                writer.add_scalar(f"loss/{name}", row[name], row["step"])

        yield note


def _summary(values: list[Values], numbers: range, checkpoint: Path | None) -> dict[str, float]:
    names = list(values[0])
    table = torch.stack([torch.stack(list(row.values())) for row in values]).cpu()  # step, term
    if not table.isfinite().all():
        row, column = (~table.isfinite()).nonzero()[0].tolist()
        raise _not_finite(f"the term {names[column]!r}", numbers[row] + 1, checkpoint)
    return {"step": numbers.stop} | dict(zip(names, table.double().mean(0).tolist(), strict=True))


def _not_finite(what: str, step: int, checkpoint: Path | None) -> Diverged:
    kept = f". The last checkpoint is {checkpoint}" if checkpoint and checkpoint.exists() else ""
    return Diverged(f"{what} was no longer finite at step {step:,}{kept}")
