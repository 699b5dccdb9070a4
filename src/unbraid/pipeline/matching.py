"""Matching a method to the supervision that the data offers, before any network is built."""

import unicodedata
from dataclasses import replace

import numpy as np

from unbraid.core.batch import Needs
from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.data.dataset import MISSING, Categories, Dataset
from unbraid.data.targets import looks_continuous
from unbraid.methods.base import Method
from unbraid.methods.registry import METHODS

_FEW_SAMPLES = 5
_RARE_SHARE = 0.05  # of the largest class
MAX_CLASSES = 5000
_USE_TARGET = "To predict a number, use --target, or in Python DisentanglerRegressor"
_ADD_LABELS = "Put the pictures in a folder for each class, add `y`, or pass --label"


def default_method(dataset: Dataset) -> str:
    """The method for the strongest supervision that the data offers."""
    if dataset.labels is not None:
        return "clear-debiased"
    return "sw-vae" if dataset.pairs is not None or dataset.factors is not None else "beta-tcvae"


def matched(dataset: Dataset, method: type[Method]) -> Dataset:
    """The data without what this method cannot train on, or a refusal that names one that fits."""
    offered = {
        Needs.NOTHING: True,
        Needs.LABELS: dataset.labels is not None,
        Needs.PAIRS: dataset.pairs is not None or dataset.factors is not None,
        Needs.NAMED_PAIRS: dataset.factors is not None and dataset.pairs is None,
    }
    if not offered[method.needs]:
        how = {
            Needs.LABELS: _ADD_LABELS,
            Needs.PAIRS: "Add `factors`, or `x1` and `x2`",
            Needs.NAMED_PAIRS: "Give `factors`, and no ready-made pairs",
        }[method.needs]
        raise UnbraidError(
            f"{method.name} needs {method.needs.value}, and {dataset.source} has none. {how}; or "
            f"use a method that fits, such as {default_method(dataset)}."
        )
    if method.needs is Needs.LABELS:
        return usable_labels(dataset)
    if dataset.labels is not None and (fault := _label_fault(dataset)):
        warn(f"The labels are not used. {fault[0]}.")
        return replace(dataset, labels=None)
    return dataset


def usable_labels(dataset: Dataset) -> Dataset:
    """Leaves out samples with no label, and classes with no sample."""
    if fault := _label_fault(dataset):
        raise UnbraidError(f"{fault[0]}. {fault[1]}.")
    assert dataset.labels is not None
    labels = dataset.labels[dataset.rows]
    if looks_continuous(labels):
        warn(
            f"The label takes {len(labels.present):,} different numbers, and each becomes a class "
            f"of its own. {_USE_TARGET}."
        )
    if unlabelled := int((labels.numbers == MISSING).sum()):
        what = "label" if dataset.targets is None else "target"
        warn(f"Left out {unlabelled:,} of the samples, which have no {what}.")
    kept = dataset.without(dataset.labels.numbers == MISSING)
    return replace(kept, labels=dataset.labels.matched_to(labels.present))


def _label_fault(dataset: Dataset) -> tuple[str, str] | None:
    """Why the labels are no classes to learn, and the remedy."""
    if dataset.labels is None:
        return f"{dataset.source} has no labels", _ADD_LABELS
    labels = dataset.labels[dataset.rows]
    count = len(labels.present)
    if count < 2:
        free = [name for name, method in METHODS.items() if method.needs is Needs.NOTHING]
        found = f"only one class, {some_of(labels.present)}" if count else "no label filled in"
        remedy = f"Add another class, or use a method that needs no labels: {', '.join(free)}"
        return f"{dataset.source} has {found}", remedy
    if count > MAX_CLASSES or (count > 20 and labels.counts.max() == 1):
        cause = f"The labels take {count:,} values, so they look like ids or continuous values"
        return cause, f"Give classes, at most {MAX_CLASSES:,}. {_USE_TARGET}"
    return None


def training_classes(labels: Categories, rows: np.ndarray) -> tuple[str, ...]:
    """The classes among the training rows, with a warning that names the rare ones."""
    counts = labels[rows].counts
    if np.count_nonzero(counts) < 2:
        raise UnbraidError("The training part holds only one class. Add samples of another to it.")
    rare = (counts > 0) & ((counts < _FEW_SAMPLES) | (counts < _RARE_SHARE * counts.max()))
    if rare.any():
        named = [f"{labels.names[n]!r} ({counts[n]})" for n in np.flatnonzero(rare)]
        warn(
            "Few training samples of the class "
            f"{', '.join(named[:8])}{' and others' * (len(named) > 8)}, against {counts.max():,} "
            "of the largest. See the scores per class in the report."
        )
    return labels[rows].present


def warn_of_spellings(dataset: Dataset) -> None:
    """Warns of classes, or sites, that look like one name typed in several ways."""
    for what, categories in (("classes", dataset.labels), ("sites", dataset.styles)):
        alike: dict[str, list[str]] = {}
        for name in categories[dataset.rows].present if categories else ():
            plain = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
            if len(plain) > 1:  # In handwriting, "a" and "A" are two classes.
                alike.setdefault(plain, []).append(name)
        if doubled := [name for names in alike.values() if len(names) > 1 for name in names]:
            warn(
                f"Some {what} differ only in case, spacing, a full stop or how their letters are "
                f"stored: {some_of(doubled, 8)}. They are kept apart. If they mean the same, "
                "spell them alike."
            )
