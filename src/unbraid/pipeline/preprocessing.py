"""Fitting the format of each kind of data to the training rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError, warn
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Inputs
from unbraid.data.texts import Texts
from unbraid.modalities.embedding.format import EmbeddingFormat
from unbraid.modalities.formats import Format, Kind
from unbraid.modalities.image.format import PictureFormat, source_size
from unbraid.modalities.table.format import TableFormat
from unbraid.modalities.text.format import TextFormat
from unbraid.networks.choice import TEXT_KINDS
from unbraid.readers.decoding import decoded, fitted_size, without_unreadable
from unbraid.readers.picture_files import PictureFiles
from unbraid.runs.config import RunConfig
from unbraid.splits.splits import Split
from unbraid.training.devices import pick_device

_CALLED = {"features": "a backbone's features", "table": "a table"}
_COMPARED_ROWS = 100_000


def check_fit(config: RunConfig, kind: Kind) -> None:
    """Refuses settings that are for another kind of data."""
    called = _CALLED.get(kind, kind)
    if kind == "table" and config.data.backbone:
        raise UnbraidError(
            "--backbone is for pictures and text, and this is a table. Leave it out."
        )
    if kind != "pictures" and config.dotted().get("method.augment"):
        raise UnbraidError(
            f"method.augment alters pixels, and cannot alter {called}. Leave it out."
        )
    fitting = TEXT_KINDS if kind == "text" else ("mlp",)
    if (
        (config.network.kind in TEXT_KINDS)
        if kind == "pictures"
        else config.network.kind not in fitting
    ):
        raise UnbraidError(
            f"network.kind={config.network.kind} cannot take {called}. Leave it out."
        )
    if kind == "text" and (config.network.own != "none" or config.training.cuda_graph):
        raise UnbraidError(
            "Texts differ in length, so they take neither networks of your own nor "
            "training.cuda_graph. Leave that out."
        )


def readable(dataset: Dataset, config: RunConfig, kind: Kind) -> Dataset:
    """Decodes picture files, and names or leaves out those that cannot be."""
    data, files = config.data, dataset.samples
    if not isinstance(files, PictureFiles):
        return dataset
    if kind == "features":  # at a backbone's size the pictures are not worth keeping
        return without_unreadable(dataset) if data.skip_unreadable else dataset
    size = fitted_size(*source_size(files), data.side, data.square)
    return decoded(dataset, files, size, data.skip_unreadable)


def fit_format(
    dataset: Dataset, split: Split, config: RunConfig, kind: Kind, from_files: bool
) -> tuple[Format, Inputs]:
    data = config.data
    samples: Any = dataset.samples
    if kind == "table":
        table = TableFormat.fit(samples, split.train)
        if table.continuous >= 3:  # with fewer, rows may agree by chance
            _warn_of_repeats(table.inputs(samples), split)
        return table, table.inputs(samples)
    if kind == "pictures":
        size = (
            samples.shape[1:3]
            if from_files
            else fitted_size(*source_size(samples), data.side, data.square)
        )
        pictures = PictureFormat.fit(samples, split.train, size, from_files)
        return pictures, pictures.inputs(samples)
    used, device = np.union1d(*split), pick_device(config.training.device)
    name = str(data.backbone)
    pretrained = (
        TextFormat.fit(samples, used, split.train, name, data.max_tokens, device)
        if isinstance(samples, Texts)
        else EmbeddingFormat.fit(samples, used, split.train, name, data.side, device)
    )
    return pretrained, pretrained.inputs(samples, keep=True)


def _warn_of_repeats(inputs: Inputs, split: Split) -> None:
    def rows_of(rows: np.ndarray) -> Iterator[int]:
        return (hash(row.tobytes()) for x in inputs.chunks(rows) for row in x.numpy())

    trained = set(rows_of(split.train[:_COMPARED_ROWS]))
    repeats = sum(row in trained for row in rows_of(np.setdiff1d(split.held_out, split.train)))
    if repeats > 0.05 * len(split.held_out):
        warn(
            f"{repeats:,} held-out rows repeat a training row, so the scores are too good. Remove "
            "the repeats."
        )
