"""Texts as a kind of data."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from unbraid.core.likelihood import Likelihood
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Inputs
from unbraid.data.texts import Texts, gist, with_usable_texts
from unbraid.losses.likelihoods import States
from unbraid.methods.base import Method, PresetContext, Recipe
from unbraid.modalities.base import Dotted, Modality
from unbraid.modalities.format import TrainingData
from unbraid.modalities.settings import DataSettings
from unbraid.modalities.text.bart import DEFAULT_NAME
from unbraid.modalities.text.format import TextFormat
from unbraid.modalities.text.infilling import Infilling
from unbraid.modalities.text.lexicon import Lexicon
from unbraid.splits.splits import Split
from unbraid.training.devices import pick_device

_MAX_CLASSES = 100
_MAX_INFILLING = 800
_FAST: Recipe = {
    "network.kind": "mean-token",
    "network.depth": 1,
    "network.dropout": 0.5,
    "training.steps": 800,
    "training.batch_size": 32,
    "training.learning_rate": 2e-3,
    "training.weight_decay": 0.05,
    "method.beta": 0.01,
}
# The CLEAR paper gives the networks and the losses, and no settings. These are our reading.
_PAPER: Recipe = {
    "network.kind": "end-token",
    "network.width": 48,
    "network.depth": 1,
    "method.code_size": 256,
    "method.beta": 1 / 128,
    "method.reconstruction": "cross-entropy",
    "training.epochs": 10,
    "training.batch_size": 32,
    "training.learning_rate": 5e-4,
}


class Text(Modality[TextFormat]):
    """Texts, whose networks sit between the encoder and the decoder of a frozen BART."""

    kind, format, called = "text", TextFormat, "text"
    holds, renders, keeps_wording = "text", "text", True
    networks, pretrained = ("mean-token", "end-token"), True
    refiner, stored_renderer = Infilling, Lexicon
    style_source = "BART's states"

    def accepts(self, samples: Any, settings: Dotted) -> bool:
        return isinstance(samples, Texts)

    def usable(self, dataset: Dataset) -> Dataset:
        return with_usable_texts(dataset)

    def defaults(self, context: PresetContext, samples: Any, chosen: Dotted) -> Recipe:
        recipe = super().defaults(context, samples, chosen) | {"data.backbone": DEFAULT_NAME}
        recipe |= _FAST if context.preset == "fast" else _PAPER
        if not context.by_class:  # there beta is the method itself
            del recipe["method.beta"]
        return recipe

    def validate(self, settings: Dotted) -> Iterator[tuple[str, str]]:
        yield from super().validate(settings)
        if not settings.get("data.backbone", True):
            yield "data.backbone", "Text needs a pretrained model, so --backbone none cannot apply"
        if settings.get("network.own", "none") != "none":
            yield "network.own", "Texts differ in length, so they take no network of your own"
        if settings.get("training.cuda_graph"):
            yield "training.cuda_graph", "Texts differ in length, so they take no CUDA graph"

    def fit(
        self, samples: Any, split: Split, settings: DataSettings, device: str
    ) -> tuple[TextFormat, Inputs]:
        fitted = TextFormat.fit(samples, split, settings, pick_device(device))
        return fitted, fitted.inputs(samples, keep=True)

    def drawing_steps(self, method: Method, classes: int, settings: Dotted) -> int:
        return min(_MAX_INFILLING, settings["training.steps"]) if classes <= _MAX_CLASSES else 0

    def likelihood(self, format_: TextFormat) -> Likelihood:
        return States(format_.cross_entropy)

    def pack(self, data: TrainingData[TextFormat], rows: np.ndarray) -> dict[str, np.ndarray]:
        """Packs texts as JSON: states are hundreds of times larger, and arrays pad every text."""
        return {"texts": np.frombuffer(json.dumps(data.dataset.samples[rows]).encode(), np.uint8)}

    def unpack(self, format_: TextFormat, arrays: Mapping[str, np.ndarray]) -> Inputs:
        return format_.inputs(Texts(tuple(json.loads(arrays["texts"].tobytes()))), keep=True)

    def contents(self, format_: TextFormat, samples: Any, rows: np.ndarray) -> Iterator[bytes]:
        return (gist(text).encode() for text in samples[rows])
