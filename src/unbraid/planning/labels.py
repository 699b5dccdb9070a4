"""Which labels and sites a data set can be trained with."""

import re
from dataclasses import replace

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.core.supervision import Needs
from unbraid.data.dataset import MISSING, ONE_MODEL_EACH, Categories, Dataset, spelled_alike
from unbraid.data.targets import looks_continuous
from unbraid.methods.registry import all_methods

_ITEM = r"""'[^']*'|"[^"]*"|-?\d+(?:\.\d*)?(?![\d.])"""
_LIST = re.compile(rf"[\[({{](?:(?:{_ITEM})[,\s]*)*[\])}}]")
_FEW_SAMPLES = 5
_RARE_SHARE = 0.05  # of the largest class
MAX_CLASSES = 5000
ADD_LABELS = "Put the pictures in a folder for each class, or give the labels with --label"


def _use_target() -> str:
    return f"To predict a number, use {either('--target', 'DisentanglerRegressor')}"


def usable_labels(dataset: Dataset, autoencodes: bool = False) -> Dataset:
    """Leaves out samples with no label, and classes with no sample.

    With `autoencodes`, the caller keeps the former for the autoencoder.
    """
    if fault := label_fault(dataset):
        raise UnbraidError(f"{fault[0]}. {fault[1]}.")
    assert dataset.labels is not None
    labels = dataset.labels[dataset.rows]
    if combined := _sets_among(labels.present):
        raise UnbraidError(
            f"The label holds several findings at once, as in {some_of(combined, 2)}. "
            f"{ONE_MODEL_EACH} If each combination is a class, join its parts with + instead."
        )
    if looks_continuous(labels):
        warn(
            f"The label takes {len(labels.present):,} different numbers, and each becomes a class "
            f"of its own. {_use_target()}."
        )
    if labels.present[:3] == ("-1", "0", "1"):
        warn("The label -1 is taken for a class. If it marks no label, leave it empty, or use NaN.")
    if unlabelled := int((labels.numbers == MISSING).sum()):
        what = "label" if dataset.targets is None else "target"
        some = f"{unlabelled:,} of the samples"
        if autoencodes:
            warn(f"{some} have no {what}. Any in the training part train only the autoencoder.")
        else:
            warn(f"Left out {some}, which have no {what}.")
    kept = dataset.without(dataset.labels.numbers == MISSING)
    return replace(kept, labels=dataset.labels.matched_to(labels.present))


def _sets_among(names: tuple[str, ...]) -> list[str]:
    """Finds lists, and the likes of A|B beside B. In a hierarchy no later part comes first."""
    parts = {name: re.split(r"\s*[|;]\s*", name) for name in names}
    lists = [name for name in names if _LIST.fullmatch(name)]
    if len(lists) == len(names):
        parts = {name: re.findall(_ITEM, name) for name in names}
    first = {some[0] for some in parts.values() if some}
    uneven = len(set(map(len, parts.values()))) > 1
    several = [name for name, some in parts.items() if len(some) > 1]
    mixed = len(lists) == len(names) or any(first & {*parts[name][1:]} for name in several)
    return several * (uneven and mixed)


def label_fault(dataset: Dataset) -> tuple[str, str] | None:
    """Says why the labels are no classes to learn, and the remedy."""
    if dataset.labels is None:
        return f"{dataset.source} has no labels", ADD_LABELS
    labels = dataset.labels[dataset.rows]
    count = len(labels.present)
    if count < 2:
        free = [n for n, one in all_methods().items() if one.needs is Needs.NOTHING and one.trains]
        found = f"only one class, {some_of(labels.present)}" if count else "no label filled in"
        remedy = f"Add another class, or use a method that needs no labels: {', '.join(free)}"
        return f"{dataset.source} has {found}", remedy
    if count > MAX_CLASSES or (count > 20 and labels.counts.max() == 1):
        cause = f"The labels take {count:,} values, so they look like ids or continuous values"
        return cause, f"Give classes, at most {MAX_CLASSES:,}. {_use_target()}"
    return None


def training_classes(labels: Categories, rows: np.ndarray) -> tuple[str, ...]:
    """Gives the classes among the training rows, with a warning that names the rare ones."""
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


def with_usable_sites(dataset: Dataset) -> Dataset:
    """Leaves out labelled samples with no site. It refuses ids as sites, and drops such styles."""
    if dataset.styles is None:
        return dataset
    styles = dataset.styles[dataset.rows]
    if not dataset.has_sites:
        if not styles.are_ids:
            return dataset
        warn("Nearly every sample has a style of its own, so the styles are ids, and are not used.")
        return replace(dataset, styles=None)
    styles.require_repeats("The site")
    if not (lacking := int((styles.numbers == MISSING).sum())) or dataset.labels is None:
        return dataset
    if lacking == len(dataset.rows):
        raise UnbraidError("No sample has a site. Fill them in, or leave the site out.")
    warn(
        f"Left out {lacking:,} of the samples, which have no site. To train on them, give them "
        "one, such as 'unknown'."
    )
    return dataset.without(dataset.styles.numbers == MISSING)


def warn_of_spellings(dataset: Dataset) -> None:
    """Warns of classes, or sites, that look like one name typed in several ways."""
    for what, categories in (("classes", dataset.labels), ("sites", dataset.styles)):
        if doubled := spelled_alike(categories[dataset.rows].present if categories else ()):
            warn(
                f"Some {what} differ only in case, spacing, a full stop or how their letters are "
                f"stored: {some_of(doubled, 8)}. They are kept apart. If they mean the same, "
                f"{either('pass --merge-spellings, or ', '')}spell them alike."
            )
