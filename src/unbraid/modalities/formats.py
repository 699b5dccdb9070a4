"""The kinds of data. A format is the preprocessing that training fixes and a run keeps."""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from unbraid.core.seeds import at_most
from unbraid.data.dataset import Categories
from unbraid.data.inputs import Inputs
from unbraid.data.records import Records
from unbraid.data.texts import Texts
from unbraid.groups.style_axes import StyleAxes, as_vectors, last_columns, within_class_axes
from unbraid.groups.style_filters import StyleFilters
from unbraid.modalities.embedding.format import EmbeddingFormat
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.table.format import TableFormat
from unbraid.modalities.text.format import TextFormat

Kind = str
Format = Annotated[
    PictureFormat | EmbeddingFormat | TableFormat | TextFormat, Field(discriminator="kind")
]


def kind_of(samples: Any, backbone: bool = False) -> Kind:
    if isinstance(samples, Texts):
        return "text"
    if isinstance(samples, Records) or len(getattr(samples, "shape", ())) == 2:
        return "table"
    return "features" if backbone else "pictures"


_MAX_VECTORS = 6000


def style_features_of(
    format_: Format,
    inputs: Inputs,
    rows: np.ndarray,
    classes: np.ndarray,
    known: Categories | None,
    seed: int,
) -> StyleFilters | StyleAxes | None:
    """What measures a sample's look. None where all look alike."""
    if format_.kind == "pictures":
        return StyleFilters.draw(format_.channels)
    if format_.kind == "features":
        return last_columns(format_.shape[0], format_.style_start)
    places = at_most(np.arange(len(rows)), _MAX_VECTORS, seed)
    vectors = torch.cat([as_vectors(x) for x in inputs.chunks(rows[places])]).double().numpy()
    if format_.kind == "table" and not known:  # any column of categories would make groups
        vectors = vectors[:, : format_.continuous]
    return within_class_axes(
        vectors, classes[places], known.numbers[places] if known else None, seed
    )
