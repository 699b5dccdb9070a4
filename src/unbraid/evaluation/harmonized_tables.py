"""Writing a table back with new numbers in some columns, and all else as it was."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from unbraid.core.errors import log, some_of, warn
from unbraid.data.records import Records
from unbraid.data.table import InputSpec, Table
from unbraid.evaluation import anndata_files
from unbraid.evaluation.harmonized_parquet import as_integers, typed, write_parquet
from unbraid.evaluation.harmonized_parts import source_of
from unbraid.evaluation.harmonized_text import write_text_table
from unbraid.evaluation.harmonizing import Harmonized
from unbraid.groups.shifts import numbered
from unbraid.harmonizing.embedding import MIN_ROWS, embedded
from unbraid.harmonizing.further_rows import chunks
from unbraid.readers.h5ad import anndata_table
from unbraid.readers.matrices import turned_back
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import UNNAMED

STREAMED = (".csv", ".tsv")
SUFFIXES = (*STREAMED, ".parquet", ".h5ad")
_EMBEDDING, _EMBEDDED_VALUES, _EMBEDDED_ROWS = "X_harmonized", 2**25, 2000


class _Whole(NamedTuple):
    """What the parts of one block gave.

    Attributes:
        numbers: the new columns, but for those of a sparse `matrix` that may stay one.
        order, sites: the rows shuffled by their hashes, and each row's site.
    """

    last: Harmonized
    numbers: dict[str, np.ndarray]
    matrix: Any
    order: np.ndarray
    sites: np.ndarray


def write_table(parts: Iterable[Harmonized], source: Path, decimal: str | None, path: Path) -> None:
    """No matrix is turned. Only the `STREAMED` formats may get the parts of several blocks."""
    if (suffix := path.suffix.lower()) in STREAMED:
        write_text_table(parts, decimal, path)
        return
    whole = _gathered(parts, suffix == ".h5ad")
    read, numbers = source_of(whole.last.dataset), whole.numbers
    if suffix == ".parquet":
        numbers = _completed(read.file, turned_back(read, numbers) if read.samples else numbers)
        write_parquet(source, read.file, numbers, path)
    elif read.file.anndata is not None:
        changed = anndata_files.put_numbers(read.file, numbers, whole.matrix)
        _write_h5ad(read.file.anndata, read.file.layer, changed, whole, path)
    else:
        data = _as_anndata(read.table, whole.last.run.input_spec, _completed(read.table, numbers))
        _write_h5ad(data, None, ["X"], whole, path)


def _gathered(parts: Iterable[Harmonized], for_anndata: bool) -> _Whole:
    pieces, known, dense = list[Any](), list[Any](), np.zeros((0, 0))
    for part in parts:
        table, rows = source_of(part.dataset).table, part.dataset.rows
        if not known:
            has_depth = for_anndata and part.known.model.kinds.usual_depth
            places = {n: at for at, n in enumerate(part.names) if n} if has_depth else part.columns
            sparse = Records(table).sparse if for_anndata else {}
            in_matrix = [(sparse[name].place, at) for name, at in places.items() if name in sparse]
            places = {name: at for name, at in places.items() if name not in sparse}
            dense = np.empty((len(places), len(table)))
        dense[:, rows] = part.after[:, list(places.values())].T
        if in_matrix:
            old, (own, ours) = next(iter(sparse.values())).matrix.by_row, np.array(in_matrix).T
            new = anndata_files.filled(old[rows].toarray(), own, part.after[:, ours])
            pieces.append(scipy.sparse.csr_matrix(new))
        known.append((part.sites.numbers, part.table.hashes))
    sites, hashes = map(np.concatenate, zip(*known, strict=True))
    matrix = scipy.sparse.vstack(pieces, "csr") if pieces else None
    numbers = dict(zip(places, dense, strict=True))
    return _Whole(part, numbers, matrix, np.lexsort((sites, hashes)), sites)


def _completed(table: Table, numbers: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Codes and limits were gaps meanwhile."""
    for name, values in numbers.items():
        if (gaps := np.isnan(values)).any():
            values[gaps] = table.numbers.read(name, table.columns[name])[gaps]
    return numbers


def _embedding(data: Any, layer: str | None, whole: _Whole) -> np.ndarray | None:
    """(N, 20) for finding neighbours and clusters among cells, if they are enough."""
    (found, *_, order, sites), kinds = whole, whole.last.known.model.kinds
    if len(order) < MIN_ROWS or len(set(sites)) < 2 or found.way != "default":
        return None
    table = anndata_table(data, ReadOptions(layer=layer or "X"), None)
    there = np.array([name in table.columns for name in found.names])
    used = there & (kinds.counts if kinds.usual_depth else kinds.names != "unchanged")
    numbers = Records(table).matrix(tuple((n, None) for n in found.names if n in table.columns))

    def values(rows: np.ndarray) -> np.ndarray:
        x = np.full((len(rows), len(there)), np.nan)
        x[:, there] = numbers(rows)
        return kinds.without_codes(x)[:, used]

    first, rest = np.split(order, [max(_EMBEDDED_ROWS, _EMBEDDED_VALUES // len(used))])
    further = map(values, chunks(rest, len(used)))
    z = embedded(values(first), numbered(sites[order]), kinds.usual_depth > 0, further)
    return z[np.argsort(order)]


def _write_h5ad(
    data: Any, layer: str | None, changed: list[str], whole: _Whole, path: Path
) -> None:
    """With an embedding, and a record of what is harmonised and what is not."""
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
    record = {"method": found.way, "to": found.to or "", "harmonized": changed}
    data.uns["unbraid_harmonize"] = record | {"not_harmonized": np.array(stale, object)}
    anndata_files.write_anndata(data, path)


def _as_anndata(table: Table, expected: InputSpec, numbers: dict[str, np.ndarray]) -> Any:
    """The run's numeric features make X, and the other columns `obs`."""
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
