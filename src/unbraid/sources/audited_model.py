"""Reading what a Python caller gives to the audit of a model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unbraid.core.errors import UnbraidError, some_of
from unbraid.data.dataset import MISSING, Categories, spelling
from unbraid.data.predictions import Predictions
from unbraid.data.targets import as_numbers
from unbraid.readers.arrays import as_categories
from unbraid.readers.columns.covariates import covariates_from
from unbraid.readers.loaders import has_items
from unbraid.readers.predictions import (
    Columns,
    predicted_classes,
    predicted_numbers,
    predictions_of,
)
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.model_answers import answers_of


def truth_of(x: Any, y: Any) -> Any:
    """Gives y, or else the labels of a Dataset or a DataLoader."""
    if y is None and has_items(x) and (labels := dataset_from(x, need_labels=False).labels):
        values = [*labels.values().tolist(), None]
        return [values[number] for number in labels.numbers]
    if y is None or not np.ndim(y):
        raise UnbraidError("To audit a model, pass each sample's true class or number as y.")
    return y


def suspects_in(x: Any, count: int, argument: str, columns: Any) -> dict[str, np.ndarray]:
    """Reads one argument's suspects, which may be names of X's columns."""
    names = [columns] if isinstance(columns, str) else columns
    if isinstance(names, list) and 0 < len(names) != count and hasattr(x, "columns"):
        columns = x[names] if all(name in x.columns for name in names) else columns
    found = covariates_from(columns, count, argument.removesuffix("s"))
    is_bare = np.ndim(columns) == 1 and getattr(columns, "name", None) is None
    return {argument: found.popitem()[1]} if is_bare else found


@dataclass(frozen=True)
class AuditedModel:
    """A user's model, or None, with its `predictions` for the samples `x`."""

    model: Any
    x: Any
    predictions: Predictions
    _labels: Categories
    _columns: Columns

    @classmethod
    def of(cls, model: Any, x: Any, y: Any, answers: Any, classes: Any) -> Self:
        """Asks the model, unless its `answers` are given. `classes` names their columns."""
        labels = as_categories(y, "y", len(y))
        answers = answers_of(model, x) if answers is None else answers
        columns = covariates_from(answers, len(y), "prediction")
        _refuse_minus_one(labels, columns)
        if classes is not None:
            names = [f"p_{spelling(name)}" for name in classes]
            names = names[1:] if (len(columns), len(names)) == (1, 2) else names
            if len(set(names)) != len(columns):
                raise UnbraidError(
                    f"classes must name each of the model's {len(columns):,} outputs once."
                )
            columns = dict(zip(names, columns.values(), strict=True))
        is_text = labels.value_type == "text" or str(getattr(y, "dtype", "")) == "category"
        read = predictions_of(columns, labels, is_text or classes is not None)
        return cls(model, x, _as_decided(model, x, read), labels, columns)

    def asked(self, x: Any, rows: np.ndarray) -> Predictions:
        """Gives the answers for changed copies of these rows.

        They are read with the first answers, which settle what the columns mean.
        """
        new = covariates_from(answers_of(self.model, x), len(rows), "prediction").values()
        both = {
            name: np.r_[old, n] for (name, old), n in zip(self._columns.items(), new, strict=True)
        }
        numbers = self._labels.numbers
        truth = replace(self._labels, numbers=np.r_[numbers, np.full(len(rows), MISSING)])
        if self.predictions.classes:
            read = predicted_classes(both, truth)
        else:
            read = predicted_numbers(both, as_numbers(truth, "y"))
        return _as_decided(self.model, x, replace(read[rows], scores=read.scores[len(numbers) :]))


def _as_decided(model: Any, x: Any, read: Predictions) -> Predictions:
    """Takes an estimator's own classes, since it may have a threshold of its own."""
    if not (read.classes and all(hasattr(model, name) for name in ("predict", "predict_proba"))):
        return read
    said = Categories.of(np.ravel(model.predict(x)).tolist()).matched_to(read.classes).numbers
    return replace(read, decisions=np.where(said == MISSING, read.said, said))


def _refuse_minus_one(labels: Categories, columns: Columns) -> None:
    first, *others = columns.values()
    if labels.names[:2] != ("-1", "0") or first.dtype.kind != "f":
        return
    if len(columns) == len(labels.names) - 1 if others else not (first < 0).any():
        raise UnbraidError(
            f"y holds {some_of(labels.names)}, but the model never predicts -1. If that marks "
            "samples without a label, write None or NaN instead."
        )
