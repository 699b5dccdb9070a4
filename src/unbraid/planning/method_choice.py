"""Matching a method to the supervision that the data offers, before any network is built."""

from dataclasses import replace

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.supervision import Needs
from unbraid.data.dataset import Dataset
from unbraid.methods.base import Method
from unbraid.planning.labels import ADD_LABELS, label_fault, usable_labels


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
            Needs.LABELS: ADD_LABELS,
            Needs.PAIRS: "Add `factors`, or `x1` and `x2`",
            Needs.NAMED_PAIRS: "Give `factors`, and no ready-made pairs",
        }[method.needs]
        raise UnbraidError(
            f"{method.name} needs {method.needs.value}, and {dataset.source} has none. {how}; or "
            f"use a method that fits, such as {default_method(dataset)}."
        )
    if method.needs is Needs.LABELS:
        return usable_labels(dataset)
    if dataset.labels is not None and (fault := label_fault(dataset)):
        warn(f"The labels are not used. {fault[0]}.")
        return replace(dataset, labels=None)
    return dataset
