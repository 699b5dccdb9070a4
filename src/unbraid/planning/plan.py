"""All that training needs, once every check has passed."""

from dataclasses import dataclass
from typing import Any

from unbraid.modalities.base import Modality
from unbraid.modalities.format import TrainingData
from unbraid.planning.config import RunConfig


@dataclass(frozen=True)
class Plan(TrainingData[Any]):
    """Preprocessed data with its fully resolved settings. Every check on them has passed."""

    modality: Modality[Any]
    config: RunConfig
    fingerprint: str
    half_blind: bool = False
    asks_to_draw: bool = False
