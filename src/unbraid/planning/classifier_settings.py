"""The settings that start with `classifier.`."""

from typing import Literal

from pydantic import Field

from unbraid.training.settings import Optimisation


class ClassifierSettings(Optimisation):
    """How the classifier is made. The optimiser is that of one which the method does not train."""

    select: Literal["none", "all", "lda", "logistic", "mlp"] = Field(
        "none", description="Which classifiers on the inputs to select from, for the content code."
    )
    gaps: bool = Field(False, description="Let it predict from which numbers are missing, too.")
    calibrate: bool = Field(False, description="Without selection, set rows aside to calibrate on.")
