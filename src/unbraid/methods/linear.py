"""The default for tables, which trains no network."""

from pydantic import Field, PositiveInt

from unbraid.methods.base import Debiased, Method, PresetContext, Recipe


class Linear(Debiased, Method):
    """Selects a classifier or regressor, and computes an autoencoder around it in closed form.

    The content code is the predictor's output. The style code holds the principal components of
    what that leaves unexplained. Without labels there is no content, and the method is PCA.

    Attributes:
        code_size: dimensions of the whole code.
        content_size: how many of them are content. The classes decide it by default.
    """

    name = "linear"
    trains = stochastic = False

    content_size: PositiveInt | None = Field(None, description="Dimensions of the content code.")

    @property
    def content(self) -> int | None:
        return self.content_size

    @classmethod
    def recipe(cls, situation: PresetContext) -> Recipe:
        return {"method.code_size": 32} if situation.by_class else {}
