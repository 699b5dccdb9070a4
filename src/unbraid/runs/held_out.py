"""The run's own copy of its held-out part, so that scores and pictures never need the source."""

from dataclasses import dataclass

import numpy as np
import torch

from unbraid.data.dataset import Categories, Dataset, Factors
from unbraid.data.inputs import Inputs


@dataclass(frozen=True)
class Preprocessed:
    """Samples that are already in the network's form, in half precision."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.values[rows]).float()


def copy_of(dataset: Dataset, inputs: Inputs, rows: np.ndarray) -> Dataset:
    values = np.concatenate([x.half().numpy() for x in inputs.chunks(rows)])
    return Dataset(
        Preprocessed(values),
        "the held-out part",
        [str(name) for name in dataset.ids_of(rows)],
        dataset.labels and dataset.labels[rows],
        dataset.styles and dataset.styles[rows],
        dataset.factors and dataset.factors[rows],
    )


def to_arrays(held_out: Dataset) -> dict[str, np.ndarray]:
    assert isinstance(held_out.samples, Preprocessed)
    arrays = {"x": held_out.samples.values, "id": held_out.ids_of(held_out.rows)}
    for key, column in (("y", held_out.labels), ("style", held_out.styles)):
        if column:
            arrays |= {key: column.numbers, f"{key}_names": np.array(column.names, str)}
    if held_out.factors:
        arrays |= {
            "factors": held_out.factors.values,
            "factor_names": np.array(held_out.factors.names),
        }
    return arrays


def from_arrays(arrays: dict[str, np.ndarray]) -> Dataset:
    labels, styles = (
        Categories(arrays[key], tuple(arrays[f"{key}_names"].tolist())) if key in arrays else None
        for key in ("y", "style")
    )
    factors = (
        Factors(arrays["factors"], tuple(arrays["factor_names"].tolist()))
        if "factors" in arrays
        else None
    )
    return Dataset(
        Preprocessed(arrays["x"]),
        "the held-out part",
        arrays["id"].tolist(),
        labels,
        styles,
        factors,
    )
