"""The run's own copy of its held-out part, so that scores and pictures never need the source."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbraid.data.dataset import Categories, Dataset, Factors, Pairs
from unbraid.modalities.format import TrainingData
from unbraid.modalities.registry import modality_named
from unbraid.splits.splits import units_of


@dataclass(frozen=True)
class Packed:
    """The members of held_out.npz. The run's modality unpacks the samples among them."""

    arrays: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.arrays["id"])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.arrays["id"][rows]


def pack_held_out(data: TrainingData[Any], rows: np.ndarray) -> dict[str, np.ndarray]:
    """Gives these rows with what is known of them, under their saved names."""
    return modality_named(data.format.kind).pack(data, rows) | pack_known(data.dataset, rows)


def pack_known(dataset: Dataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Gives what is known of these rows, without the samples themselves."""
    arrays = {"id": np.array([str(name) for name in dataset.ids_of(rows)])}
    for key, column in (("y", dataset.labels), ("style", dataset.styles)):
        if column:
            arrays |= {key: column.numbers[rows], f"{key}_names": np.array(column.names, str)}
    if dataset.subjects:  # only who shares one, and no names
        arrays["subject"] = np.unique(units_of(dataset, rows), return_inverse=True)[1]
    if dataset.targets is not None:
        arrays["target"] = dataset.targets[rows]
    if dataset.pairs:
        order = rows.argsort()
        arrays["pairs"] = order[rows[order].searchsorted(dataset.pairs.within(rows).rows)]
    if factors := dataset.factors:
        arrays |= {"factors": factors.values[rows], "factor_names": np.array(factors.names)}
    return arrays


def arrays_of(dataset: Dataset) -> dict[str, np.ndarray]:
    """Gives the arrays that `unpack_held_out` made this data set from."""
    assert isinstance(dataset.samples, Packed)
    return dataset.samples.arrays


def unpack_held_out(arrays: dict[str, np.ndarray]) -> Dataset:
    """Builds a data set from the arrays that `pack_held_out` gave."""

    def column(kind: Any, key: str, names: str) -> Any:
        return kind(arrays[key], tuple(arrays[names].tolist())) if key in arrays else None

    labels, styles = (column(Categories, key, f"{key}_names") for key in ("y", "style"))
    factors, ids = column(Factors, "factors", "factor_names"), arrays["id"].tolist()
    subjects = Categories.of(arrays["subject"]) if "subject" in arrays else None
    targets = arrays.get("target")
    known = ids, labels, styles, factors, Pairs(arrays["pairs"]) if "pairs" in arrays else None
    return Dataset(Packed(arrays), "the held-out part", *known, subjects=subjects, targets=targets)
