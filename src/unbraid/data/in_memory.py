"""A data set from what a Python program passes."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.data.arrays import as_changes, as_samples, described, paired, rectangular
from unbraid.data.dataset import Dataset, Pairs
from unbraid.data.picture_files import PictureFiles
from unbraid.data.sources import open_data


def dataset_from(
    x: Any,
    y: Any = None,
    styles: Any = None,
    factors: Any = None,
    pairs: Any = None,
    need_labels: bool = True,
) -> Dataset:
    """`x` is an array, a list of picture files, or a path or built-in name."""
    if isinstance(x, str | os.PathLike):
        dataset = open_data(
            x if isinstance(x, str) else Path(x), need_labels=need_labels and y is None
        )
    elif _lists_files(x):
        names = [os.fspath(path) for path in x]
        dataset = Dataset(PictureFiles(Path(), names), "the listed files", names)
    else:
        dataset = Dataset(as_samples(x, "X"))
    known = described(dataset.samples, y=y, style=styles, factors=factors)
    dataset = replace(
        dataset,
        labels=known.labels or dataset.labels,
        styles=known.styles or dataset.styles,
        factors=known.factors or dataset.factors,
    )
    return dataset if pairs is None else _with_pairs(dataset, pairs)


def _lists_files(x: Any) -> bool:
    listed = isinstance(x, list | tuple) or getattr(x, "ndim", 0) == 1
    return listed and len(x) > 0 and all(isinstance(item, str | os.PathLike) for item in x)


def _with_pairs(dataset: Dataset, pairs: Any) -> Dataset:
    partners, changes = pairs if isinstance(pairs, tuple) and len(pairs) == 2 else (pairs, None)
    rows = rectangular(partners, "pairs")
    if rows.ndim == 2 and rows.shape[1] == 2 and rows.dtype.kind in "iu":
        if not rows.size or rows.min() < 0 or rows.max() >= len(dataset):
            raise UnbraidError(f"pairs must hold row numbers from 0 to {len(dataset) - 1}.")
        return replace(dataset, pairs=Pairs(rows, as_changes(changes, len(rows))))
    if (
        dataset.labels
        or dataset.styles
        or dataset.factors
        or not isinstance(dataset.samples, np.ndarray)
    ):
        raise UnbraidError(
            "Partners given as samples go with a bare array X. With labels, factors or files, put "
            "every sample in X and give pairs as (P, 2) row numbers."
        )
    return paired(dataset.samples, partners, changes)
