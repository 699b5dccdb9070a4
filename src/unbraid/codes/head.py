"""The CLEAR authors' classifier, for a method that trains none of its own."""

from torch import Tensor, nn

from unbraid.core.batch import Batch, Step, Term, Terms
from unbraid.losses.likelihoods import Pixels
from unbraid.methods.base import Phase
from unbraid.methods.classifying import classification_error
from unbraid.networks.model import Model
from unbraid.splits.sampling import batch_positions
from unbraid.training.divergence import Diverged
from unbraid.training.loop import train
from unbraid.training.settings import Optimisation, TrainingSettings


def fit_head(
    head: nn.Module, codes: Tensor, y: Tensor, offsets: Tensor, settings: Optimisation, seed: int
) -> None:
    """Trains a classifier on frozen (N, D) codes, by the same loop as the methods."""

    def batch(step: int) -> Batch:
        rows = batch_positions(len(codes), settings.batch_size, seed, step)
        return Batch(codes[rows], y[rows], offsets[rows])

    def loss(model: Model, step: Step) -> Terms:
        return {"classification": Term(classification_error(model, step.batch.x, step.batch))}

    model = Model({"classifier": head}, Pixels())  # nothing is decoded
    shared = settings.model_dump(include=set(Optimisation.model_fields))
    training = TrainingSettings(**shared, device="cpu")
    try:
        train(model, [Phase(loss)], batch, training, seed, None, "Fitting the classifier")
    except Diverged as error:
        raise Diverged(error.cause, "classifier.learning_rate") from error
