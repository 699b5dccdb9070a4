"""The kinds of network, and their sizes."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from unbraid.core.settings import Settings

Kind = Literal[
    "convolutional",
    "patches",
    "mlp",
    "windowed",
    "resnet",
    "photograph",
    "clear",
    "standard",
    "mean-token",
    "end-token",
]


class NetworkSettings(Settings):
    """The settings that start with `network.`."""

    kind: Kind = Field(
        "convolutional", description="'clear', 'standard' and 'end-token' are the papers'."
    )
    width: PositiveInt = Field(
        16, description="First channels, or a sixteenth of the hidden units."
    )
    depth: PositiveInt = Field(2, description="Hidden layers of an MLP.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Of the inputs of 'mlp' and 'mean-token'.")
    instance_norm: float = Field(
        0.0, ge=0, le=1, description="Share of the first channels standardised in each picture."
    )
    frequencies: NonNegativeInt = Field(
        0,
        description="Of the code's sines and cosines, for the decoder of 'patches' or 'windowed'.",
    )
    token_size: PositiveInt = Field(
        512, description="Dimensions of each token's code in 'mean-token'."
    )
    own: Literal["none", "encoder", "decoder", "both"] = Field(
        "none", description="Set by passing modules in Python."
    )

    @property
    def hidden(self) -> list[int]:
        """Gives the units in each hidden layer."""
        return [16 * self.width] * self.depth
