"""The CLEAR authors' head."""

import torch
from torch import Tensor, nn

from unbraid.codes.head_base import Folds
from unbraid.core.batch import Batch, Step, Term, Terms
from unbraid.losses.likelihoods import Pixels
from unbraid.methods.base import Phase
from unbraid.methods.classifying import classification_error
from unbraid.networks.layers import classifier_head
from unbraid.networks.model import Model
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.predicting.regression import BENDS
from unbraid.splits.sampling import batch_positions
from unbraid.training.divergence import Diverged
from unbraid.training.loop import train
from unbraid.training.settings import Optimisation, TrainingSettings

_TITLE = "Fitting the classifier"


class MlpHead:
    """One hidden layer, trained by the same loop as the methods. It has nothing to choose."""

    def __init__(self, width: int, classes: int, settings: Optimisation, seed: int) -> None:
        self.module: nn.Module = classifier_head(width, classes)
        shared = settings.model_dump(include=set(Optimisation.model_fields))
        self._settings, self._seed = TrainingSettings(**shared, device="cpu"), seed

    def fit(self, codes: Tensor, y: Tensor, offsets: Tensor, folds: Folds) -> None:
        """As `Head.fit`. It ignores the folds."""

        def batch(step: int) -> Batch:
            rows = batch_positions(len(codes), self._settings.batch_size, self._seed, step)
            return Batch(codes[rows], y[rows], offsets[rows])

        def loss(model: Model, step: Step) -> Terms:
            return {"classification": Term(classification_error(model, step.batch.x, step.batch))}

        model = Model({"classifier": self.module}, Pixels())  # nothing is decoded
        try:
            train(model, [Phase(loss)], batch, self._settings, self._seed, None, _TITLE)
        except Diverged as error:
            raise Diverged(error.cause, "classifier.learning_rate") from error


class Regressor(nn.Module):
    """A frozen `Scorer` with one output, on the content code."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.direct, self.to_hidden = nn.Linear(width, 1), nn.Linear(width, len(BENDS))
        self.from_hidden = nn.Linear(len(BENDS), 1, bias=False)
        self.requires_grad_(False)
        self.centre: Tensor  # in float64, or a target such as a time stamp would lose its digits
        self.register_buffer("centre", torch.zeros((), dtype=torch.float64))

    def forward(self, content: Tensor) -> Tensor:
        rest = self.direct(content) + self.from_hidden(self.to_hidden(content).relu())
        return rest[:, 0].double() + self.centre

    def adopt(self, scorer: Scorer, centre: float) -> None:
        """Takes over the weights of one that predicts the target less `centre`."""
        self.centre.fill_(centre)
        for parameter, value in zip(self.parameters(), scorer, strict=True):
            parameter.data.copy_(torch.from_numpy(value.T))
