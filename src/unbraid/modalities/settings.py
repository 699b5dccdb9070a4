"""The settings that say which samples train, how they are preprocessed, and how they are drawn."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from unbraid.core.settings import Settings
from unbraid.readers.pictures.picture import Stack

Precision = Literal["float32", "bfloat16"]
RESNET = "timm/resnet18.tv_in1k"
VARIATIONS = ("turns", "mirror", "scale", "colour", "sharpness")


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
    vary: str = Field(
        "none", description=f"What training varies for a ResNet, of {','.join(VARIATIONS)}."
    )

    @property
    def varied(self) -> set[str]:
        """Gives the names in `vary`."""
        return {name.strip() for name in self.vary.split(",")} - {"none"}

    @field_validator("vary")
    @classmethod
    def _name_variations(cls, vary: str) -> str:
        if {name.strip() for name in vary.split(",")} - {"none", *VARIATIONS}:
            raise ValueError(f"it should be none, or some of {','.join(VARIATIONS)}")
        return vary


class DrawingSettings(Settings):
    """The settings that start with `drawing.`."""

    steps: NonNegativeInt = Field(
        0, description="Of the stage that learns to draw swaps of pictures or text. 0 is none."
    )
    perceptual_model: str = Field(
        RESNET, description="The ResNet that teaches swaps of photographs."
    )
