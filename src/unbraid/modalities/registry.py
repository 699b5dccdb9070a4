"""The kinds of data. Only this module asks which kind some data is."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from unbraid.core.errors import UnbraidError
from unbraid.modalities.base import Dotted, Modality
from unbraid.modalities.format import Format

# Each is imported when it is reached. Tables come first, since they need no PyTorch.
MODALITIES = [
    "unbraid.modalities.table.modality:Tabular",
    "unbraid.modalities.finetuned.modality:Finetuned",
    "unbraid.modalities.photograph.modality:Photographs",
    "unbraid.modalities.image.modality:Image",
    "unbraid.modalities.embedding.modality:Embedding",
    "unbraid.modalities.text.modality:Text",
]


def modalities() -> Iterator[Modality[Any]]:
    """Gives each kind in turn."""
    return (resolve_name(name)() for name in MODALITIES)


def modality_for(samples: Any, settings: Dotted | None = None) -> Modality[Any]:
    """Gives the first kind that accepts the samples. Some of the `settings` decide that too."""
    for modality in modalities():
        if modality.accepts(samples, settings or {}):
            return modality
    raise UnbraidError(f"Cannot learn from {type(samples).__name__}. Give pictures, rows or texts.")


def modality_named(kind: str) -> Modality[Any]:
    """Gives the kind of data that a format's `kind` names."""
    for modality in modalities():
        if modality.kind == kind:
            return modality
    raise KeyError(kind)


def format_from(saved: Any) -> Format:
    """Gives a format, from itself or from its fields as data.json holds them."""
    if isinstance(saved, Format):
        return saved
    return modality_named(saved["kind"]).format.model_validate(saved)
