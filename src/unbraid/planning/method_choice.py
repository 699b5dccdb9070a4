"""Matching a method to the supervision that the data offers, before any network is built."""

from dataclasses import replace

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.supervision import Needs
from unbraid.data.dataset import Dataset
from unbraid.methods.base import Method
from unbraid.methods.linear import Linear
from unbraid.modalities.base import Dotted
from unbraid.modalities.registry import modality_for
from unbraid.planning.labels import ADD_LABELS, label_fault, usable_labels

MAX_SELECTED_CLASSES = 1000
_LINEAR_TAKES = {"method.name", "method.groups", "method.floor", "training.threads"}
_FOR_NETWORKS = ("method.", "network.", "training.", "pairs.", "drawing.")


def default_method(dataset: Dataset, settings: Dotted) -> str:
    """Names the method for the strongest supervision that the data offers.

    A table gets a network only if one of the `settings` is of no use without one.
    """
    paired = dataset.pairs is not None or dataset.factors is not None
    if (dataset.labels is None and paired) or (dataset.pairs and dataset.pairs.from_sequences):
        return "sw-vae"
    few = not dataset.labels or len(dataset.labels[dataset.rows].present) <= MAX_SELECTED_CLASSES
    if modality_for(dataset.samples).is_linear and few and not _wants_network(settings):
        return Linear.name
    return "beta-tcvae" if dataset.labels is None else "clear-debiased"


def _wants_network(settings: Dotted) -> bool:
    if settings.get("preset") == "paper" or settings.get("classifier.select") == "none":
        return True
    on_cpu = settings.get("training.device") in ("auto", "cpu")
    asked = settings.keys() - _LINEAR_TAKES - ({"training.device"} if on_cpu else set())
    return any(key.startswith(_FOR_NETWORKS) for key in asked)


def matched(dataset: Dataset, method: type[Method]) -> Dataset:
    """Drops what this method cannot train on, or refuses the data and names a method that fits."""
    offered = {
        Needs.NOTHING: True,
        Needs.LABELS: dataset.labels is not None,
        Needs.PAIRS: dataset.pairs is not None or dataset.factors is not None,
        Needs.NAMED_PAIRS: dataset.factors is not None and dataset.pairs is None,
    }
    if not offered[method.needs]:
        how = {
            Needs.LABELS: ADD_LABELS,
            Needs.PAIRS: "Add `factors`, or `x1` and `x2`, or name the sequences with --sequence",
            Needs.NAMED_PAIRS: "Give `factors`, and no ready-made pairs",
        }[method.needs]
        raise UnbraidError(
            f"{method.name} needs {method.needs.value}, and {dataset.source} has none. {how}; or "
            f"use a method that fits, such as {default_method(dataset, {})}."
        )
    if method.needs is Needs.LABELS or (dataset.labels is not None and not method.trains):
        return usable_labels(dataset, method.decodes)
    if dataset.labels is not None and (fault := label_fault(dataset)):
        warn(f"The labels are not used. {fault[0]}.")
        return replace(dataset, labels=None)
    return dataset
