"""What a trained model expects of the files that it is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# What the input columns of a table hold: paths of files, texts, or the features themselves.
Holds = Literal["paths", "text", "features"]


@dataclass(frozen=True)
class InputSpec:
    """What training's input columns held, its column for each role, and its features."""

    holds: Holds
    columns: Mapping[str, str] = field(default_factory=dict)
    features: tuple[str, ...] = ()
