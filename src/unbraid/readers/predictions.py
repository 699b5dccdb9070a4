"""Reading another model's answers: classes, probabilities, logits or numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit, softmax

from unbraid.core.errors import UnbraidError, some_of
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.predictions import Predictions

Columns = Mapping[str, np.ndarray]  # numbers with NaN for gaps, or text with ""
_NO_AND_YES = ("0", "1"), ("-1", "1"), ("False", "True")
_ROUNDING = 0.02  # by which saved probabilities may miss a sum of 1


def predicted_numbers(columns: Columns, targets: np.ndarray) -> Predictions:
    """Sets one column of numbers beside the true ones."""
    first, *others = columns.values()
    if others or first.dtype.kind != "f":
        raise UnbraidError(
            f"The true values are numbers, but the predictions in {some_of(columns, 3)} are not "
            "one column of numbers. Give the predicted number for each sample."
        )
    return Predictions(first[:, None], targets)


def predicted_classes(columns: Columns, labels: Categories) -> Predictions:
    """Reads a column of classes, one of scores for two classes, or a score for each class."""
    if len(labels.present) < 2:
        raise UnbraidError("The true labels have under two classes. Give samples of two or more.")
    (name, first), *others = columns.items()
    if others:
        classes = _classes_of(list(columns), labels)
        if words := [name for name, values in columns.items() if values.dtype.kind != "f"]:
            raise UnbraidError(
                f"The predictions in {some_of(words, 3)} are no numbers. Give one column of "
                "classes, or a probability for each class."
            )
        scores = _as_probabilities(np.column_stack([*columns.values()]))
        return Predictions(scores, labels.matched_to(classes).numbers, classes)
    said = Categories.of(first.tolist())
    matched = said.matched_to(labels.names)
    known = (matched.numbers != MISSING) | (said.numbers == MISSING)
    is_number = first.dtype.kind == "f"
    # A model may know further classes, but then it also predicts all of these.
    if not known.all() and (not matched.counts.all() or (is_number and (first % 1 > 0).any())):
        if is_number and len(labels.names) == 2:
            return _of_two(name, first, labels)
        raise UnbraidError(
            f"The predictions hold {some_of(said.names)}, but the classes are "
            f"{some_of(labels.names)}. Give the predicted class as the labels spell it, or a "
            "column of probabilities for each class."
        )
    classes = (*labels.names, *said[~known].present)
    numbers = said.matched_to(classes).numbers
    scores = np.where(numbers[:, None] == MISSING, np.nan, np.eye(len(classes))[numbers])
    return Predictions(scores, labels.numbers, classes)


def _class_in(column: str, classes: Sequence[str]) -> str | None:
    """Finds the class that a heading such as "p_cat" or "cat" names."""
    endings = [column, *(column[n + 1 :] for n, mark in enumerate(column) if mark in "_ .")]
    found = Categories.of(endings).matched_to(classes).numbers
    return next((classes[number] for number in found if number != MISSING), None)


def _classes_of(columns: list[str], labels: Categories) -> tuple[str, ...]:
    """Gives the class of each column: by its heading, or else in sorted order."""
    named = [_class_in(column, labels.names) for column in columns]
    if sorted(filter(None, named)) == sorted(labels.names):
        return tuple(name or column for name, column in zip(named, columns, strict=True))
    if len(columns) != len(labels.names):
        raise UnbraidError(
            f"The predictions have {len(columns):,} columns for {len(labels.names):,} classes. "
            f"Name each column for its class, as in 'p_{labels.names[0]}'."
        )
    # As scikit-learn orders them.
    return tuple(np.array(labels.names)[labels.values().argsort()].tolist())


def _as_probabilities(scores: np.ndarray) -> np.ndarray:
    known = scores[~np.isnan(scores).any(1)]
    if (known >= 0).all() and (np.abs(known.sum(1) - 1) <= _ROUNDING).all():
        return scores
    return softmax(scores, 1)


def _of_two(name: str, scores: np.ndarray, labels: Categories) -> Predictions:
    # A heading such as "model_0" names no class.
    named = name.casefold().startswith(("p_", "prob")) and _class_in(name, labels.names)
    positive = named or labels.names[labels.values().argsort()[1]]
    is_probability = not ((scores < 0) | (scores > 1)).any()
    if not is_probability and not (scores < 0).any():
        raise UnbraidError(
            f"The predictions run from {np.nanmin(scores):g} to {np.nanmax(scores):g}, so they "
            "are neither classes, probabilities nor logits. Scale them to lie between 0 and 1."
        )
    shares = scores if is_probability else expit(scores)
    both = np.c_[1 - shares, shares][:, :: 1 if positive == labels.names[1] else -1]
    each = (both[(labels.numbers == k) & ~np.isnan(scores), k] for k in (0, 1))
    is_reversed = sum(own.sum() / max(1, len(own)) for own in each) < 1
    if is_reversed and not named and labels.names not in _NO_AND_YES:
        raise UnbraidError(
            f"As scores for the class {positive!r}, the predictions are worse than guessing, so "
            f"they may be the other's. Name the column for its class: 'p_{labels.names[0]}' or "
            f"'p_{labels.names[1]}'."
        )
    what = "probability" if is_probability else "logit"
    note = f"The predictions are read as the {what} of the class {positive!r}."
    return Predictions(both, labels.numbers, labels.names, note)
