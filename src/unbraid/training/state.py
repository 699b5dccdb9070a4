"""Everything that training changes, and its checkpoint."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from unbraid.core.batch import Step, UnwatchedTerm
from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.core.files import damaged
from unbraid.core.tensors import read_tensors, write_tensors
from unbraid.losses.schedules import one_cycle
from unbraid.methods.base import Phase
from unbraid.networks.model import Model
from unbraid.training.muon import Muon
from unbraid.training.settings import TrainingSettings
from unbraid.training.soap import Soap

History = list[dict[str, float]]


class PhaseLoss(nn.Module):
    """A phase as a module that owns only the networks it trains, for DistributedDataParallel."""

    def __init__(self, model: Model, phase: Phase, trained: Sequence[str]) -> None:
        super().__init__()
        if isinstance(trained, str) or not set(trained) <= set(model):
            raise UnbraidError(
                f"A phase cannot train {trained!r}. Give a tuple from {some_of(model, 9)}, "
                'with a comma even after one, as in ("encoder",).'
            )
        self.trained = nn.ModuleList(model[name] for name in trained)
        self._terms = partial(phase.loss, model)

    def forward(self, step: Step) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """Gives the loss, each term's value, and the weighted terms watched for divergence."""
        terms = self._terms(step)
        if not (isinstance(terms, Mapping) and terms and all(map(_is_term, terms.values()))):
            raise UnbraidError(
                f"{getattr(self._terms.func, '__qualname__', 'A loss')} must return a dict such as "
                '{"error": Term(value, weight)}, where each value is a tensor of one number.'
            )
        weighted = torch.stack([value * weight for value, weight in terms.values()])
        pairs = zip(weighted.detach(), terms.values(), strict=True)
        watched = torch.stack([v * (not isinstance(term, UnwatchedTerm)) for v, term in pairs])
        return weighted.sum(), {name: term.value.detach() for name, term in terms.items()}, watched


def _is_term(term: object) -> bool:
    return isinstance(term, Sequence) and len(term) == 2 and getattr(term[0], "ndim", None) == 0


class TrainingState:
    """The model, an optimiser for each phase, the step and the history."""

    def __init__(
        self, model: Model, phases: Sequence[Phase], settings: TrainingSettings, together: bool
    ) -> None:
        self.model, self.settings, self.device = model, settings, model.device
        self.step = 0
        self.history: History = []
        self.watched: History = []  # as `check_losses` takes it
        rest = [name for name in model if not any(name in phase.networks for phase in phases)]
        if sum(not phase.networks for phase in phases) > 1:
            warn(f"Several phases name no networks, so each of them trains {some_of(rest)}.")
        losses = [PhaseLoss(model, phase, phase.networks or rest) for phase in phases]
        self.optimisers = list(map(self._optimiser, phases, losses))
        self.repeats = [phase.repeats for phase in phases]
        cycles = settings.schedule == "one-cycle"
        self._scheduled = [cycles and phase.learning_rate is None for phase in phases]
        shared = partial(DistributedDataParallel, find_unused_parameters=True)
        self.losses: list[nn.Module] = [shared(loss) if together else loss for loss in losses]

    def _optimiser(self, phase: Phase, loss: nn.Module) -> torch.optim.Optimizer:
        settings = self.settings
        rate: float | Tensor = phase.learning_rate or settings.learning_rate
        rate = torch.tensor(rate, device=self.device) if settings.cuda_graph else rate
        trained = [parameter for parameter in loss.parameters() if parameter.requires_grad]
        if settings.optimizer == "soap" and not phase.learning_rate:
            return Soap(trained, rate, phase.betas, settings.weight_decay)
        orthogonal = settings.optimizer == "muon" and not phase.learning_rate
        return (Muon if orthogonal else torch.optim.AdamW)(
            trained,
            rate,
            phase.betas,
            weight_decay=0.0 if phase.learning_rate else settings.weight_decay,
            fused=True,
            capturable=settings.cuda_graph,
        )

    def set_rates(self, progress: float) -> None:
        """Moves the scheduled learning rates to this point of training."""
        rate = self.settings.learning_rate * one_cycle(progress)
        for optimiser in compress(self.optimisers, self._scheduled):
            group = optimiser.param_groups[0]
            if isinstance(group["lr"], Tensor):  # a graph would keep a plain number for ever
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate

    def follow(self, number: int) -> None:
        """Does what the optimisers need after this step, and a CUDA graph cannot record."""
        for optimiser in self.optimisers:
            if isinstance(optimiser, Soap):
                optimiser.follow(number)

    def is_finite(self) -> bool:
        """Tells whether every weight is finite."""
        return all(bool(value.isfinite().all()) for value in self.model.state_dict().values())

    def save(self, path: Path) -> None:
        """Writes the checkpoint."""
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in moments.items()}
        notes = {"step": self.step, "history": self.history, "watched": self.watched}
        write_tensors(path, tensors, {name: json.dumps(note) for name, note in notes.items()})

    def restore(self, path: Path) -> None:
        """Goes back to the checkpoint."""
        tensors, notes = read_tensors(path)
        with damaged(path):
            self.model.load_state_dict(_under("model/", tensors))
            for number, optimiser in enumerate(self.optimisers):
                saved = optimiser.state_dict()
                for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                    if moments := _under(f"{number}/{index}/", tensors):
                        own = isinstance(optimiser, Soap)
                        saved["state"][index] = moments if own else _laid_out_as(parameter, moments)
                optimiser.load_state_dict(saved)
            self.step, self.history = int(notes["step"]), json.loads(notes["history"])
            self.watched = json.loads(notes.get("watched", "[]"))


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def _laid_out_as(parameter: Tensor, moments: dict[str, Tensor]) -> dict[str, Tensor]:
    """Gives each moment its parameter's strides, since fused Adam walks raw memory."""
    return {
        name: torch.empty_like(parameter).copy_(value) if value.ndim else value
        for name, value in moments.items()
    }
