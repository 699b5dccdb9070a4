"""Pictures as a kind of data."""

import math
from typing import Any, ClassVar

import torch

from unbraid.core.likelihood import Likelihood
from unbraid.core.seeds import at_most
from unbraid.core.supervision import Needs
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Inputs
from unbraid.groups.style_filters import StyleFilters
from unbraid.losses.likelihoods import Pixels
from unbraid.methods.base import Method, PresetContext, Recipe
from unbraid.methods.clear_debiased import ClearDebiased
from unbraid.methods.sw_vae import SwappingVae
from unbraid.modalities.base import Dotted, Modality, names_backbone
from unbraid.modalities.format import TrainingData
from unbraid.modalities.image.axes import axes_of, picture_shape, source_size
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.image.onnx_input import PixelInput
from unbraid.modalities.image.refiner import Refiner
from unbraid.modalities.renderer import Renderer
from unbraid.modalities.settings import DataSettings
from unbraid.networks.windowed import fits_window
from unbraid.readers.pictures.decoding import DecodedFiles, decoded, fitted_size
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.splits.splits import Split

_SMALL_AREA = 32 * 32
_MIN_PHOTOGRAPH_SIDE = 64
_WINDOWED_STEPS = 10_000  # its steps are cheap, and a turning shape is learned late
_MIN_FACTOR_STEPS = 3000  # the sparsity term needs about 2,000, and its baselines get as many
_MIN_REFINING, _MAX_REFINING = 1000, 3000  # a shorter one draws worse than the VAE's decoder


def are_pictures(samples: Any) -> bool:
    """Tells whether these are picture files, or an array with axes for height and width."""
    return isinstance(samples, PictureFiles) or len(getattr(samples, "shape", ())) > 2


def _by_factor(dataset: Dataset, method: Method) -> bool:
    supervised = dataset.factors is not None or dataset.pairs is not None
    return supervised and method.needs is not Needs.LABELS


class Image(Modality[PictureFormat]):
    """Pictures as pixels from 0 to 1. The presets' own settings are for these."""

    kind, format, called = "pictures", PictureFormat, "pictures"
    holds, renders = "paths", "picture"
    networks: ClassVar[tuple[str, ...]] = (
        "convolutional",
        "patches",
        "mlp",
        "windowed",
        "clear",
        "standard",
    )
    is_vector, converts_quickly = False, True
    refiner: ClassVar[type[Renderer[Any]]] = Refiner
    redraws, on_pixels = True, True
    redraw_hint = "Leave the run out, and name the sites with --site."
    style_source, clusters_are_styles = "their pixels", True
    blind_spot = (
        "It misses an object that moves about, a change that comes by degrees, and one that is "
        "small beside the pictures' own variety, such as a slight tint."
    )

    def accepts(self, samples: Any, settings: Dotted) -> bool:
        return are_pictures(samples) and not names_backbone(settings)

    def is_small(self, samples: Any) -> bool:
        return math.prod(source_size(samples)) <= _SMALL_AREA

    def are_photographs(self, samples: Any) -> bool:
        """Tells whether they are in colour, and not tiny. In grey ones the filters see styles."""
        if isinstance(samples, PictureFiles):
            survey = samples.survey
            coloured = survey.channels == 3 and not (survey.separate or survey.stack)
        else:
            coloured = picture_shape(samples.shape, axes_of(samples.shape))[0] == 3
        return coloured and self.are_large(samples)

    def are_large(self, samples: Any) -> bool:
        return min(source_size(samples)) >= _MIN_PHOTOGRAPH_SIDE

    def defaults(self, context: PresetContext, samples: Any, chosen: Dotted) -> Recipe:
        return {}

    def decode(self, dataset: Dataset, settings: DataSettings) -> Dataset:
        if not isinstance(files := dataset.samples, PictureFiles):
            return dataset
        size = fitted_size(*source_size(files), settings.side, settings.square)
        return decoded(dataset, files, size, settings.skip_unreadable, settings.stack)

    def fit(
        self, samples: Any, split: Split, settings: DataSettings, device: str
    ) -> tuple[PictureFormat, Inputs]:
        if isinstance(samples, DecodedFiles):
            pixels = samples.pixels
            fitted = self.format.of_files(samples.survey, pixels, split.train, settings.stack)
            return fitted.at_size_of(samples), fitted.inputs(pixels)
        size = fitted_size(*source_size(samples), settings.side, settings.square)
        fitted = self.format.fit(samples, split.train, size, from_files=False)
        return fitted.at_size_of(samples), fitted.inputs(samples)

    def fast_defaults(
        self, data: TrainingData[PictureFormat], method: Method, chosen: Dotted
    ) -> Recipe:
        if not _by_factor(data.dataset, method):
            return {}
        recipe: Recipe = {"training.optimizer": "soap"}
        if "network.kind" not in chosen:
            fits = fits_window(torch.from_numpy(data.inputs.take(at_most(data.split.train, 500))))
            if fits or "network.dropout" not in chosen:
                recipe |= {"network.kind": "windowed" if fits else "patches", "network.width": 8}
            else:  # `patches` would ignore the dropout
                recipe["network.kind"] = "mlp"
        kind = recipe.get("network.kind", chosen.get("network.kind"))
        if kind == "windowed":
            recipe["training.steps"] = _WINDOWED_STEPS
        sparse = isinstance(method, SwappingVae) and method.sparsity_weight
        if sparse and kind in ("windowed", "patches"):
            recipe["network.frequencies"] = 4  # to draw a whole factor from one dimension
        return recipe

    def min_steps(self, dataset: Dataset, method: Method) -> int:
        return _MIN_FACTOR_STEPS if _by_factor(dataset, method) else 0

    def drawing_steps(self, method: Method, classes: int, settings: Dotted) -> int:
        """Gives none to the papers' methods, or to a user's decoder: both keep their own."""
        ours = type(method) is ClearDebiased and settings["preset"] == "fast"
        ours = ours and settings["network.own"] in ("none", "encoder")
        steps = min(_MAX_REFINING, settings["training.steps"])
        return steps if ours and steps >= _MIN_REFINING else 0

    def likelihood(self, format_: PictureFormat) -> Likelihood:
        return Pixels()

    def style_features(self, data: TrainingData[PictureFormat], *_: Any) -> StyleFilters:
        return StyleFilters.draw(data.format.channels)

    def onnx_input(self, format_: PictureFormat) -> PixelInput:
        return PixelInput(format_)
