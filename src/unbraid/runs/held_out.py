"""The run's own copy of its held-out part, so that scores and pictures never need the source."""

import json
from dataclasses import dataclass

import numpy as np
import torch

from unbraid.data.dataset import Categories, Dataset, Factors, Samples
from unbraid.data.inputs import Inputs, Rendered
from unbraid.data.texts import Texts
from unbraid.modalities.formats import Format
from unbraid.modalities.thumbnails import as_bytes

_SOURCE = "the held-out part"


@dataclass(frozen=True)
class Preprocessed:
    """Samples that are already in the network's form. A backbone's come with their thumbnails."""

    values: np.ndarray
    thumbnails: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.values[rows]).float()


def copy_of(dataset: Dataset, format_: Format, inputs: Inputs, rows: np.ndarray) -> Dataset:
    """Texts are kept as they are, since their states are hundreds of times larger."""
    samples: Samples
    if format_.kind == "text":
        samples = Texts(tuple(dataset.samples[rows]))
    else:
        exact = format_.kind == "table"  # its values are shown again, in their own units
        values = np.concatenate([(x if exact else x.half()).numpy() for x in inputs.chunks(rows)])
        samples = Preprocessed(
            values, as_bytes(inputs, rows) if format_.kind == "features" else None
        )
    return Dataset(
        samples,
        _SOURCE,
        [str(name) for name in dataset.ids_of(rows)],
        dataset.labels and dataset.labels[rows],
        dataset.styles and dataset.styles[rows],
        dataset.factors and dataset.factors[rows],
    )


def inputs_of(held_out: Dataset, format_: Format) -> Inputs:
    if format_.kind == "text":
        return format_.inputs(held_out.samples, keep=True)
    samples = held_out.samples
    assert isinstance(samples, Preprocessed)

    def show(rows: np.ndarray) -> list[Rendered]:
        if format_.kind == "table":
            return list(format_.shown(samples[rows], real=True))
        kept = samples.thumbnails
        return list(samples[rows] if kept is None else torch.from_numpy(kept[rows]) / 255)

    return Inputs(samples.__getitem__, show)


def to_arrays(held_out: Dataset) -> dict[str, np.ndarray]:
    samples, arrays = held_out.samples, {"id": held_out.ids_of(held_out.rows)}
    if isinstance(samples, Texts):  # an array of strings would pad each to the longest
        arrays["texts"] = np.frombuffer(json.dumps(samples.texts).encode(), np.uint8)
    else:
        assert isinstance(samples, Preprocessed)
        arrays["x"] = samples.values
        if samples.thumbnails is not None:
            arrays["thumbnails"] = samples.thumbnails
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
    samples: Samples = (
        Texts(tuple(json.loads(arrays["texts"].tobytes())))
        if "texts" in arrays
        else Preprocessed(arrays["x"], arrays.get("thumbnails"))
    )
    labels, styles = (
        Categories(arrays[key], tuple(arrays[f"{key}_names"].tolist())) if key in arrays else None
        for key in ("y", "style")
    )
    factors = (
        Factors(arrays["factors"], tuple(arrays["factor_names"].tolist()))
        if "factors" in arrays
        else None
    )
    return Dataset(samples, _SOURCE, arrays["id"].tolist(), labels, styles, factors)
