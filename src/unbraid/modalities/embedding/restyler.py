"""Drawing swaps of photographs, by redrawing the picture that gives the content.

A code holds too little of a photograph to draw it from, so codes alone are drawn in another way.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.core.errors import log
from unbraid.core.seeds import at_most, stream
from unbraid.core.torch_seeds import torch_stream
from unbraid.losses.likelihoods import Pixels
from unbraid.methods.base import Method, Phase
from unbraid.methods.clear_debiased import ClearDebiased
from unbraid.modalities.base import Dotted
from unbraid.modalities.embedding.class_effects import class_effects, share_that_stays, shrinkage
from unbraid.modalities.embedding.format import THUMBNAIL_SIDE
from unbraid.modalities.embedding.gallery import Gallery, thumbnails
from unbraid.modalities.embedding.restyling_losses import (
    RestylingBatch,
    RestylingLosses,
    palette,
    statistics,
)
from unbraid.modalities.format import TrainingData
from unbraid.modalities.renderer import (
    Budget,
    Originals,
    Renderer,
    Trained,
    load_weights,
    train_drawing,
)
from unbraid.modalities.resizing import resized
from unbraid.modalities.resnet_weights import perceptual_model
from unbraid.modalities.settings import DrawingSettings
from unbraid.networks.model import Model
from unbraid.networks.restyling import FeatureDiscriminator, RestylingUNet

_MAX_PICTURES, _MIN_TRAINED, _MAX_STEPS = 10_000, 400, 3000
_MEASURED = 2000  # pictures, for the spread of the ResNet's statistics and the class effects
_BATCH_SIZE, _SIZE = 8, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
_JUDGING_RATE, _BETAS = 1e-3, (0.5, 0.99)
_CLASS_GAIN = 2.0  # so that the one likely class weighs as much as several numbers of a style


@dataclass(frozen=True)
class Restyler(Renderer[Any]):
    """A renderer that redraws. `scale` is the centre and spread of a style: code, then palette."""

    scale: np.ndarray
    generator: RestylingUNet
    saved: ClassVar[tuple[str, ...]] = ("scale", "generator")
    restyles = draws_details = True

    @classmethod
    def require(cls, settings: DrawingSettings) -> None:
        perceptual_model(settings.perceptual_model)

    @classmethod
    def fit(cls, data: TrainingData[Any], trained: Trained, budget: Budget) -> Self:
        log.info(f"Learning to draw swaps, {budget.steps:,} steps. drawing.steps=0 leaves that out")
        batches = RestylingBatches(data, trained, budget.seed)
        perceptual = perceptual_model(budget.perceptual_model)
        size, classes = batches.scale.shape[1], len(data.classes)
        with torch_stream(budget.seed, "restyler"):
            generator = RestylingUNet(2 * size + classes, data.format.picture_channels)
            critic = FeatureDiscriminator(perceptual.widths, size, classes)
        losses = _losses(batches, perceptual, classes, trained.shared_styles)
        phases = [
            Phase(losses.generator, ("generator",), betas=_BETAS),
            Phase(losses.discriminator, ("discriminator",), _JUDGING_RATE, _BETAS),
        ]
        networks = {"generator": generator, "discriminator": critic, "perceptual": perceptual}
        model = Model(networks, Pixels())
        train_drawing(model, phases, batches, budget, "Drawing", "Learning to draw swaps")
        fields: list[Any] = [*cls._beside(data), batches.scale.numpy(), generator]
        return cls(data.format, *fields)

    @classmethod
    def _beside(cls, data: TrainingData[Any]) -> tuple[Any, ...]:
        """Gives the fields that a subclass has before these."""
        return ()

    def restyle(self, trained: Trained, code: Tensor, originals: Originals) -> list[Tensor]:
        own = self.styles(trained, originals.code, originals.content)
        new = self.styles(trained, code, originals.style)
        condition = _condition(trained.logits(code), own, new)
        drawn = self._drawn(originals.content, condition)
        # A grey donor's style has no colour, whatever tint the network leaves.
        grey = (originals.style.diff(dim=1) == 0).flatten(1).all(1).view(-1, 1, 1, 1)
        return list(drawn.where(~grey, drawn.mean(1, keepdim=True)))

    def styles(self, trained: Trained, code: Tensor, pictures: Tensor) -> Tensor:
        centre, spread = torch.from_numpy(self.scale)
        colours = palette(resized(pictures, _SIZE))
        return (torch.cat([code[:, trained.content :], colours], 1) - centre) / spread

    def redraw(self, trained: Trained, code: Tensor, pictures: Tensor, styles: Tensor) -> Tensor:
        condition = _condition(trained.logits(code), self.styles(trained, code, pictures), styles)
        return self._drawn(pictures, condition)

    def _drawn(self, pictures: Tensor, condition: Tensor) -> Tensor:
        drawn = self.generator(resized(pictures, _SIZE), condition).clamp(0, 1)
        return resized(drawn, (pictures.shape[2], pictures.shape[3]))

    @classmethod
    def unpack(cls, format_: Any, arrays: Mapping[str, np.ndarray], trained: Trained) -> Self:
        with torch_stream(0, "restyler"):
            size = arrays["generator.mapping.0.weight"].shape[1]
            generator = RestylingUNet(size, format_.picture_channels)
        load_weights(generator, "generator", arrays)
        fields: list[Any] = [*(arrays[name] for name in cls.saved[:-1]), generator]
        return cls(format_, *fields)


@dataclass(frozen=True)
class RestylerWithGallery(Restyler, Gallery):
    """A restyler for a backbone's features, whose codes alone go to the gallery."""

    saved = (*Gallery.saved, *Restyler.saved)

    @classmethod
    def _beside(cls, data: TrainingData[Any]) -> tuple[Any, ...]:
        return Gallery.exhibits(data)


def restyling_steps(method: Method, settings: Dotted, each: int) -> int:
    """Gives `each` for a step of the default method. A short training is a trial, and gets none."""
    ours = type(method) is ClearDebiased and settings["preset"] == "fast"
    steps = settings["training.steps"]
    return min(_MAX_STEPS, each * steps) if ours and steps >= _MIN_TRAINED else 0


def _condition(logits: Tensor, own: Tensor, new: Tensor) -> Tensor:
    """Gives the U-Net's condition: the class, the picture's own style, and the one to give it."""
    return torch.cat([_CLASS_GAIN * logits.softmax(1), own, new], 1)


class RestylingBatches:
    """A callable that gives the restyling batch of any step."""

    def __init__(self, data: TrainingData[Any], trained: Trained, seed: int) -> None:
        rows, labels = trained.examples(data, _MAX_PICTURES, seed)
        self.pictures = torch.from_numpy(thumbnails(data.inputs, rows))
        self.labels, self._seed = torch.from_numpy(labels), seed
        code = trained.encoded(data.inputs, rows).mean
        with torch.no_grad():
            self._logits, style = trained.logits(code), code[:, trained.content :]
        colours = torch.cat([palette(x / 255) for x in self.pictures.split(256)])
        styles = torch.cat([style, colours], 1)
        # One spread for the whole code, so that a dimension that is not in use stays small.
        spread = torch.cat([style.std(0).max().expand(style.shape[1]), 2 * colours.std(0)])
        self.scale = torch.stack([styles.mean(0), spread + 0.01])
        self.styles = (styles - self.scale[0]) / self.scale[1]

    def __call__(self, step: int) -> RestylingBatch:
        rng = stream(self._seed, "restyling", step)
        rows = torch.from_numpy(rng.integers(len(self.pictures), size=_BATCH_SIZE))
        donors = torch.tensor([0, _BATCH_SIZE - 1, *range(1, _BATCH_SIZE - 1)])
        x, styles = self.pictures[rows] / 255, self.styles[rows]
        return RestylingBatch(
            x.flip(3) if step % 2 else x,
            self.labels[rows],
            styles=styles,
            conditions=_condition(self._logits[rows], styles, styles[donors]),
            donors=donors,
            shift=(int(rng.integers(4)), int(rng.integers(4))),
        )


def _losses(
    batches: RestylingBatches, perceptual: nn.Module, classes: int, shared_styles: bool
) -> RestylingLosses:
    few = at_most(np.arange(len(batches.pictures)), _MEASURED)
    chunks, labels = batches.pictures[few].split(32), batches.labels[few]
    found = torch.cat([statistics(perceptual(x / 255)) for x in chunks])
    spread = found.std(0) + 0.2 * found.std(0).mean() + 1e-3
    share = 0.0 if shared_styles else share_that_stays(found / spread, labels, classes)
    if share:
        log.info("Each class has a look of its own, so swaps will not carry that from the donor")
    parts = found, torch.cat([palette(x / 255) for x in chunks]), batches.styles[few]
    kept = share * shrinkage(labels, classes)
    return RestylingLosses(spread, *(kept * class_effects(x, labels, classes) for x in parts))
