"""Turning codes into samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError
from unbraid.core.posterior import Posterior
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs, Rendered
from unbraid.methods.base import Phase
from unbraid.modalities.format import F, TrainingData
from unbraid.modalities.settings import DrawingSettings
from unbraid.networks.model import Model
from unbraid.training.divergence import Diverged
from unbraid.training.loop import Batches, train
from unbraid.training.settings import TrainingSettings


class Trained(NamedTuple):
    """A trained model, with the size of its content code. That is None where it has no parts.

    `shared_styles` tells `Renderer.fit` that the data has styles which any class can take.
    """

    model: Model
    content: int | None
    shared_styles: bool = False

    def logits(self, code: Tensor) -> Tensor:
        """Gives the classifier's (B, classes) logits of whole codes."""
        return self.model["classifier"](code[:, : self.content])

    @torch.no_grad()
    def encoded(self, inputs: Inputs, rows: np.ndarray) -> Posterior:
        """Gives the posteriors of these rows, without the codes of any tokens."""
        parts = (self.model.encode(torch.from_numpy(x)) for x in inputs.chunks(rows))
        means, log_vars = zip(*((part.mean, part.log_var) for part in parts), strict=True)
        return Posterior(torch.cat(means), torch.cat(log_vars))

    @torch.no_grad()
    def examples(self, data: TrainingData[Any], most: int, seed: int) -> tuple[np.ndarray, ...]:
        """Gives up to `most` rows to draw, with their classes or else those that it predicts."""
        rows, labels = data.labelled(most, seed)
        if len(more := at_most(data.unlabelled, most - len(rows), seed)):
            guesses = self.logits(self.encoded(data.inputs, more).mean).argmax(1)
            rows, labels = np.r_[rows, more], np.r_[labels, guesses.numpy()]
        return rows, labels

    def decoded(self, code: Tensor, source: Posterior | None) -> Tensor:
        """Gives the decoder's samples, in the network's form."""
        return self.model.likelihood.mean(self.model.decode(code, source, noisy=False))


class Budget(NamedTuple):
    """The steps, seed and device with which a renderer trains a network of its own."""

    steps: int
    seed: int
    device: str
    perceptual_model: str = ""


class Originals(NamedTuple):
    """The real pictures that give B swaps their content and style, and the first's codes."""

    content: Tensor
    style: Tensor
    code: Tensor


@dataclass(frozen=True)
class Renderer(Generic[F]):
    """A drawer of samples that needs only the format. A subclass adds fields for what it learns.

    Attributes:
        saved: the names of those in the run's drawing.npz, in the order of the fields.
        note: a warning that goes with every result, where results are not decoded.
        explanation: what the report says of how results are made.
        draws_details: a small change of the code changes the result a little, as harmonising needs.
        restyles: swaps are drawn by `restyle`, and the note is only for those of `draw`.
    """

    format: F
    saved: ClassVar[tuple[str, ...]] = ()
    note: ClassVar[str] = ""
    explanation: ClassVar[str] = ""
    restyles: ClassVar[bool] = False
    draws_details: ClassVar[bool] = True

    @property
    def swap_note(self) -> str:
        """Gives the note, if it applies to swaps."""
        return "" if self.restyles else self.note

    @classmethod
    def require(cls, settings: DrawingSettings) -> None:
        """Raises, before any training, if `fit` would lack something."""

    @classmethod
    def fit(cls, data: TrainingData[F], trained: Trained, budget: Budget) -> Self:
        """Learns from the training rows, and leaves the model as it is."""
        return cls(data.format)

    def draw(self, trained: Trained, code: Tensor, source: Posterior | None) -> Sequence[Rendered]:
        """Draws a sample for each code. `source` holds the posteriors they were edited from."""
        return self.format.shown(trained.decoded(code, source).numpy())

    def restyle(self, trained: Trained, code: Tensor, originals: Originals) -> Sequence[Rendered]:
        """Draws a picture for each code, over the one that gave its content."""
        raise NotImplementedError

    def styles(self, trained: Trained, code: Tensor, pictures: Tensor) -> Tensor:
        """Gives (B, S) each picture's style for `redraw`. Without a split it is the whole code."""
        return code[:, trained.content or 0 :]

    def redraw(self, trained: Trained, code: Tensor, pictures: Tensor, styles: Tensor) -> Tensor:
        """Draws the (B, C, H, W) pictures, whose codes these are, in these styles."""
        code = torch.cat([code[:, : trained.content or 0], styles], 1)
        return torch.from_numpy(np.array(self.draw(trained, code, None)))

    def pack(self) -> dict[str, np.ndarray]:
        """Gives the members of drawing.npz. A network has one for each of its weights."""
        arrays: dict[str, np.ndarray] = {}
        for name, value in zip(self.saved, list(vars(self).values())[1:], strict=True):
            if isinstance(value, nn.Module):
                arrays |= {k: v.numpy() for k, v in value.state_dict(prefix=f"{name}.").items()}
            else:
                arrays[name] = value
        return arrays

    @classmethod
    def unpack(cls, format_: F, arrays: Mapping[str, np.ndarray], trained: Trained) -> Self:
        """Rebuilds the renderer from what `pack` gave. A subclass with a network builds it here."""
        return cls(format_, *(arrays[name] for name in cls.saved))


def train_drawing(
    model: Model,
    phases: Sequence[Phase],
    batches: Batches,
    budget: Budget,
    title: str,
    work: str,
    **how: Any,
) -> None:
    """Trains networks that draw pictures. `how` holds other settings of their training.

    `work` names that in the error, should it diverge.
    """
    settings = TrainingSettings(steps=budget.steps, device=budget.device, **how)
    try:
        train(model, phases, batches, settings, budget.seed, None, title)
    except Diverged as error:
        raise UnbraidError(
            f"{work} diverged: {error.cause}. Set drawing.steps=0"
            + either("; with --resume the rest of the training is kept.", ".")
        ) from error


def load_weights(network: nn.Module, name: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Fills a network from the members that `Renderer.pack` made of it."""
    weights = {key: torch.tensor(arrays[f"{name}.{key}"]) for key in network.state_dict()}
    network.eval().load_state_dict(weights)
