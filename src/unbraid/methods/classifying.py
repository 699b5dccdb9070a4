"""What the methods that train a classifier end to end share."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from unbraid.core.batch import Batch, require
from unbraid.methods.augment import altered
from unbraid.methods.base import Debiased, Method, PresetContext, Recipe
from unbraid.networks.model import Model

Augment = Annotated[
    float,
    Field(ge=0, le=1, description="Share of each batch that is also shown in a random style."),
]
# The same for every such method, so that they are compared on one budget.
_FAST: Recipe = {
    "training.steps": 3000,
    "training.batch_size": 64,
    "training.learning_rate": 8e-3,
    "training.weight_decay": 0.05,
    "network.instance_norm": 0.75,
}
# A lower floor is a larger offset, which does better on unseen combinations of pixels.
_FLOOR: Recipe = {"method.floor": 1e-6}


def fast_on_pixels(method: type[Method], context: PresetContext) -> Recipe:
    """Gives a classifying method's fast recipe for pixels. Other kinds of data have their own."""
    if not context.from_scratch:
        return {}
    return _FAST | _FLOOR if issubclass(method, Debiased) else _FAST


def with_altered(batch: Batch, share: float) -> Batch:
    """Gives the batch, followed by altered copies of its first samples."""
    count = round(share * len(batch.x))
    if not count or batch.x.ndim != 4:
        return batch
    known = require(batch.labels), require(batch.offsets)
    labels, offsets = (torch.cat([part, part[:count]]) for part in known)
    ranks = None if batch.ranks is None else torch.cat([batch.ranks, batch.ranks[:count]])
    return Batch(torch.cat([batch.x, altered(batch.x[:count])]), labels, offsets, ranks=ranks)


def classification_error(model: Model, content: Tensor, batch: Batch) -> Tensor:
    """Gives the cross-entropy with the offsets given away, so that learning them gains nothing."""
    logits = model["classifier"](content) + require(batch.offsets)
    return cross_entropy(logits, require(batch.labels))
