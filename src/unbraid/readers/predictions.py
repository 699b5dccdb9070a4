"""Reading another model's answers: classes, probabilities, logits or numbers."""

import re
from collections.abc import Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, some_of
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.predictions import Predictions
from unbraid.data.targets import as_numbers

Columns = Mapping[str, np.ndarray]  # numbers with NaN for gaps, or text with ""
_NO_AND_YES = ("-1", "1"), ("False", "True")
_ROUNDING = 0.02  # by which saved probabilities may miss a sum of 1
_MOSTLY, _FEW_VALUES, _FAR_BETTER = 0.9, 10, 0.2  # chosen by judgement
_PROBABILITY = "p|prob|proba|probability"
_SCORE = f"{_PROBABILITY}|score|logit|pred|prediction"


def predictions_of(columns: Columns, truth: Categories, are_classes: bool) -> Predictions:
    """Reads the predictions as numbers if they and the truth look like that, or else as classes."""
    first, *others = columns.values()
    if are_classes or others or first.dtype.kind != "f" or len(truth.names) < 3:
        return predicted_classes(columns, truth)
    targets = as_numbers(truth, "y")
    known = ~np.isnan(first + targets)
    is_like_classes = len(truth.names) <= _FEW_VALUES or (first == targets)[known].mean() > 0.5
    if is_like_classes and (np.isin(first, targets) | (first % 1 == 0))[known].all():
        return predicted_classes(columns, truth)
    note = "y is read as numbers. For classes, give it as text."
    return predicted_numbers(columns, targets, note * (not (targets[known] % 1).any()))


def predicted_numbers(columns: Columns, targets: np.ndarray, note: str = "") -> Predictions:
    """Sets one column of numbers beside the true ones."""
    first, *others = columns.values()
    if others or first.dtype.kind != "f":
        raise UnbraidError(
            f"The true values are numbers, but the predictions in {some_of(columns, 3)} are not "
            "one column of numbers. Give the predicted number for each sample."
        )
    return Predictions(first[:, None], targets, note=note)


def predicted_classes(columns: Columns, labels: Categories) -> Predictions:
    """Reads a column of classes, one of scores for two classes, or a score for each class."""
    if len(labels.present) < 2:
        raise UnbraidError("The true labels have under two classes. Give samples of two or more.")
    (name, first), *others = columns.items()
    if others:
        return _of_each(columns, labels)
    said = Categories.of(first.tolist())
    matched = said.matched_to(labels.names)
    further = said[matched.numbers == MISSING].present
    is_number = first.dtype.kind == "f"
    # A model may know a few further classes, but then it also predicts all of these.
    is_likely = matched.counts.all() and len(further) <= len(labels.names)
    if further and (not is_likely or (is_number and (first % 1 > 0).any())):
        if is_number and len(labels.names) == 2:
            return _of_two(name, first, labels)
        raise UnbraidError(
            f"The predictions hold {some_of(said.names)}, but the classes are "
            f"{some_of(labels.names)}. Give the predicted class as the labels spell it, or a "
            "column of probabilities for each class."
        )
    numbers = said.matched_to(classes := (*labels.names, *further)).numbers
    scores = np.where(numbers[:, None] == MISSING, np.nan, np.eye(len(classes))[numbers])
    return Predictions(scores, labels.numbers, classes)


def _bare(heading: str, words: str) -> str:
    """Takes one of these words from a heading such as "p_cat", "P(cat)" or "cat_prob"."""
    found = re.fullmatch(rf"(?i)(?:{words})(?:[_ .:](.+)|\((.+)\))|(.+)[_ .](?:{words})", heading)
    return next(filter(None, found.groups())) if found else heading


def _class_in(heading: str, labels: Categories, words: str) -> str | None:
    spellings = (heading, _bare(heading, words))
    found = [name for one in spellings for name in labels.names if name == one]
    found += [name for name in labels.names if name.casefold() == spellings[1].casefold()]
    return found[0] if found else None


def _in_order(labels: Categories) -> tuple[str, ...]:
    """Sorts the classes as scikit-learn does."""
    return tuple(np.array(labels.names)[labels.values().argsort()].tolist())


def _of_each(columns: Columns, labels: Categories) -> Predictions:
    if words := [name for name, values in columns.items() if values.dtype.kind != "f"]:
        raise UnbraidError(
            f"The predictions in {some_of(words, 3)} are no numbers. Give one column of classes, "
            "or a probability for each class."
        )
    scores = np.column_stack([*columns.values()])
    fits = (scores >= 0).all(1) & (np.abs(scores.sum(1) - 1) <= _ROUNDING)
    scores = scores if _are_probabilities(fits, scores) else softmax(scores, 1)
    named = [_class_in(column, labels, _SCORE) for column in columns]
    is_counted = [_bare(column, _SCORE) for column in columns] == [*map(str, range(len(named)))]
    if is_counted and len(named) == len(labels.names) and "prediction 0" in columns:
        named = [None] * len(named)  # an array's own columns, in which "10" comes before "2"
    # Columns that are counted from 0 may belong to classes that are counted from 1.
    if sorted(filter(None, named)) == sorted(labels.names) and (named[0] or not is_counted):
        classes = tuple(name or column for name, column in zip(named, columns, strict=True))
        return Predictions(scores, labels.matched_to(classes).numbers, classes)
    if len(named) != len(labels.names) or (any(named) and not is_counted):
        raise UnbraidError(
            f"The predictions have the {len(named):,} columns {some_of(columns, 3)}, for the "
            f"classes {some_of(labels.names)}. Give each class a column named like "
            f"'p_{labels.names[0]}'."
        )
    classes = _in_order(labels)
    note = f"The predictions' columns are read as the classes {some_of(classes)}."
    return _unless_reversed(Predictions(scores, labels.matched_to(classes).numbers, classes, note))


def _of_two(name: str, scores: np.ndarray, labels: Categories) -> Predictions:
    # A heading such as "model_0" names no class.
    named = _bare(name, _PROBABILITY) != name and _class_in(name, labels, _PROBABILITY)
    positive = named or _in_order(labels)[1]
    is_probability = _are_probabilities(np.abs(scores - 0.5) <= 0.5 + 1e-6, scores[:, None])
    if not is_probability and not (scores < 0).any():
        raise UnbraidError(
            f"The predictions run from {np.nanmin(scores):g} to {np.nanmax(scores):g}, so they "
            "are neither classes, probabilities nor logits. Scale them to lie between 0 and 1."
        )
    shares = scores if is_probability else expit(scores)
    both = np.c_[1 - shares, shares][:, :: 1 if positive == labels.names[1] else -1]
    what = "probability" if is_probability else "logit"
    note = f"The predictions are read as the {what} of the class {positive!r}."
    found = Predictions(both, labels.numbers, labels.names, note)
    return found if named else _unless_reversed(found)


def _are_probabilities(fits: np.ndarray, scores: np.ndarray) -> bool:
    """Tells whether all rows fit. A few that do not are a mistake, and no sign of logits."""
    odd = ~fits & (known := ~np.isnan(scores).any(1))
    if odd.any() and fits[known].mean() > _MOSTLY:
        raise UnbraidError(
            f"The predictions are mostly probabilities, but {odd.sum():,} are not, such as "
            f"{some_of(scores[odd][0], 3)}. Leave those empty."
        )
    return not odd.any()


def _unless_reversed(found: Predictions) -> Predictions:
    """Refuses a guess at the classes' order, if another order fits the truth far better."""
    known = found[found.complete]
    is_usual = found.classes in (*_NO_AND_YES, tuple(map(str, range(len(found.classes)))))
    if is_usual or len(present := np.unique(known.truth)) < 2:
        return found
    own = np.array([known.scores[known.truth == k][:, present].mean(0) for k in present])
    best = linear_sum_assignment(own, maximize=True)[1]
    moved = best != np.arange(len(best))
    gains = own[moved, best[moved]] - own.diagonal()[moved]
    if np.trace(own) < own.sum() / len(present) or (moved.any() and gains.mean() > _FAR_BETTER):
        remedy = f"Name each column for its class, as in 'p_{found.classes[0]}'"
        raise UnbraidError(
            f"{found.note} Another order fits the truth far better, so they may be another's. "
            f"{either(remedy, 'Give their classes in order, as classes=')}."
        )
    return found
