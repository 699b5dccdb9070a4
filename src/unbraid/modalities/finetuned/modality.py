"""Pictures for a pretrained ResNet that trains on, as a kind of data."""

from typing import Any

import numpy as np

from unbraid.core.errors import log
from unbraid.core.supervision import Needs
from unbraid.core.torch_seeds import torch_stream
from unbraid.data.dataset import Dataset
from unbraid.methods.base import Method, PresetContext, Recipe
from unbraid.methods.clear import Clear
from unbraid.methods.clear_debiased import ClearDebiased
from unbraid.methods.registry import method_named
from unbraid.modalities.base import Dotted
from unbraid.modalities.embedding.restyler import Restyler, restyling_steps
from unbraid.modalities.embedding.vision_models import backbone_named
from unbraid.modalities.finetuned.format import FinetunedFormat
from unbraid.modalities.finetuned.invariance import harmless_variations
from unbraid.modalities.finetuned.variations import varied
from unbraid.modalities.format import TrainingData
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.image.modality import Image, are_pictures
from unbraid.modalities.pretrained import lasting_name, uses_bfloat16
from unbraid.modalities.renderer import Renderer
from unbraid.modalities.resizing import resized
from unbraid.modalities.resnet_weights import pretrain
from unbraid.modalities.settings import RESNET, VARIATIONS, DataSettings
from unbraid.networks.resnet import ResNetEncoder, ResNetStages
from unbraid.training.devices import has_bfloat16, pick_device

# The largest side: on a GPU, on a CPU that computes in bfloat16, and on any other. The last
# keeps the training to about six minutes on one core, and the second is estimated to.
_SIDES = 224, 128, 96
_TRIAL_SIDE = 112  # of the frozen features in the trial, as a cap on its time
_EPOCHS, _STEPS = 5, (550, 5000)
_FAST: Recipe = {
    "training.optimizer": "muon",
    "training.batch_size": 32,
    "training.learning_rate": 1e-3,
    "training.weight_decay": 0.05,
    "method.floor": 3e-4,
}
_FAST_CLEAR: Recipe = {
    "method.code_size": 64,
    "method.beta": 1 / 32,
    # Under the usual weights, the summed error of so many pixels would teach the ResNet the stain.
    "method.classification": 1e6,
    "method.alpha": 1e5,
    "method.switching": 1e4,
}


class _Blurred(Renderer[Any]):
    """The method's own decoder."""

    note = "Blurred, since it is decoded from the code alone"
    explanation = (
        "A ResNet's code holds little more than a picture's class and colours. Sharp swaps take "
        "the stage that learns to draw, with drawing.steps=3000."
    )


class _Restyler(Restyler, _Blurred):
    """A restyler, whose codes alone go to that decoder."""


class Finetuned(Image):
    """Pictures at up to their own size, whose style training varies as real sites do."""

    kind, format, called = "finetuned", FinetunedFormat, "pictures for a ResNet"
    networks, refiner = ("resnet",), _Restyler
    self_trains = evens_classes = True
    doubts_groups = True  # those of blood cells were kinds of cell, and their offset cost over 0.1

    def accepts(self, samples: Any, settings: Dotted) -> bool:
        return are_pictures(samples) and settings.get("network.kind") == "resnet"

    def is_small(self, samples: Any) -> bool:
        return False

    def are_photographs(self, samples: Any) -> bool:
        return False

    def defaults(self, context: PresetContext, samples: Any, chosen: Dotted) -> Recipe:
        recipe: Recipe = {"data.backbone": RESNET, "network.width": 64, "method.augment": 0.0}
        if context.preset != "fast":
            return recipe
        device = pick_device(str(chosen.get("training.device", "auto")))
        halves = has_bfloat16(device) if device.type != "cpu" else uses_bfloat16("bfloat16")
        side = _SIDES[0 if device.type == "cuda" else 1 if halves else 2]
        precision = "bfloat16" if halves else "float32"
        if issubclass(method_named(chosen["method.name"]), Clear | ClearDebiased):
            recipe |= _FAST_CLEAR
        return recipe | _FAST | {"data.side": side, "training.precision": precision}

    def fast_defaults(
        self, data: TrainingData[PictureFormat], method: Method, chosen: Dotted
    ) -> Recipe:
        steps = _EPOCHS * len(data.split.train) // _FAST["training.batch_size"]
        recipe: Recipe = {"training.steps": int(np.clip(steps, *_STEPS))}
        if "data.vary" in chosen or method.needs is not Needs.LABELS:
            return recipe
        width = int(chosen.get("network.width", 64))
        with torch_stream(0, "probe"):
            stages = ResNetStages([width, 2 * width, 4 * width], channels=data.format.channels)
        kept = harmless_variations(data, pretrain(stages, chosen.get("data.backbone") or RESNET))
        said = f"A ResNet's training varies the pictures' {', '.join(kept) or 'nothing'}"
        if fixed := [name for name in VARIATIONS if name not in kept]:
            said += f", and not their {', '.join(fixed)}, on which the class depends"
        log.info(f"{said}. data.vary overrules that")
        return recipe | {"data.vary": ",".join(kept) or "none"}

    def min_steps(self, dataset: Dataset, method: Method) -> int:
        return 0

    def drawing_steps(self, method: Method, classes: int, settings: Dotted) -> int:
        return restyling_steps(method, settings, 6)

    def renderer(self, method: Method) -> type[Renderer[Any]]:
        return _Blurred

    def pretrain(self, encoder: Any, settings: DataSettings) -> None:
        if isinstance(encoder, ResNetEncoder):  # and not the user's own
            pretrain(encoder.stages, settings.backbone or RESNET)

    def frozen_features(self, x: Any, backbone: str, device: str) -> np.ndarray:
        model, size = backbone_named(lasting_name(backbone), _TRIAL_SIDE), (_TRIAL_SIDE,) * 2
        model.model.to(pick_device(device))
        how = *model.preparation(), uses_bfloat16("bfloat16")
        each = (model.vectors(resized(few, size), *how) for few in x.split(16))
        return np.concatenate([part[:, : model.widths[0]].numpy() for part in each])

    def varied(
        self, x: Any, format_: PictureFormat, settings: DataSettings, rng: np.random.Generator
    ) -> Any:
        return varied(x, settings.varied, rng, format_.is_rgb)
