"""The kinds of data. Only this module asks which kind some data is."""

from typing import Any

from unbraid.core.errors import UnbraidError
from unbraid.modalities.base import Modality
from unbraid.modalities.embedding.modality import Embedding
from unbraid.modalities.format import Format
from unbraid.modalities.image.modality import Image
from unbraid.modalities.table.modality import Tabular
from unbraid.modalities.text.modality import Text

MODALITIES: list[Modality[Any]] = [Image(), Embedding(), Tabular(), Text()]


def modality_for(samples: Any, backbone: object = None) -> Modality[Any]:
    """The first that accepts the samples. `backbone` is the value of `data.backbone`."""
    for modality in MODALITIES:
        if modality.accepts(samples, backbone not in (None, "null", "none", "")):
            return modality
    raise UnbraidError(f"Cannot learn from {type(samples).__name__}. Give pictures, rows or texts.")


def modality_named(kind: str) -> Modality[Any]:
    """The one that a format's `kind` names."""
    return {modality.kind: modality for modality in MODALITIES}[kind]


def format_from(saved: Any) -> Format:
    """A format, from itself or from its fields as data.json holds them."""
    if isinstance(saved, Format):
        return saved
    return modality_named(saved["kind"]).format.model_validate(saved)
