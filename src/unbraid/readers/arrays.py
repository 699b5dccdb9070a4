"""A data set from arrays: in memory, or in an .npz with our keys or MedMNIST's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.data.dataset import (
    ONE_MODEL_EACH,
    Categories,
    Dataset,
    Factors,
    Pairs,
    Part,
    Samples,
    spelling,
)
from unbraid.data.texts import Texts
from unbraid.readers.npz import Npz

_T = TypeVar("_T")
_MEDMNIST_PARTS = {"train": Part.TRAIN, "val": Part.VALIDATION, "test": Part.TEST}


class Joined:
    """A view of arrays laid end to end, without a copy, since they may be memory-mapped."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = [as_samples(array, name) for name, array in arrays.items()]
        if len({array.shape[1:] for array in self._arrays}) > 1:
            shapes = ", ".join(f"{name} is {array.shape}" for name, array in arrays.items())
            raise UnbraidError(f"The samples must all have one shape, but {shapes}.")
        self._starts = np.cumsum([0, *map(len, self._arrays)])
        self.shape = (int(self._starts[-1]), *self._arrays[0].shape[1:])
        self.dtype = np.result_type(*self._arrays)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        picked = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for array, start in zip(self._arrays, self._starts, strict=False):
            here = (rows >= start) & (rows < start + len(array))
            picked[here] = array[rows[here] - start]
        return picked


def rectangular(values: Any, name: str) -> np.ndarray:
    """Makes an array, from a tensor or nested lists too. `name` is for the error message."""
    if str(getattr(values, "dtype", "")) == "torch.bfloat16":  # which NumPy lacks
        values = values.float()
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError as error:
        raise UnbraidError(f"The rows of {name} differ in shape. Bring them to one.") from error


def as_samples(values: Any, name: str = "x") -> np.ndarray:
    """Gives an array of vectors or pictures, checked for its type and shape."""
    array = rectangular(values, name)
    if array.dtype.kind == "c":
        raise UnbraidError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind not in "biuf":
        raise UnbraidError(f"{name} must hold real numbers, not {array.dtype}.")
    if array.ndim == 2 and not array.shape[1]:  # in scikit-learn's words, which its users know
        raise UnbraidError(
            f"{name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required. Add "
            "one."
        )
    if array.ndim not in (2, 3, 4) or array.size == 0:
        raise UnbraidError(
            f"{name} has the shape {array.shape}. Reshape your data to at least one sample: "
            "vectors as (N, D), and pictures as (N, H, W), (N, H, W, C) or (N, C, H, W)."
        )
    return array


def described(
    samples: Samples, source: str = "arrays", y: Any = None, style: Any = None, **more: Any
) -> Dataset:
    """Joins the samples to their `y`, `style`, `factors` and `subjects`, checked for length."""
    count, known = len(samples), {"y": y, "style": style, "subjects": more.get("subjects")}
    y, style, subjects = (v if v is None else as_categories(v, k, count) for k, v in known.items())
    factors = None if more.get("factors") is None else as_factors(more["factors"], count)
    return Dataset(samples, source, labels=y, styles=style, factors=factors, subjects=subjects)


def paired(first: Any, second: Any, changes: Any = None, source: str = "arrays") -> Dataset:
    """Makes a data set of ready-made pairs: all the first members, then their partners."""
    samples = Joined({"x1": first, "x2": second})
    count = len(first)
    if len(second) != count:
        raise UnbraidError(f"x1 has {count:,} samples and x2 {len(second):,}. Give one a pair.")
    rows = np.arange(2 * count).reshape(2, count).T
    return Dataset(samples, source, pairs=Pairs(rows, as_changes(changes, count)))


def as_changes(changes: Any, count: int) -> np.ndarray | None:
    """Gives the (count,) numbers of factors in which pairs differ, from one number or one each."""
    if changes is None:
        return None
    values = np.asarray(changes).reshape(-1)
    whole = values.dtype.kind in "iuf" and np.isfinite(values).all() and (values % 1 == 0).all()
    if len(values) not in (1, count) or not whole or values.min() < 0 or values.max() < 1:
        raise UnbraidError(
            "k counts the factors in which a pair differs. Give one whole number above 0, or a "
            f"count for each of the {count:,} pairs."
        )
    return np.broadcast_to(values, count).astype(np.int64)


def as_factors(factors: Any, count: int) -> Factors:
    """Checks that the factors are (count, K) finite numbers, and names them."""
    values = rectangular(factors, "factors")
    values = values[:, None] if values.ndim == 1 else values
    numbers = values.size and values.dtype.kind in "biuf"
    if values.ndim != 2 or len(values) != count or not numbers:
        raise UnbraidError(
            f"factors must be numbers of shape ({count}, K), a row for each sample, not "
            f"{values.dtype} of shape {values.shape}."
        )
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise UnbraidError(f"factors has no finite value in row {row}, column {column}. Mend it.")
    names = getattr(factors, "columns", (f"factor {n}" for n in range(values.shape[1])))
    return Factors(values, tuple(map(str, names)))


def as_categories(values: Any, name: str, count: int) -> Categories:
    """Makes categories of the values, and checks that each of `count` samples has one."""
    if isinstance(values, Categories):  # of several columns, which stay known
        return replace(as_categories(values.spelled(), name, count), parts=values.parts)
    if isinstance(values, str):
        raise UnbraidError(
            f"{name} is the single word {values!r}. Pass the column itself, as in X[{values!r}]."
        )
    # As objects, a None or NaN among texts is not turned into a text itself.
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    several = name == "y" and array.ndim == 2 and len(array) == count and array.shape[1] > 1
    if several and ((array == 0) | (array == 1)).all() and ((array == 1).sum(1) != 1).any():
        raise UnbraidError(f"y has {array.shape[1]} findings for each sample. {ONE_MODEL_EACH}")
    if array.shape not in ((count,), (count, 1)):
        raise UnbraidError(
            f"{name} has the shape {array.shape}, but must hold one value for each of the "
            f"{count:,} samples. For one-hot rows, take the argmax."
        )
    return Categories.of(array.reshape(-1))


def read_npz(path: Path, need_labels: bool = True) -> Dataset:
    """Reads samples under `x`, pairs under `x1` and `x2`, or MedMNIST's parts."""
    archive, source = Npz(path), str(path)
    if "x" in archive:
        x = archive["x"]
        samples: Samples = Texts.of(x) if x.ndim == 1 and x.dtype.kind in "US" else as_samples(x)
        count = len(samples)
        labels = _optional(archive, "y", need_labels, lambda y: as_categories(y, "y", count))
        styles = _optional(archive, "style", False, lambda s: as_categories(s, "style", count))
        factors = _optional(archive, "factors", need_labels, lambda f: as_factors(f, count))
        names = _optional(
            archive, "factor_names", False, lambda names: tuple(map(spelling, names.flat))
        )
        if factors and names and len(set(names)) == len(names) == len(factors.names):
            factors = replace(factors, names=names)
        return Dataset(samples, source, labels=labels, styles=styles, factors=factors)
    if "x1" in archive and "x2" in archive:
        return paired(archive["x1"], archive["x2"], archive.get("k"), source)
    if any(f"{part}_images" in archive for part in _MEDMNIST_PARTS):
        return _medmnist(archive, need_labels)
    raise UnbraidError(
        f"{path} has the keys {some_of(archive.keys, 10) or '(none)'}. Save the samples as `x`, "
        "with `y`, `style` or `factors` if you have them, or pairs as `x1` and `x2`."
    )


def _optional(archive: Npz, key: str, needed: bool, read: Callable[[np.ndarray], _T]) -> _T | None:
    """Reads a member if it is there. One that cannot be used stops only the work that needs it."""
    try:
        return read(archive[key]) if key in archive else None
    except UnbraidError as error:
        if needed:
            raise
        warn(f"{error} Going on without it.")
        return None


def _medmnist(archive: Npz, need_labels: bool) -> Dataset:
    present = {name: part for name, part in _MEDMNIST_PARTS.items() if f"{name}_images" in archive}
    pictures = {f"{name}_images": archive[f"{name}_images"] for name in present}
    counts = [len(array) for array in pictures.values()]

    def joined_labels(_: np.ndarray) -> np.ndarray:
        columns = {f"{name}_labels": archive[f"{name}_labels"] for name in present}
        for (key, column), count in zip(columns.items(), counts, strict=True):
            as_categories(column, key, count)
        return np.concatenate([column.reshape(-1) for column in columns.values()])

    labels = _optional(archive, f"{next(iter(present))}_labels", need_labels, joined_labels)
    log.info(f"Read MedMNIST keys, with the file's own split: {', '.join(present)}")
    dataset = described(Joined(pictures), str(archive.path), labels)
    return replace(dataset, parts=np.repeat(list(present.values()), counts))


def read_npy(path: Path, need_labels: bool = True) -> Dataset:
    """Reads bare samples, memory-mapped."""
    try:
        array = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise UnbraidError(
            f"{path} is damaged or holds pickled objects. Save it again as numbers."
        ) from error
    return Dataset(as_samples(array, path.name), str(path))
