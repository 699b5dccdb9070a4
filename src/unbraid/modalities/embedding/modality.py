"""A backbone's features of pictures as a kind of data."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Inputs
from unbraid.groups.style_axes import StyleAxes
from unbraid.methods.base import Method, PresetContext, Recipe
from unbraid.modalities.base import Dotted, Modality, names_backbone
from unbraid.modalities.embedding.format import EmbeddingFormat
from unbraid.modalities.embedding.gallery import Gallery, thumbnails
from unbraid.modalities.embedding.onnx_input import BackboneInput
from unbraid.modalities.embedding.restyler import RestylerWithGallery, restyling_steps
from unbraid.modalities.embedding.vision_models import side_for
from unbraid.modalities.format import TrainingData
from unbraid.modalities.image.axes import source_size
from unbraid.modalities.image.modality import Image, are_pictures
from unbraid.modalities.own_backbone import OWN
from unbraid.modalities.pretrained import lasting_name
from unbraid.modalities.settings import DataSettings
from unbraid.readers.pictures.decoding import without_unreadable
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.splits.splits import Split
from unbraid.training.devices import pick_device

_SIDES = (112, 224)  # whole patches of 14 and of 16
_FAST: Recipe = {
    "network.depth": 1,
    "network.dropout": 0.3,
    "method.switching": 5.0,
    "training.steps": 1000,
    "training.batch_size": 64,
    "training.learning_rate": 1e-3,
    "training.weight_decay": 0.05,
}


class Embedding(Modality[EmbeddingFormat]):
    """Pictures as a frozen backbone's features, which are all that the networks see."""

    kind, format, called = "features", EmbeddingFormat, "a backbone's features"
    holds, renders = "paths", "picture"
    pretrained = True
    refiner, redraws = RestylerWithGallery, True
    redraw_hint = "Leave the run out and give --site, or train with --set drawing.steps=3000."
    # A style changes what a class looks like here, and does not just shift it, as LDA assumes.
    classifiers = "logistic"
    style_source, styles_blend = "an early layer of the backbone", True
    clusters_are_styles = True
    blind_spot = (
        "It misses an object that moves about, a change that is small beside the pictures' own "
        "variety, and often styles as close as photographs and paintings."
    )

    def accepts(self, samples: Any, settings: Dotted) -> bool:
        return are_pictures(samples) and names_backbone(settings)

    def is_small(self, samples: Any) -> bool:
        return Image().is_small(samples)

    def defaults(self, context: PresetContext, samples: Any, chosen: Dotted) -> Recipe:
        side = _SIDES[math.prod(source_size(samples)) > 128**2]
        if str(chosen["data.backbone"]).startswith(OWN):
            side = math.ceil(math.prod(source_size(samples)) ** 0.5)
            side = min(side, _SIDES[1]) if isinstance(samples, PictureFiles) else side
        elif "data.side" not in chosen:
            side = side_for(lasting_name(str(chosen["data.backbone"])), side)
        fast = _FAST if context.preset == "fast" else {}
        return super().defaults(context, samples, chosen) | fast | {"data.side": side}

    def decode(self, dataset: Dataset, settings: DataSettings) -> Dataset:
        """Only checks the files, since pictures of a backbone's size are not worth keeping."""
        if isinstance(dataset.samples, PictureFiles):
            dataset.samples.require_flat(settings.stack)
        return without_unreadable(dataset) if settings.skip_unreadable else dataset

    def fit(
        self, samples: Any, split: Split, settings: DataSettings, device: str
    ) -> tuple[EmbeddingFormat, Inputs]:
        fitted = EmbeddingFormat.fit(samples, split, settings, pick_device(device))
        return fitted, fitted.inputs(samples, keep=True)

    def drawing_steps(self, method: Method, classes: int, settings: Dotted) -> int:
        return restyling_steps(method, settings, 3)

    def style_features(self, data: TrainingData[EmbeddingFormat], *_: Any) -> StyleAxes:
        width, start = data.format.shape[0], data.format.style_start
        return StyleAxes(np.eye(width, width - start, -start, dtype="f"))

    def renderer(self, method: Method) -> type[Gallery] | None:
        return Gallery if method.decodes else None

    def pack(self, data: TrainingData[EmbeddingFormat], rows: np.ndarray) -> dict[str, np.ndarray]:
        return super().pack(data, rows) | {"thumbnails": thumbnails(data.inputs, rows)}

    def unpack(self, format_: EmbeddingFormat, arrays: Mapping[str, np.ndarray]) -> Inputs:
        take = super().unpack(format_, arrays).take
        return Inputs(take, lambda rows: list(torch.from_numpy(arrays["thumbnails"][rows]) / 255))

    def onnx_input(self, format_: EmbeddingFormat) -> BackboneInput:
        return BackboneInput(format_)
