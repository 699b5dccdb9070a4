"""The CLEAR authors' head."""

from torch import Tensor, nn

from unbraid.core.batch import Batch, Step, Term, Terms
from unbraid.heads.base import Folds
from unbraid.losses.likelihoods import Pixels
from unbraid.methods.base import Phase
from unbraid.methods.classifying import classification_error
from unbraid.networks.layers import classifier_head
from unbraid.networks.model import Model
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
