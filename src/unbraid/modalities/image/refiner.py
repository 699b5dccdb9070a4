"""Drawing with a second decoder, which is fitted after the codes and trains on swaps.

A VAE's decoder sees only codes that belong together, and draws the mean of what they could be. So
its swaps are blurred, and often hybrids of two classes.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.core.errors import log
from unbraid.core.posterior import Posterior
from unbraid.core.seeds import at_most, stream
from unbraid.core.torch_seeds import torch_stream
from unbraid.methods.base import Phase
from unbraid.modalities.format import TrainingData
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.image.refining_losses import RefinerLosses, SwapBatch, smoothness
from unbraid.modalities.renderer import Budget, Renderer, Trained, load_weights, train_drawing
from unbraid.networks.model import Model
from unbraid.networks.refining import Discriminator, RefiningDecoder

_MAX_PICTURES = 50_000
_MEASURED = 500  # pictures, for their smoothness
_BATCH_SIZE = 24
_WARM_UP = 0.2  # the share of the steps that only reconstruct
_BETAS = (0.5, 0.99)
_BORROWED = 0.8  # the share of reconstructions whose content code is from another of the class
_NOISE = 0.5  # of the posterior's deviation
# In drawing, the likely class is stressed. More would keep the class at a cost to the style.
_SHARPENING, _GUIDANCE = 2.0, 1.1


@dataclass(frozen=True)
class Refiner(Renderer[PictureFormat]):
    """A renderer with a second decoder, on which no code, classifier or score depends."""

    decoder: RefiningDecoder
    saved = ("decoder",)

    @classmethod
    def fit(cls, data: TrainingData[PictureFormat], trained: Trained, budget: Budget) -> Self:
        assert trained.content is not None
        log.info(f"Refining the decoder, {budget.steps:,} steps. drawing.steps=0 leaves that out")
        batches = SwapBatches(data, trained, budget.seed)
        shape, size, classes = data.format.shape, batches.mean.shape[1], len(data.classes)
        with torch_stream(budget.seed, "refiner"):
            decoder = RefiningDecoder(shape, size, trained.content, classes)
            critic = Discriminator(shape, size - trained.content, classes)
        networks = {name: _Frozen(trained.model[name]) for name in ("encoder", "classifier")}
        model = Model(
            {"decoder": decoder, "discriminator": critic, **networks}, trained.model.likelihood
        )
        few = torch.from_numpy(data.inputs.take(at_most(batches.rows, _MEASURED)))
        losses = RefinerLosses(trained.content, smoothness(few))
        warm = round(_WARM_UP * budget.steps)

        def stage(title: str, first: int, steps: int, *phases: Phase) -> None:
            share, work = budget._replace(steps=steps), "Refining the decoder"
            train_drawing(model, phases, lambda n: batches(first + n), share, title, work)

        if warm:
            stage("Reconstructing", 0, warm, Phase(losses.warm_up, ("decoder",)))
        drawing = Phase(losses.decoder, ("decoder",), betas=_BETAS)
        judging = Phase(losses.discriminator, ("discriminator",), betas=_BETAS)
        stage("Refining", warm, budget.steps - warm, drawing, judging)
        return cls(data.format, decoder)

    def draw(self, trained: Trained, code: Tensor, source: Posterior | None) -> list[Tensor]:
        return list(self.decoder(code, _GUIDANCE * (_SHARPENING * trained.logits(code)).softmax(1)))

    @classmethod
    def unpack(
        cls, format_: PictureFormat, arrays: Mapping[str, np.ndarray], trained: Trained
    ) -> Self:
        assert trained.content is not None
        size = trained.content + arrays["decoder.modulation.0.weight"].shape[1]
        classes = arrays["decoder.layout.0.0.weight"].shape[1] - size
        with torch_stream(0, "refiner"):
            decoder = RefiningDecoder(format_.shape, size, trained.content, classes)
        load_weights(decoder, "decoder", arrays)
        return cls(format_, decoder)


class _Frozen(nn.Module):
    """A copy of a network that stays as it is, with its batch statistics, while others train."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval().requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        return self

    def forward(self, x: Tensor) -> Any:
        return self.network(x)


class SwapBatches:
    """A callable that gives the refining batch of any step."""

    def __init__(self, data: TrainingData[PictureFormat], trained: Trained, seed: int) -> None:
        self.rows, self.labels = trained.examples(data, _MAX_PICTURES, seed)
        self._inputs, self._content, self._seed = data.inputs, trained.content, seed
        posterior = trained.encoded(data.inputs, self.rows)
        self.mean, self._deviation = posterior.mean, posterior.variance.sqrt()
        self._by_class, self._counts = self.labels.argsort(kind="stable"), np.bincount(self.labels)

    def __call__(self, step: int) -> SwapBatch:
        rng, size = stream(self._seed, "refining", step), self._content
        own, other = rng.integers(len(self.rows), size=(2, _BATCH_SIZE))
        labels = self.labels[own]
        starts = self._counts.cumsum() - self._counts
        alike = self._by_class[starts[labels] + rng.integers(self._counts[labels])]
        # A borrowed content code teaches the decoder to take the style from the style code alone.
        content = np.r_[np.where(rng.random(len(own)) < _BORROWED, alike, own), other]
        codes = torch.cat([self.mean[content, :size], self.mean[np.r_[own, own], size:]], 1)
        noise = torch.from_numpy(rng.standard_normal(codes[: len(own)].shape, np.float32))
        codes[: len(own)] += _NOISE * self._deviation[own] * noise
        x = torch.from_numpy(self._inputs.take(self.rows[own]))
        return SwapBatch(x, torch.from_numpy(self.labels[content]), codes=codes)
