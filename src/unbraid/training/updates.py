"""One update of the weights: run as it is, or replayed as a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from unbraid.core.batch import Batch, Step
from unbraid.training.divergence import SIZE, TOTAL
from unbraid.training.state import TrainingState

Values = dict[str, Tensor]
Update = Callable[[Step], Values]
_WARM_UP = 3  # steps that make the optimisers' state and pick the kernels, before the capture


def update(state: TrainingState, step: Step) -> Values:
    """Runs every phase in turn. Nothing here reads a value back from the device."""
    values: Values = {}
    sums: Values = {}
    for loss, optimiser, repeats in zip(state.losses, state.optimisers, state.repeats, strict=True):
        for _ in range(repeats):
            total, terms, watched = loss(step)
            optimiser.zero_grad()
            total.backward(inputs=optimiser.param_groups[0]["params"])
            optimiser.step()
            values |= terms
            sums = sums or {TOTAL: watched.sum(), SIZE: watched.abs().sum()}
    return values | sums


def cuda_graph(work: Update, step: Step) -> Callable[[], Values]:
    """Records the work without doing it, and gives what does it."""
    graph = torch.cuda.CUDAGraph()
    # The stream that PyTorch would pick stays on the card of the process's first capture.
    with torch.cuda.graph(graph, stream=torch.cuda.Stream(step.batch.x.device)):
        values = work(step)

    def replay() -> Values:
        graph.replay()
        return dict(zip(values, torch.stack(list(values.values())), strict=True))  # a copy

    return replay


def on_side_stream(work: Update, step: Step) -> Values:
    """Does the work off the main stream, as CUDA asks before a capture."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        values = work(step)
    torch.cuda.current_stream().wait_stream(side)
    return values


class Replayed:
    """A CUDA graph's update. It reads fixed addresses, so batch and step are copied there."""

    def __init__(
        self,
        work: Update,
        capture: Callable[[Update, Step], Callable[[], Values]] = cuda_graph,
        warm_up: Callable[[Update, Step], Values] = on_side_stream,
    ) -> None:
        self._work, self._capture, self._warm_up = work, capture, warm_up
        self._calls = 0
        self._number: Any = None
        self._fixed: dict[str, Any] = {}
        self._replay: Callable[[], Values] | None = None

    def __call__(self, step: Step) -> Values:
        self._calls += 1
        if self._calls <= _WARM_UP:
            return self._warm_up(self._work, step)
        now = {name: value for name, value in vars(step.batch).items() if value is not None}
        if self._replay is None:
            device = step.batch.x.device
            self._fixed = {k: torch.as_tensor(v, device=device).clone() for k, v in now.items()}
            self._number = torch.tensor(step.number, device=device)
            fixed = Step(Batch(**self._fixed), self._number, step.total)
            self._replay = self._capture(self._work, fixed)
        self._number.fill_(step.number)
        for name, value in now.items():
            place = self._fixed[name]
            (place.copy_ if isinstance(value, Tensor) else place.fill_)(value)
        return self._replay()
