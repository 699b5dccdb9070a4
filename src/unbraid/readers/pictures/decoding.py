"""Decoding a set of picture files once, to one size, before training."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unbraid.core.cache import cache_path, cached_array
from unbraid.core.errors import UnbraidError, log, warn
from unbraid.core.files import write_json
from unbraid.core.progress import progress
from unbraid.data.dataset import Dataset
from unbraid.data.files import Unreadable
from unbraid.readers.pictures.picture import Stack
from unbraid.readers.pictures.picture_files import PictureFiles, Survey

_CACHED_FROM = 2000  # fewer files are quicker to decode again than to keep
SKIP_HINT = "Replace or remove such files, or pass --skip-unreadable."


def fitted_size(height: int, width: int, side: int, square: bool) -> tuple[int, int]:
    """Gives `side` by `side`, or the same proportions shrunk to at most that area."""
    if square:
        return side, side
    shrink = min(1.0, side / math.sqrt(height * width))
    return max(1, round(height * shrink)), max(1, round(width * shrink))


@dataclass(frozen=True)
class DecodedFiles(PictureFiles):
    """A set of files, with their pictures as one (N, H, W, C) array from 0 to 255."""

    pixels: np.ndarray
    of_files: Survey

    @property
    def survey(self) -> Survey:
        _, height, width, channels = self.pixels.shape
        deep, files = self.pixels.dtype != np.uint8, self.of_files
        separate = files.separate or channels > files.channels
        return Survey(height, width, channels, deep, separate=separate, unit=files.unit)


def decoded(
    dataset: Dataset, files: PictureFiles, size: tuple[int, int], skip: bool, stack: Stack | None
) -> Dataset:
    """Decodes every file, and gives the data set with `DecodedFiles` for samples."""
    files.require_flat(stack)
    survey = files.survey
    shape = (len(files), *size, survey.channels_with(stack))
    dtype = np.dtype(np.float32 if survey.deep or survey.stack or survey.separate else np.uint8)
    if survey.mixed or size != (survey.height, survey.width):
        log.info(f"Pictures are resized to {size[0]} high and {size[1]} wide")
    failures: dict[str, str] = {}

    def pictures() -> Iterator[np.ndarray]:
        with progress("Decoding pictures", len(files)) as advance:
            for row in range(len(files)):
                try:
                    yield files.decode(row, *shape[1:], stack).astype(dtype)
                except Unreadable as error:
                    failures[str(row)] = str(error)
                    yield np.zeros(shape[1:], dtype)
                advance(1)

    if len(files) < _CACHED_FROM:
        array = np.stack(list(pictures()))
    else:
        place = cache_path("decoded", files.stamps(), shape, dtype.name, stack)
        record = place.with_suffix(".json")
        if not record.exists():
            place.unlink(missing_ok=True)
        array = cached_array(place, shape, dtype, pictures())
        if not record.exists():
            write_json(record, failures)
        failures = json.loads(record.read_text())
    by_row = {int(row): reason for row, reason in failures.items()}
    samples = DecodedFiles(files.root, files.names, array, survey)
    return _without(replace(dataset, samples=samples), by_row, skip)


def without_unreadable(dataset: Dataset) -> Dataset:
    """Tries every file, and leaves out those that cannot be decoded."""
    failures = {}
    if isinstance(files := dataset.samples, PictureFiles):
        for row in dataset.rows:
            try:
                files.decode(row, 1, 1, files.survey.channels, "max")
            except Unreadable as error:
                failures[row] = str(error)
    return _without(dataset, failures, skip=True)


def _without(dataset: Dataset, failures: dict[int, str], skip: bool) -> Dataset:
    unreadable = np.isin(np.arange(len(dataset)), list(failures))
    reasons = [failures[row] for row in dataset.rows[unreadable[dataset.rows]]]
    if not reasons:
        return dataset
    named = "; ".join(reasons[:5]) + (f"; and {len(reasons) - 5:,} more" * (len(reasons) > 5))
    if len(reasons) == len(dataset.rows):
        column = dataset.columns.get("input")
        other = f", or learn from the other columns with --ignore {column!r}" * bool(column)
        raise UnbraidError(
            f"No picture in {dataset.source} can be read: {named}. Replace them{other}."
        )
    if not skip:
        raise UnbraidError(f"In {dataset.source}, {named}. {SKIP_HINT}")
    warn(f"Skipped {len(reasons):,} of the pictures: {named}.")
    return dataset.without(unreadable)
