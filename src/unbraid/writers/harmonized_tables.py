"""Writing a table back with new numbers in some columns, and all else as it was."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unbraid.core.errors import log, some_of, warn
from unbraid.core.grouping import numbered
from unbraid.data.cells import Cells, Levels, Parsed, words
from unbraid.data.records import Records
from unbraid.data.table import Arranged, InputSpec, Table
from unbraid.readers.h5ad import anndata_table
from unbraid.readers.matrices import turned_back
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import UNNAMED, suffix_of
from unbraid.runs.harmonizing import Embedding, Harmonized
from unbraid.runs.provenance import harmonizing_provenance
from unbraid.sites.harmonizing.embedding import MIN_ROWS, embedded
from unbraid.sites.harmonizing.extending.further_rows import chunks
from unbraid.writers import anndata_files
from unbraid.writers.harmonized_parquet import as_integers, stored, typed, write_parquet
from unbraid.writers.harmonized_parts import source_of
from unbraid.writers.harmonized_text import write_text_table

SUFFIXES = (".csv", ".tsv", ".parquet", ".h5ad")
_EMBEDDING, _EMBEDDED_VALUES, _EMBEDDED_ROWS = "X_harmonized", 2**24, (1000, 20_000)


class _Whole(NamedTuple):
    """A harmonised table, gathered from its parts.

    Attributes:
        numbers: the new columns, but for those of a sparse `matrix` that may stay one.
        hashes, sites: of each row.
    """

    last: Harmonized
    read: Arranged
    numbers: dict[str, np.ndarray]
    matrix: Any
    hashes: np.ndarray
    sites: np.ndarray


def write_table(
    parts: Iterable[Harmonized], source: Path, decimal: str | None, path: Path, command: str
) -> Embedding | None:
    """Writes the table in the format that the path's suffix names. No matrix is turned.

    An .h5ad also gets a record of the `command`, and may get an embedding.
    """
    if (suffix := path.suffix.lower()) in (".csv", ".tsv"):
        write_text_table(parts, decimal, path)
        return None
    blocks = groupby(parts, lambda part: part.dataset.first_id)
    whole = _joined(_gathered(some, suffix == ".h5ad") for _, some in blocks)
    read, numbers = whole.read, whole.numbers
    if suffix == ".parquet":
        numbers = _completed(read.file, turned_back(read, numbers) if read.samples else numbers)
        write_parquet(source, read.file, numbers, path)
        return None
    if read.file.anndata is not None:
        changed = anndata_files.put_numbers(read.file, numbers, whole.matrix)
        # The old values make room. Only the page of an earlier release's run reads them again.
        if whole.matrix is not None and whole.last.known.knows_kinds:
            Records(read.file).sparse_matrix.by_row = whole.matrix
        if suffix_of(source) != ".h5ad":  # 10x counts come with nothing known of their cells
            for name in read.table.columns:
                if name not in read.file.columns and name != read.table.row_names:
                    read.file.anndata.obs[name.replace("/", "|")] = typed(read.table, name)
        return _write_h5ad(read.file.anndata, read.file.layer, changed, whole, path, command)
    data = _as_anndata(read.table, whole.last.run.input_spec, _completed(read.table, numbers))
    return _write_h5ad(data, None, ["X"], whole, path, command)


def _gathered(parts: Iterable[Harmonized], for_anndata: bool) -> _Whole:
    rewritten: anndata_files.SparseRows | None = None
    known, dense = list[Any](), np.zeros((0, 0))
    for part in parts:
        table, rows = source_of(part.dataset).table, part.dataset.rows
        if not known:
            has_depth = for_anndata and part.known.model.kinds.usual_depth
            places = {n: at for at, n in enumerate(part.names) if n} if has_depth else part.columns
            records = Records(table)
            sparse = records.sparse if for_anndata else {}
            in_matrix = [(sparse[name].place, at) for name, at in places.items() if name in sparse]
            places = {name: at for name, at in places.items() if name not in sparse}
            dense = np.empty((len(places), len(table)))
        dense[:, rows] = part.after[:, list(places.values())].T
        if in_matrix:
            old, (own, ours) = records.sparse_matrix.by_row, np.array(in_matrix).T
            new = anndata_files.filled(old[rows].toarray(), own, part.after[:, ours])
            rewritten = rewritten or anndata_files.SparseRows(old)
            rewritten.add(new)
        known.append((part.sites.numbers, part.table.hashes))
    sites, hashes = map(np.concatenate, zip(*known, strict=True))
    matrix = rewritten and rewritten.matrix()
    numbers = dict(zip(places, dense, strict=True))
    return _Whole(part, source_of(part.dataset), numbers, matrix, hashes, sites)


def _joined(blocks: Iterator[_Whole]) -> _Whole:
    """Joins a long file's blocks, without the old cells of the plain numbers that are replaced."""
    head = list(islice(blocks, 2))
    if len(head) == 1:
        return head[0]
    cells = {name: list[Cells]() for name in head[0].read.file.columns}
    new, known = {name: list[np.ndarray]() for name in head[0].numbers}, list[Any]()
    for block in chain(head, blocks):
        numbers = _completed(file := block.read.file, block.numbers)
        for name in (name for name in file.columns if name not in cells):  # first filled here
            cells[name] = [[""] * sum(len(hashes) for hashes, _ in known)]
        for name, parts in cells.items():
            old = file.columns.get(name, [""] * len(file))
            if name in new:
                new[name].append(values := numbers[name].copy())
                old = old if isinstance(old, list) else stored(file, name, values)
            parts.append(words(old) if isinstance(old, Parsed) else old)
        known.append((block.hashes, block.sites))
    columns = {name: _end_to_end(cells.pop(name)) for name in list(cells)}
    for name in list(new):  # one at a time, so that they are held once
        pieces, whole = new.pop(name), columns[name]
        numbers[name] = (
            np.concatenate(pieces) if isinstance(whole, list) else np.asarray(whole, float)
        )
    hashes, sites = map(np.concatenate, zip(*known, strict=True))
    file = replace(file, columns=columns)
    return _Whole(block.last, Arranged(file, file), numbers, None, hashes, sites)


def _end_to_end(parts: list[Cells]) -> Cells:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    cells = list(chain.from_iterable(map(words, parts)))
    return Levels(cells) if isinstance(parts[0], Levels) else cells


def _completed(table: Table, numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Puts back the missing codes and limits, which were gaps while harmonising."""
    for name, values in numbers.items():
        if (gaps := np.isnan(values)).any():
            values[gaps] = table.numbers.read(name, table.columns[name])[gaps]
    return numbers


def _embedding(data: Any, layer: str | None, whole: _Whole) -> np.ndarray | None:
    """Embeds cells as (N, 20) for finding neighbours and clusters, if they are enough."""
    (found, *_, hashes, sites), kinds = whole, whole.last.known.model.kinds
    order = np.lexsort((sites, hashes))
    if len(order) < MIN_ROWS or len(set(sites)) < 2 or found.method != "default":
        return None
    table = anndata_table(data, ReadOptions(layer=layer or "X"), None)
    there = np.array([name in table.columns for name in found.names])
    used = there & (kinds.counts if kinds.usual_depth else kinds.names != "unchanged")
    numbers = Records(table).matrix(tuple((n, None) for n in found.names if n in table.columns))

    def values(rows: np.ndarray) -> np.ndarray:
        x = numbers(rows)
        if not there.all():
            x = np.insert(x, np.cumsum(there)[~there], np.nan, 1)
        return kinds.without_codes(x).compress(used, 1)

    first, rest = np.split(order, [np.clip(_EMBEDDED_VALUES // len(used), *_EMBEDDED_ROWS)])
    further = map(values, chunks(rest, len(used)))
    z = embedded(values(first), numbered(sites[order]), kinds.usual_depth > 0, further)
    return z[np.argsort(order)]


def _write_h5ad(
    data: Any, layer: str | None, changed: list[str], whole: _Whole, path: Path, command: str
) -> Embedding | None:
    """Writes an .h5ad with an embedding, and a record of what is harmonised and what is not."""
    found = whole.last
    if (embedding := _embedding(data, layer, whole)) is not None:
        data.obsm[_EMBEDDING] = embedding.astype(np.float32)
        changed = [*changed, f"obsm/{_EMBEDDING}"]
        log.info(f"obsm[{_EMBEDDING!r}] holds an embedding for finding neighbours and clusters")
    if stale := [name for name in anndata_files.matrices_of(data) if name not in changed]:
        warn(
            f"{some_of(stale, 10)} in {path.name} is not harmonised. Compute it again from "
            f"{some_of(changed)}."
        )
    record = {"method": found.method, "to": found.to or "", "harmonized": changed}
    record |= harmonizing_provenance(found, command)._asdict()
    data.uns["unbraid_harmonize"] = record | {"not_harmonized": np.array(stale, object)}
    anndata_files.write_anndata(data, path)
    return None if embedding is None else Embedding(whole.hashes, embedding)


def _as_anndata(table: Table, expected: InputSpec, numbers: dict[str, np.ndarray]) -> Any:
    """Makes an AnnData with the run's numeric features as X, and the other columns as `obs`."""
    key = table.find(expected.columns.get("id", "")) or table.row_names
    ids = table.words(key) if key else list(map(str, range(len(table))))
    read = {n: numbers[n] if n in numbers else typed(table, n) for n in table.columns if n != key}
    features = {*numbers, *(table.columns.keys() - table.annotations if table.is_matrix else ())}
    x = {
        name: cells
        for name, cells in read.items()
        if name in features and isinstance(cells, np.ndarray)
    }
    obs = {name.replace(UNNAMED, "column "): cells for name, cells in read.items() if name not in x}
    matrix = np.column_stack([*x.values()])
    return anndata_files.new_anndata(ids, as_integers(matrix), list(x), obs)
