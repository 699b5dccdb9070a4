"""Writing codes and harmonised values as .h5ad. All else in a source of that kind is kept."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas
import scipy.sparse

from unbraid.core.errors import optional
from unbraid.core.files import write_bytes
from unbraid.data.table import Table


def require_anndata() -> Any:
    """Imports anndata, or raises an error that names the extra."""
    return optional("anndata", "h5ad", "Writing an .h5ad")


def new_anndata(ids: list[str], x: np.ndarray, variables: list[str], obs: Mapping[str, Any]) -> Any:
    """Makes an AnnData with a sample for each id."""
    rows, columns = (pandas.Index(names, dtype=object) for names in (ids, variables))
    # HDF5 reads a slash in a name as a folder.
    obs = pandas.DataFrame({name.replace("/", "|"): v for name, v in obs.items()}, rows)
    return require_anndata().AnnData(x, obs, pandas.DataFrame(index=columns))


class SparseRows:
    """A store of rows in arrays of the size of an `old` matrix's, which fit wherever zeros stay."""

    def __init__(self, old: Any) -> None:
        self._values, self._columns = np.empty_like(old.data), np.empty_like(old.indices)
        self._ends, self._shape = [0], old.shape

    def add(self, dense: np.ndarray) -> None:
        """Appends the next rows."""
        new, start = scipy.sparse.csr_matrix(dense), self._ends[-1]
        self._values = self._values.astype(np.result_type(self._values, new.dtype), copy=False)
        if (end := start + new.nnz) > len(self._values):
            self._values, self._columns = (
                np.resize(v, 2 * end) for v in (self._values, self._columns)
            )
        self._values[start:end], self._columns[start:end] = new.data, new.indices
        self._ends += (start + new.indptr[1:].astype(np.int64)).tolist()

    def matrix(self) -> Any:
        """Gives all the rows as a CSR matrix."""
        parts = (part[: self._ends[-1]] for part in (self._values, self._columns))
        return scipy.sparse.csr_matrix((*parts, self._ends), self._shape)


def put_numbers(table: Table, numbers: Mapping[str, np.ndarray], sparse: Any) -> list[str]:
    """Puts new columns, and any new `sparse` matrix, into the AnnData that gave the table.

    NaN leaves a value as it was. It gives the names of the matrices that changed.
    """
    data, layer, changed = table.anndata, table.layer, []
    old = data.layers[layer] if layer else data.X
    variables = (name for name in table.columns if name not in table.annotations)
    in_x = {place: numbers[name] for place, name in enumerate(variables) if name in numbers}
    if in_x or sparse is not None:
        x = sparse.asformat(old.format) if sparse is not None else _with_columns(old, in_x)
        if layer:
            data.layers[layer] = x
        else:
            data.X = None  # or the new values would be cast to the old type
            data.X = x
        changed.append(f"layers/{layer}" if layer else "X")
    for key, values in list(data.obsm.items()):
        own = (n for n in numbers if n.rpartition(".")[0] == key and n in table.annotations)
        if columns := {int(name.rpartition(".")[2]): numbers[name] for name in own}:
            data.obsm[key] = _with_columns(values, columns)
            changed.append(f"obsm/{key}")
    for name in numbers.keys() & set(data.obs.columns):
        data.obs[name] = np.where(np.isnan(numbers[name]), data.obs[name], numbers[name])
    return changed


def matrices_of(data: Any) -> list[str]:
    """Names all that holds an AnnData's measurements, or was computed from them."""
    whole = [name for name in ("X", "raw") if getattr(data, name) is not None]
    parts = ((kind, key) for kind in ("layers", "obsm", "obsp") for key in getattr(data, kind))
    return whole + [f"{kind}/{key}" for kind, key in parts if key is not None]


def _with_columns(matrix: Any, columns: Mapping[int, np.ndarray]) -> Any:
    return filled(matrix, np.array(list(columns)), np.column_stack(list(columns.values())))


def filled(matrix: np.ndarray, places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Puts these columns, but for NaN, into a copy. Integers keep their type if the values fit."""
    result = matrix.astype(np.result_type(matrix, np.float32))
    result[:, places] = np.where(np.isnan(values), result[:, places], values)
    with np.errstate(invalid="ignore"):
        same = result.astype(matrix.dtype)
    return same if (same == result).all() else result


def write_anndata(data: Any, path: Path) -> None:
    """Writes the whole .h5ad, or none of it."""
    anndata, content = require_anndata(), io.BytesIO()
    data.strings_to_categoricals()
    # HDF5 crashes the process when the disk is full, so it writes into memory. And pandas 3 holds
    # text in a type that anndata writes only when it is told to.
    with (
        h5py.File(content, "w") as file,
        anndata.settings.override(allow_write_nullable_strings=True),
    ):
        anndata.io.write_elem(file, "/", data)
    write_bytes(path, content.getbuffer())
