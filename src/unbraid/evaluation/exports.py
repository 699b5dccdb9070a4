"""Predictions and codes as files, in the order of the input."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from unbraid.core.files import atomic, write_csv
from unbraid.data.dataset import MISSING, Dataset
from unbraid.runs.run import Run

Columns = dict[str, np.ndarray]


def write_predictions(run: Run, dataset: Dataset, path: Path, prior: str) -> None:
    classes = run.data.classes
    rows = (
        [name, classes[shares.argmax()], *(f"{share:.8g}" for share in shares)]
        for numbers, chunk in run.probabilities(dataset, prior)
        for name, shares in zip(dataset.ids_of(numbers).tolist(), chunk, strict=True)
    )
    write_csv(path, ["id", "prediction", *(f"p_{name}" for name in classes)], rows)


def _write_npz(run: Run, dataset: Dataset, path: Path) -> None:
    rows, code = dataset.rows, run.codes(dataset)
    arrays = {"id": dataset.ids_of(rows), "code": code}
    if size := run.config.method.content:
        arrays |= {"content": code[:, :size], "style": code[:, size:]}
    if dataset.labels:
        labels = dataset.labels[rows]
        arrays["y"] = (
            labels.spelled() if MISSING in labels.numbers else labels.values()[labels.numbers]
        )
    if dataset.factors:
        arrays["factors"] = dataset.factors.values[rows]
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _column_chunks(run: Run, dataset: Dataset) -> Iterator[Columns]:
    whole, size = run.config.method.code_size, run.config.method.content
    parts = {"content": size, "style": whole - size} if size else {"code": whole}
    names = [f"{part}_{number}" for part, count in parts.items() for number in range(count)]
    for rows, x in run.chunks(dataset):
        columns = {"id": dataset.ids_of(rows)} | dict(
            zip(names, run.encode(x).mean.numpy().T, strict=True)
        )
        if dataset.labels:
            columns["y"] = dataset.labels[rows].spelled()
        if dataset.factors:
            columns |= {
                f"factor_{n}": values for n, values in enumerate(dataset.factors.values[rows].T)
            }
        yield columns


def _write_csv(run: Run, dataset: Dataset, path: Path) -> None:
    first = next(chunks := _column_chunks(run, dataset))
    rows = (
        row for columns in chain([first], chunks) for row in zip(*columns.values(), strict=True)
    )
    write_csv(path, list(first), rows)


def _as_unicode(columns: Columns) -> Columns:
    """File names that are not valid Unicode reach us as lone surrogates, which Parquet refuses."""
    return {
        name: np.char.decode(np.char.encode(values, "utf-8", "backslashreplace"), "utf-8")
        if values.dtype.kind == "U"
        else values
        for name, values in columns.items()
    }


def _write_parquet(run: Run, dataset: Dataset, path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    first = next(
        tables := (pyarrow.table(_as_unicode(columns)) for columns in _column_chunks(run, dataset))
    )
    with atomic(path) as scratch, pyarrow.parquet.ParquetWriter(scratch, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


CODE_WRITERS = {".npz": _write_npz, ".csv": _write_csv, ".parquet": _write_parquet}
