"""How long and how a model is trained."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from unbraid.core.settings import Settings

# These say where a run trains, and not what it learns.
HARDWARE = ("device", "threads", "precision", "cuda_graph", "tensorboard")


class Optimisation(Settings):
    """The settings of an optimiser."""

    steps: PositiveInt = Field(2000, description="Updates of the weights.")
    epochs: PositiveFloat | None = Field(
        None, description="Passes over the data, in place of steps."
    )
    batch_size: int = Field(128, ge=2, description="Samples, or pairs, in a step.")
    learning_rate: PositiveFloat = Field(3e-3, description="The optimiser's rate, or its peak.")
    schedule: Literal["one-cycle", "constant"] = Field("one-cycle", description="Of the rate.")
    weight_decay: NonNegativeFloat = Field(0.0, description="Decoupled, as in AdamW.")


class TrainingSettings(Optimisation):
    """The settings that start with `training.`."""

    optimizer: Literal["adam", "soap", "muon"] = Field(
        "adam", description="SOAP and Muon need fewer steps."
    )
    device: str = Field("auto", description="auto, cpu, cuda, cuda:N or mps.")
    threads: PositiveInt | None = Field(None, description="By default the usable cores, up to 8.")
    precision: Literal["float32", "bfloat16"] = Field(
        "float32", description="Convolutions on CUDA get bfloat16."
    )
    cuda_graph: bool = Field(False, description="Replay each step as one CUDA graph.")
    tensorboard: str | None = Field(None, description="A folder for TensorBoard's logs.")
