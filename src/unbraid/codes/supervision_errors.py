"""Explaining a loss that failed because it read supervision that its method does not declare."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from unbraid.core.batch import Batch, Step
from unbraid.core.errors import UnbraidError
from unbraid.core.supervision import Needs
from unbraid.methods.base import Method
from unbraid.networks.model import Model
from unbraid.training.loop import Batches

_DECLARED_BY = dict.fromkeys(("labels", "offsets", "groups"), Needs.LABELS)
_DECLARED_BY |= {"changes": Needs.PAIRS, "shared": Needs.NAMED_PAIRS}


@contextmanager
def explaining_needs(method: Method, model: Model, batches: Batches) -> Iterator[None]:
    """Reruns a loss that failed, on a batch that notes the empty fields it reads, to name one."""
    absent = []

    class Watched(Batch):
        def __getattribute__(self, name: str) -> Any:
            if (value := super().__getattribute__(name)) is None and name in _DECLARED_BY:
                absent.append(name)
            return value

    try:
        yield
    except (TypeError, AttributeError) as error:
        step = Step(Watched(**vars(batches(0).to(model.device))))
        with suppress(TypeError, AttributeError):
            for phase in method.phases():
                phase.loss(model, step)
        if not absent:
            raise
        raise UnbraidError(
            f"{method.name} reads step.batch.{absent[-1]}, which is None, since its `needs` is "
            f"{method.needs}. Add `needs = {_DECLARED_BY[absent[-1]]}` to the class. ({error})"
        ) from error
