"""The settings that say which samples train, how they are preprocessed, and how they are drawn."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from unbraid.core.settings import Settings
from unbraid.readers.pictures.picture import Stack

Precision = Literal["float32", "bfloat16"]


class DataSettings(Settings):
    """The settings that start with `data.`."""

    held_out: float = Field(0.2, ge=0, lt=1, description="Share held out, up to 10,000 samples.")
    max_train: int | None = Field(None, ge=2, description="Train on no more samples than this.")
    side: PositiveInt = Field(
        32, description="Pictures are shrunk to at most this side's square area."
    )
    square: bool = Field(False, description="Resize to exactly side by side.")
    stack: Stack | None = Field(None, description="What to make of a file's slices or frames.")
    skip_unreadable: bool = Field(False, description="Leave out files that cannot be decoded.")
    backbone: str | None = Field(None, description="A pretrained model's name or folder.")
    precision: Precision = Field(
        "float32", description="Of that model. bfloat16 holds only on a CPU that computes in it."
    )
    kinds: str | None = Field(
        None, description="How columns are harmonised, as in 'age=unchanged;ENSG*=counts'."
    )
    max_tokens: int = Field(128, ge=3, description="Longer texts are cut.")


class DrawingSettings(Settings):
    """The settings that start with `drawing.`."""

    steps: NonNegativeInt = Field(
        0, description="Of the stage that learns to draw swaps of pictures or text. 0 is none."
    )
    perceptual_model: str = Field(
        "timm/resnet18.tv_in1k", description="The ResNet that teaches swaps of photographs."
    )
