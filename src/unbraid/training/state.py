"""Everything that training changes, and its checkpoint."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from unbraid.core.tensors import damaged, read_tensors, write_tensors
from unbraid.methods.base import Phase
from unbraid.networks.model import Model
from unbraid.training.settings import TrainingSettings

History = list[dict[str, float]]


class TrainingState:
    def __init__(self, model: Model, phases: Sequence[Phase], settings: TrainingSettings) -> None:
        self.model = model
        self.step = 0
        self.history: History = []
        self.optimisers = [
            torch.optim.AdamW(
                parameters,
                phase.learning_rate or settings.learning_rate,
                phase.betas,
                weight_decay=0.0 if phase.learning_rate else settings.weight_decay,
                fused=True,
            )
            for phase, parameters in zip(phases, _parameters(model, phases), strict=True)
        ]

    def is_finite(self) -> bool:
        return all(bool(value.isfinite().all()) for value in self.model.state_dict().values())

    def save(self, path: Path) -> None:
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in moments.items()}
        write_tensors(path, tensors, {"step": str(self.step), "history": json.dumps(self.history)})

    def restore(self, path: Path) -> None:
        tensors, notes = read_tensors(path)
        with damaged(path):
            self.model.load_state_dict(_under("model/", tensors))
            for number, optimiser in enumerate(self.optimisers):
                saved = optimiser.state_dict()
                for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                    if moments := _under(f"{number}/{index}/", tensors):
                        saved["state"][index] = _laid_out_as(parameter, moments)
                optimiser.load_state_dict(saved)
            self.step, self.history = int(notes["step"]), json.loads(notes["history"])


def _parameters(model: Model, phases: Sequence[Phase]) -> list[list[nn.Parameter]]:
    named = {name for phase in phases for name in phase.networks}
    rest = [name for name in model if name not in named]
    return [
        [parameter for name in phase.networks or rest for parameter in model[name].parameters()]
        for phase in phases
    ]


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def _laid_out_as(parameter: Tensor, moments: dict[str, Tensor]) -> dict[str, Tensor]:
    """Fused Adam walks raw memory, so a moment must have its parameter's strides."""
    return {
        name: value if name == "step" else torch.empty_like(parameter).copy_(value)
        for name, value in moments.items()
    }
