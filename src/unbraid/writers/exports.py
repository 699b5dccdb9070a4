"""Predictions and codes as files, in the order of the input. Nothing is held for long."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.core.files import atomic, write_csv
from unbraid.data.dataset import MISSING, Categories, Dataset
from unbraid.readers.h5ad import is_anndata, read_anndata
from unbraid.runs.run import Run
from unbraid.runs.training_samples import warn_of_training_samples
from unbraid.writers import anndata_files

Columns = dict[str, np.ndarray]
Blocks = Iterable[Dataset]
_CHUNKS_IN_ROW_GROUP = 64


def write_predictions(
    run: Run, blocks: Blocks, path: Path, prior: str, per_subject: bool = False
) -> None:
    """Writes a CSV of each sample's id and prediction, and for classes the probability of each.

    `per_subject` gives each subject a row instead, with the mean over its samples.
    """
    classes = () if run.data.cuts else run.data.classes
    each = (
        one
        for dataset in blocks
        for rows, chunk in run.predictions(dataset, prior)
        for one in zip(_names(dataset, rows, per_subject), chunk, strict=True)
    )
    rows = (
        [name, classes[shares.argmax()], *(f"{share:.8g}" for share in shares), *count]
        if classes
        else [name, float(shares), *count]
        for name, shares, *count in (_pooled(each) if per_subject else each)
    )
    header = ["prediction", *(f"p_{name}" for name in classes)]
    write_csv(path, ["subject", *header, "samples"] if per_subject else ["id", *header], rows)


def _names(dataset: Dataset, rows: np.ndarray, per_subject: bool) -> list[Any]:
    if not per_subject:
        return list(dataset.ids_of(rows).tolist())
    if dataset.subjects is None:
        raise UnbraidError(
            f"--per-subject needs each sample's subject, and {dataset.source} names none. Name "
            "their column or folder level with --subject."
        )
    for row in rows[dataset.subjects.numbers[rows] == MISSING][:1]:
        name = dataset.ids_of(np.array([row])).item()
        raise UnbraidError(f"The sample {name!r} has no subject to be pooled with. Fill it in.")
    return list(dataset.subjects[rows].spelled().tolist())


def _pooled(each: Iterable[tuple[Any, np.ndarray]]) -> Iterator[tuple[Any, np.ndarray, int]]:
    sums, counts = dict[Any, np.ndarray](), Counter[Any]()
    for name, values in each:
        sums[name], counts[name] = sums.get(name, 0) + values, counts[name] + 1
    return ((name, total / counts[name], counts[name]) for name, total in sums.items())


def _encoded(run: Run, blocks: Blocks) -> Iterator[tuple[Dataset, np.ndarray, np.ndarray]]:
    warned = False
    for dataset in blocks:
        for rows, x in run.chunks(dataset):
            yield dataset, rows, run.encode(x)
        warned = warned or warn_of_training_samples(run, dataset)


class _Spool:
    """An array that grows on disk. An .npy states its length and its widest text first."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count, self._parts = file, 0, 0
        self._like: np.ndarray | None = None

    def add(self, part: np.ndarray) -> None:
        np.lib.format.write_array(self._file, part, allow_pickle=False)
        self._count, self._parts = self._count + len(part), self._parts + 1
        self._like = part[:0] if self._like is None else np.concatenate([self._like, part[:0]])

    def write(self, member: IO[bytes]) -> None:
        assert self._like is not None
        header = np.lib.format.header_data_from_array_1_0(self._like)
        header |= {"shape": (self._count, *self._like.shape[1:]), "fortran_order": False}
        np.lib.format.write_array_header_1_0(member, header)
        self._file.seek(0)
        for _ in range(self._parts):
            member.write(np.lib.format.read_array(self._file).astype(self._like.dtype).tobytes())


def _write_npz(run: Run, blocks: Blocks, path: Path) -> None:
    spools: dict[str, _Spool] = {}
    with atomic(path) as scratch, ExitStack() as files:
        for dataset, rows, code in _encoded(run, blocks):
            arrays = {"id": dataset.ids_of(rows), "code": code}
            if size := run.config.method.content:
                arrays |= {"content": code[:, :size], "style": code[:, size:]}
            if dataset.labels:
                arrays["y"] = _as_given(dataset.labels[rows])
            if dataset.factors:
                arrays["factors"] = dataset.factors.values[rows]
            for name, part in arrays.items():
                if name not in spools:
                    spools[name] = _Spool(files.enter_context(TemporaryFile(dir=path.parent)))
                spools[name].add(part)
        with zipfile.ZipFile(scratch, "w") as archive:
            for name, spool in spools.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    spool.write(member)


def _as_given(labels: Categories) -> np.ndarray:
    """Gives the labels in their own type. One missing label turns them all into text."""
    whole = labels.value_type != "text" and (labels.numbers >= 0).all()
    return labels.values()[labels.numbers] if whole else labels.spelled()


def _column_chunks(run: Run, blocks: Blocks) -> Iterator[Columns]:
    whole, size = run.config.method.code_size, run.config.method.content
    parts = {"content": size, "style": whole - size} if size else {"code": whole}
    names = [f"{part}_{number}" for part, count in parts.items() for number in range(count)]
    for dataset, rows, code in _encoded(run, blocks):
        columns = {"id": dataset.ids_of(rows)} | dict(zip(names, code.T, strict=True))
        if dataset.labels:
            columns["y"] = dataset.labels[rows].spelled()
        for number, values in enumerate(dataset.factors.values[rows].T if dataset.factors else ()):
            columns[f"factor_{number}"] = values
        yield columns


def _write_csv(run: Run, blocks: Blocks, path: Path) -> None:
    first = next(chunks := _column_chunks(run, blocks))
    rows = (row for some in chain([first], chunks) for row in zip(*some.values(), strict=True))
    write_csv(path, list(first), rows)


def _as_unicode(columns: Columns) -> Columns:
    """Escapes the lone surrogates of file names that are invalid Unicode: Parquet refuses them."""
    texts = [name for name, values in columns.items() if values.dtype.kind == "U"]
    escaped = {name: np.char.encode(columns[name], "utf-8", "backslashreplace") for name in texts}
    return columns | {name: np.char.decode(raw, "utf-8") for name, raw in escaped.items()}


def _write_parquet(run: Run, blocks: Blocks, path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    tables = (pyarrow.table(_as_unicode(columns)) for columns in _column_chunks(run, blocks))
    first = next(tables)
    tables = chain([first], tables)  # type: ignore[assignment]
    with atomic(path) as scratch, pyarrow.parquet.ParquetWriter(scratch, first.schema) as writer:
        while group := list(islice(tables, _CHUNKS_IN_ROW_GROUP)):
            writer.write_table(pyarrow.concat_tables(group))


def _write_h5ad(run: Run, blocks: Blocks, path: Path) -> None:
    anndata_files.require_anndata()
    chunks = list(_column_chunks(run, chain([first := next(blocks := iter(blocks))], blocks)))
    columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    ids, size = list(map(str, columns.pop("id"))), run.config.method.code_size
    names = list(columns)[:size]
    code = np.column_stack([columns.pop(name) for name in names])
    if is_anndata(Path(first.source)):
        data = read_anndata(Path(first.source))
    else:
        data = anndata_files.new_anndata(ids, code, names, columns)
    content = run.config.method.content
    data.obsm["X_unbraid"] = code[:, :content]  # the whole code where there is no split
    if content:
        data.obsm["X_unbraid_style"] = code[:, content:]
    anndata_files.write_anndata(data, path)


CODE_WRITERS = {
    ".npz": _write_npz,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".h5ad": _write_h5ad,
}
