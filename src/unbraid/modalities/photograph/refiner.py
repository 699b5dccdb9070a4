"""Drawing photographs with a copy of the decoder, which trains on once the codes are fixed."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from unbraid.core.batch import require
from unbraid.core.errors import log
from unbraid.core.posterior import Posterior
from unbraid.core.seeds import at_most, stream
from unbraid.core.torch_seeds import torch_stream
from unbraid.methods.base import Phase
from unbraid.modalities.embedding.class_effects import class_effects, share_that_stays, shrinkage
from unbraid.modalities.format import TrainingData
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.photograph.colours import Colours
from unbraid.modalities.photograph.losses import PhotographBatch, PhotographLosses
from unbraid.modalities.renderer import Budget, Renderer, Trained, load_weights, train_drawing
from unbraid.modalities.resnet_weights import perceptual_model
from unbraid.modalities.settings import DrawingSettings
from unbraid.networks.model import Model
from unbraid.networks.photographs import detail
from unbraid.networks.restyling import FeatureDiscriminator

_MAX_PICTURES, _MEASURED = 50_000, 2000
_BATCH_SIZE, _SWAPS = 8, 4
_WAY = 0.25, 0.5  # towards another content. Nearer its own, an edit is much like a swap
_NOISE = 1.5  # of the posterior's deviation
_CLASS_GAIN = 2.0  # so that the one class weighs as much as several numbers of a style
_RATE, _BETAS = 1e-3, (0.5, 0.99)


@dataclass(frozen=True)
class PhotographRefiner(Renderer[PictureFormat]):
    """A renderer with a second decoder, on which no code, classifier or score depends."""

    decoder: nn.Module
    saved = ("decoder",)

    @classmethod
    def require(cls, settings: DrawingSettings) -> None:
        perceptual_model(settings.perceptual_model)

    @classmethod
    def fit(cls, data: TrainingData[PictureFormat], trained: Trained, budget: Budget) -> Self:
        log.info(f"Refining the decoder, {budget.steps:,} steps. drawing.steps=0 leaves that out")
        batches = PhotographBatches(data, trained, budget.seed)
        perceptual = perceptual_model(budget.perceptual_model)
        with torch_stream(budget.seed, "refiner"):
            size = require(batches(0).conditions).shape[1]
            critic = FeatureDiscriminator(perceptual.widths, size, len(data.classes))
        decoder, losses = copy.deepcopy(trained.model["decoder"]), batches.losses
        networks = {"decoder": decoder, "discriminator": critic, "perceptual": perceptual}
        phases = [
            Phase(losses.decoder, ("decoder",)),
            Phase(losses.discriminator, ("discriminator",), _RATE, _BETAS),
        ]
        model, work = Model(networks, trained.model.likelihood), "Refining the decoder"
        how: dict[str, Any] = {"optimizer": "muon", "learning_rate": _RATE}
        train_drawing(model, phases, batches, budget, "Refining", work, **how)
        return cls(data.format, decoder)

    def draw(self, trained: Trained, code: Tensor, source: Posterior | None) -> list[Tensor]:
        return list(trained.model.likelihood.mean(self.decoder(code)))

    @classmethod
    def unpack(
        cls, format_: PictureFormat, arrays: Mapping[str, np.ndarray], trained: Trained
    ) -> Self:
        decoder = copy.deepcopy(trained.model["decoder"])
        load_weights(decoder, "decoder", arrays)
        return cls(format_, decoder)


class PhotographBatches:
    """A callable that gives the refining batch of any step, and has the `losses` that suit them."""

    def __init__(self, data: TrainingData[PictureFormat], trained: Trained, seed: int) -> None:
        self._rows, labels = trained.examples(data, _MAX_PICTURES, seed)
        self._labels, self._classes = torch.from_numpy(labels), len(data.classes)
        self._inputs, self._content, self._seed = data.inputs, trained.content, seed
        posterior = trained.encoded(data.inputs, self._rows)
        self._mean, self._deviation = posterior.mean, posterior.variance.sqrt()
        few = at_most(np.arange(len(labels)), _MEASURED)
        chunks = map(torch.from_numpy, data.inputs.chunks(self._rows[few]))
        moments = torch.cat([Colours.of(x, detail(x)).moments for x in chunks])
        known = self._labels[few], self._classes
        share = 0.0 if trained.shared_styles else share_that_stays(moments, *known)
        if share > 0.5:
            log.info("Each class has colours of its own, so swaps will carry less of the donor's")
        kept = share * shrinkage(*known)
        self._effects = kept * class_effects(self._mean[few, self._content :], *known)
        self.losses = PhotographLosses(kept * class_effects(moments, *known), share)

    def __call__(self, step: int) -> PhotographBatch:
        rng, size = stream(self._seed, "refining", step), self._content
        own = rng.integers(len(self._rows), size=_BATCH_SIZE)
        way = torch.from_numpy(rng.uniform(*_WAY, (_BATCH_SIZE, 1))).float()
        way[:_SWAPS] = 0
        mean, style = self._mean[own], self._mean[own, size:]
        noise = torch.from_numpy(rng.standard_normal(mean.shape, np.float32))
        copies = mean + _NOISE * self._deviation[own] * noise
        edits = torch.cat([mean.lerp(mean.roll(-1, 0), way)[:, :size], style.roll(1, 0)], 1)
        # A walk counts as its nearer class. No real picture has a blend of two.
        classes = one_hot(self._labels[own], self._classes).float()
        effects = classes @ self._effects
        styles = torch.cat([copies[:, size:], (style - effects).roll(1, 0) + effects])
        return PhotographBatch(
            torch.from_numpy(self._inputs.take(self._rows[own])),
            self._labels[own],
            codes=torch.cat([copies, edits]),
            ways=way[..., None, None],
            conditions=torch.cat([_CLASS_GAIN * classes.repeat(2, 1), styles], 1),
            shift=(int(rng.integers(4)), int(rng.integers(4))),
        )
