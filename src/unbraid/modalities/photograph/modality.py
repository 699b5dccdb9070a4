"""Photographs that are drawn from their codes, as a kind of data."""

from collections.abc import Iterator
from typing import Any, Literal

from unbraid.core.likelihood import Likelihood
from unbraid.methods.autoencoding import SplitAutoencoder
from unbraid.methods.base import Method, PresetContext, Recipe
from unbraid.methods.registry import method_named
from unbraid.modalities.base import Dotted, names_backbone
from unbraid.modalities.finetuned.format import FinetunedFormat
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.image.modality import Image, are_pictures
from unbraid.modalities.photograph.losses import PixelsAndEdges
from unbraid.modalities.photograph.refiner import PhotographRefiner

_MIN_TRAINED, _MAX_REFINING = 400, 2500
_CODE_SIZE, _STYLE_SHARE = 128, 1 / 8
_FAST: Recipe = {
    "method.beta": 0.15,
    "method.floor": 1e-6,
    "network.instance_norm": 0.75,
    "training.optimizer": "muon",
    "training.steps": 1000,
    "training.batch_size": 32,
    "training.learning_rate": 2e-3,
    "training.weight_decay": 0.05,
}


class PhotographFormat(FinetunedFormat):
    """A format that harmonises as a ResNet's does, since this decoder would invent detail."""

    kind: Literal["photographs"] = "photographs"  # type: ignore[assignment]


class Photographs(Image):
    """Pictures whose content is their class and their shapes, and whose style is their colours."""

    kind, format, called = "photographs", PhotographFormat, "photographs"
    networks, refiner = ("photograph",), PhotographRefiner

    def accepts(self, samples: Any, settings: Dotted) -> bool:
        chosen = settings.get("network.kind") == "photograph"
        return chosen and are_pictures(samples) and not names_backbone(settings)

    def is_small(self, samples: Any) -> bool:
        return False

    def defaults(self, context: PresetContext, samples: Any, chosen: Dotted) -> Recipe:
        size = str(chosen.get("method.code_size"))  # a bad one is refused later
        whole = int(size) if size.isdecimal() else _CODE_SIZE
        content = max(1, whole - max(1, round(_STYLE_SHARE * whole)))
        sizes = {"data.side": 64, "method.code_size": whole, "method.content_size": content}
        return sizes | (_FAST if context.preset == "fast" else {})

    def validate(self, settings: Dotted) -> Iterator[tuple[str, str]]:
        yield from super().validate(settings)
        name, said = settings.get("method.name"), "network.kind=photograph"
        if name and not issubclass(method_named(name), SplitAutoencoder):
            yield "network.kind", f"{said} needs a method that splits its code, such as clear"
        if settings.get("network.own", "none") != "none":
            yield "network.own", f"{said} takes no network of your own"
        if settings.get("method.reconstruction", "squared") != "squared":
            yield "method.reconstruction", f"{said} has its own method.reconstruction"

    def drawing_steps(self, method: Method, classes: int, settings: Dotted) -> int:
        """Gives none to a short training, which is a trial."""
        steps = settings["training.steps"]
        return min(_MAX_REFINING, 4 * steps) if steps >= _MIN_TRAINED else 0

    def likelihood(self, format_: PictureFormat) -> Likelihood:
        return PixelsAndEdges()
