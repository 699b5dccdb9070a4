"""All that depends on the kind of data, as one interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.core.seeds import at_most
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Inputs
from unbraid.data.table import Holds
from unbraid.groups.groups import StyleFeatures
from unbraid.groups.style_axes import within_class_axes
from unbraid.methods.base import Method, PresetContext, Recipe
from unbraid.modalities.format import F, TrainingData
from unbraid.modalities.settings import DataSettings
from unbraid.splits.splits import Split

if TYPE_CHECKING:
    from unbraid.core.likelihood import Likelihood
    from unbraid.modalities.renderer import Renderer

Dotted = Mapping[str, Any]
_MAX_VALUES = 2**25
_MAX_VECTORS = 6000
_AT_ONCE = 256
_MIN_FOR_INVARIANCE = 2000  # steps, since that term gains its weight late
_MIN_FOR_BFLOAT16 = 1000  # fewer samples are encoded within a minute anyway


def names_backbone(settings: Dotted) -> bool:
    """Tells whether these settings name a pretrained model."""
    return settings.get("data.backbone") not in (None, "null", "none", "")


class Modality(ABC, Generic[F]):
    """A kind of data. The defaults suit any that reaches the network as a vector of numbers.

    It holds no state: what training learns about the data is in the format. The methods come in
    the order in which training calls them.

    Attributes:
        kind: its name in a saved run, which is also its format's `kind`.
        called: its name in messages.
        holds: what a table's input columns hold for it.
        renders: what a drawn sample is.
        networks: the values of `network.kind` that can take it.
        on_pixels: the networks see pixels.
        is_vector: a sample is, or averages to, a vector that a linear classifier can read.
        self_trains: its classifier is adapted by training on its own surest predictions.
        evens_classes: its training is so short that rare classes are drawn more often.
        is_linear: by default it gets the method `linear`, and no network.
        classifiers: the default of `classifier.select`, for such vectors.
        clusters_are_styles: its style features say little of the content, so that their clusters
            may stand in for sites. Other clusters are as likely to be signal, and are only shown.
        doubts_groups: such clusters often follow the content, and count only if far apart.
        styles_blend: its styles leave no gaps between them, so a coarse cut is tried too.
        keeps_wording: a sample's wording is not in its code, so decoding needs the sample too.
        drawn_as_data: drawn samples get analysed, and not only looked at.
        redraws: harmonising draws each sample again. `redraw_hint` says what to do if it cannot.
        pretrained: each sample goes through a pretrained model, which is slow.
        converts_quickly: keeping converted samples in memory gains nothing on a CPU.
        refiner: what draws in place of `renderer`'s choice, once it has trained `drawing.steps`.
        stored_renderer: what a stored run may have in place of that choice.
        style_source, blind_spot: what the audit finds its groups in, and what it cannot see.
    """

    kind: ClassVar[str]
    format: type[F]
    called: ClassVar[str]
    holds: ClassVar[Holds] = "features"
    renders: ClassVar[Literal["picture", "text", "row"]]
    networks: ClassVar[tuple[str, ...]] = ("mlp",)
    on_pixels: ClassVar[bool] = False
    is_vector: ClassVar[bool] = True
    self_trains: ClassVar[bool] = False
    evens_classes: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False
    classifiers: ClassVar[str] = "all"
    clusters_are_styles: ClassVar[bool] = False
    doubts_groups: ClassVar[bool] = False
    styles_blend: ClassVar[bool] = False
    keeps_wording: ClassVar[bool] = False
    drawn_as_data: ClassVar[bool] = False
    redraws: ClassVar[bool] = False
    redraw_hint: ClassVar[str] = "For other data, harmonise its features as a table."
    pretrained: ClassVar[bool] = False
    converts_quickly: ClassVar[bool] = False
    refiner: ClassVar["type[Renderer[Any]] | None"] = None
    stored_renderer: ClassVar["type[Renderer[Any]] | None"] = None
    style_source: ClassVar[str] = "their values"
    blind_spot: ClassVar[str] = ""

    @abstractmethod
    def accepts(self, samples: Any, settings: Dotted) -> bool:
        """Tells whether the samples are of this kind, given the user's settings."""

    def usable(self, dataset: Dataset) -> Dataset:
        """Gives the data without the samples that no method could train on."""
        return dataset

    def is_small(self, samples: Any) -> bool:
        """Tells whether digits' recipes suit the samples better than those for photographs."""
        return True

    def are_photographs(self, samples: Any) -> bool:
        """Tells whether a backbone would see much more in them than this kind's networks do."""
        return False

    def are_large(self, samples: Any) -> bool:
        """Tells whether they are pictures with detail that this kind's networks would not see."""
        return False

    def defaults(self, context: PresetContext, samples: Any, chosen: Dotted) -> Recipe:
        """Gives settings that replace the preset's. Those that the method lacks are passed over."""
        errors = dict.fromkeys(("method.reconstruction", "method.comparison"), "squared")
        recipe = {"network.kind": "mlp", "method.augment": 0.0, "method.floor": 3e-4, **errors}
        recipe |= {} if self.clusters_are_styles else {"method.groups": "none"}
        if self.pretrained and context.preset == "fast" and len(samples) >= _MIN_FOR_BFLOAT16:
            recipe["data.precision"] = "bfloat16"
        return recipe

    def validate(self, settings: Dotted) -> Iterator[tuple[str, str]]:
        """Yields each of these settings that does not suit this kind, and why."""
        for key in ("method.augment", "network.instance_norm"):
            if settings.get(key) and not self.on_pixels:
                yield key, f"{key} alters pixels, and cannot alter {self.called}"
        if settings.get("data.precision", "float32") != "float32" and not self.pretrained:
            yield (
                "data.precision",
                "data.precision is for a pretrained model, and this run has none. The networks "
                "that are trained follow training.precision",
            )
        if settings.get("data.vary", "none") != "none" and "resnet" not in self.networks:
            yield "data.vary", "data.vary is for pictures with network.kind=resnet"
        if settings.get("data.stack") and not self.redraws:
            yield "data.stack", f"--stack is for picture files, and not {self.called}"
        if settings.get("classifier.select", "none") != "none" and not self.is_vector:
            yield "classifier.select", f"classifier.select needs features, and not {self.called}"
        if settings.get("drawing.steps") and not self.refiner:
            yield "drawing.steps", f"drawing.steps is for pictures or text, and not {self.called}"
        if (network := settings.get("network.kind")) not in (None, *self.networks):
            yield "network.kind", f"network.kind={network} cannot take {self.called}"

    def decode(self, dataset: Dataset, settings: DataSettings) -> Dataset:
        """Reads samples that are files, before the split, since some may have to be left out."""
        return dataset

    @abstractmethod
    def fit(
        self, samples: Any, split: Split, settings: DataSettings, device: str
    ) -> tuple[F, Inputs]:
        """Fits the format to the training rows alone, and gives it with the samples in it."""

    def fast_defaults(self, data: TrainingData[F], method: Method, chosen: Dotted) -> Recipe:
        """Gives settings of the fast preset that follow from the preprocessed samples."""
        return {}

    def min_steps(self, dataset: Dataset, method: Method) -> int:
        """Gives the fewest steps that the fast preset trains, however few the samples are."""
        return _MIN_FOR_INVARIANCE if getattr(method, "invariance_weight", 0) else 0

    def drawing_steps(self, method: Method, classes: int, settings: Dotted) -> int:
        """Gives the default of `drawing.steps` for a labelled run that swaps, from its settings."""
        return 0

    def rate_factor(self, format_: F) -> float:
        """Gives the factor that scales the fast preset's learning rate."""
        return 1.0

    def likelihood(self, format_: F) -> "Likelihood | None":
        """Gives what compares the decoder's output with a sample, or None for number by number."""
        return None

    def pretrain(self, encoder: Any, settings: DataSettings) -> None:
        """Gives a new encoder the weights from which it starts, if those are not random."""

    def frozen_features(self, x: Any, backbone: str, device: str) -> np.ndarray:
        """Gives a backbone's (B, F) features of a batch, to try beside a pretrained encoder."""
        raise NotImplementedError

    def varied(self, x: Any, format_: F, settings: DataSettings, rng: np.random.Generator) -> Any:
        """Changes a labelled training batch at random, as `settings.vary` asks."""
        return x

    def style_features(
        self, data: TrainingData[F], rows: np.ndarray, styles: np.ndarray | None, seed: int
    ) -> StyleFeatures | None:
        """Gives what tells the styles of these labelled rows apart, or None where nothing does."""
        assert data.dataset.labels is not None
        most = min(_MAX_VECTORS, max(1000, _MAX_VALUES // data.format.vector_width))
        places = at_most(np.arange(len(rows)), most, seed)
        vectors = data.inputs.vectors(rows[places]).astype(float)
        labels = data.dataset.labels.matched_to(data.classes).numbers[rows[places]]
        if styles is not None:
            return within_class_axes(vectors, labels, styles[places], seed)
        views = data.format.clustered(vectors)
        return next(filter(None, (within_class_axes(v, labels, None, seed) for v in views)), None)

    def renderer(self, method: Method) -> "type[Renderer[F]] | None":
        """Gives what turns this method's decoded output into samples, if the format cannot."""
        return None

    def pack(self, data: TrainingData[F], rows: np.ndarray) -> dict[str, np.ndarray]:
        """Gives the arrays in which a run keeps these held-out samples, by their saved names."""
        precision = np.float16 if data.format.picture_channels else np.float32
        return {"x": np.concatenate([x.astype(precision) for x in data.inputs.chunks(rows)])}

    def unpack(self, format_: F, arrays: Mapping[str, np.ndarray]) -> Inputs:
        """Reads the held-out samples back from the arrays that `pack` made."""

        def take(rows: np.ndarray) -> np.ndarray:
            return arrays["x"][rows].astype(np.float32)

        return Inputs(take, lambda rows: format_.shown(take(rows)))

    def contents(self, format_: F, samples: Any, rows: np.ndarray) -> Iterator[bytes]:
        """Gives what each training sample is recognised by. For saved runs it must never change."""
        if hasattr(samples, "content"):
            return map(samples.content, rows)
        starts = range(0, len(rows), _AT_ONCE)
        return (x.tobytes() for at in starts for x in samples[rows[at : at + _AT_ONCE]])

    def onnx_input(self, format_: F) -> Any:
        """Gives the preprocessing as a torch module, with `example()` and `described()` inputs."""
        raise UnbraidError(
            f"This run takes {self.called}, and only models of pictures or tables can be "
            "exported. Use it through unbraid.load."
        )
