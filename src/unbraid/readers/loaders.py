"""The samples and columns of a torch Dataset, a DataLoader or a Hugging Face Dataset."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from unbraid.core.errors import UnbraidError, some_of
from unbraid.readers.arrow_tables import columns_in
from unbraid.readers.columns.roles import LABEL_NAMES
from unbraid.readers.pictures.masks import is_masks_name

_SAMPLE_KEYS = ("pixel_values", "image", "img", "x", "input", "data")
LABEL_KEYS = ("label", "labels", *LABEL_NAMES[1:])


class Items(NamedTuple):
    """A data set's pictures, vectors or texts. Without `samples`, the `columns` hold them."""

    samples: list[Any] | None
    columns: dict[str, Any]


def has_items(x: Any) -> bool:
    """Tells whether `items_of` takes this. Hugging Face's library need not be installed."""
    data = sys.modules.get("torch.utils.data")  # whoever holds one has imported it
    return hasattr(type(x), "with_format") or bool(
        data and isinstance(x, data.Dataset | data.DataLoader)
    )


def items_of(source: Any) -> Items:
    """Reads each item once, in the data set's order, however a loader shuffles and batches."""
    if isinstance(source, dict):
        raise UnbraidError(f"X has the parts {some_of(source)}. Pass one, such as X['train'].")
    if not hasattr(type(source), "with_format"):
        return _unpacked(source)
    # Without a format, the pictures of a Hugging Face Dataset can stay packed.
    if hasattr(source, "format") and source.format["type"] in (None, "pandas", "arrow"):
        items = Items(None, columns_in(source.with_format("arrow")[:]))
    else:
        items = _unpacked(source)
    for name, kind in (source.features or {}).items():
        if hasattr(kind, "int2str") and name in items.columns:  # -1 says that there is no label
            items.columns[name] = [
                n if n is not None and n >= 0 else None for n in items.columns[name]
            ]
    return items


def _unpacked(source: Any) -> Items:
    rows = list(_each(source))
    if rows and isinstance(rows[0], Mapping):
        return _of_dicts({str(key): [_plain(row.get(key)) for row in rows] for key in rows[0]})
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    if not rows or len(rows[0]) > 3:
        raise UnbraidError(
            "A Dataset must give samples, dicts, or tuples (sample, label) or "
            "(sample, label, style)."
        )
    samples, *others = (list(map(_plain, parts)) for parts in zip(*rows, strict=True))
    return Items(samples, dict(zip(("label", "style"), others, strict=False)))


def _each(source: Any) -> Iterable[Any]:
    from torch.utils import data

    loader = source if isinstance(source, data.DataLoader) else None
    source = source if loader is None else loader.dataset
    if isinstance(source, data.IterableDataset) or not hasattr(source, "__len__"):
        return iter(source)
    rows: Iterable[int] = range(len(source))
    if loader is not None:
        batches = loader.batch_sampler
        sampler = loader.sampler if batches is None else getattr(batches, "sampler", batches)
        if isinstance(sampler, data.WeightedRandomSampler):
            rows = np.flatnonzero(sampler.weights).tolist()
        elif not isinstance(sampler, data.SequentialSampler | data.RandomSampler):  # as of a fold
            rows = np.unique(np.hstack(list(sampler))).tolist()
    return (source[row] for row in rows)


def _of_dicts(columns: dict[str, list[Any]]) -> Items:
    shaped = [
        key
        for key, (first, *_) in columns.items()
        if key not in LABEL_KEYS and (isinstance(first, Image.Image) or np.size(first) > 1)
    ]
    usual = [key for key in _SAMPLE_KEYS if key in shaped][:1]
    if len(found := usual or [key for key in shaped if not is_masks_name(key)]) > 1:
        raise UnbraidError(f"Any of {some_of(found)} may be the sample. Keep one, or call it 'x'.")
    others = {key: cells for key, cells in columns.items() if key not in shaped}
    return Items(columns[found[0]] if found else None, others)


def _plain(part: Any) -> Any:
    return part.detach().cpu().numpy()[()] if hasattr(part, "detach") else part
