"""AnnData as a table: a column for each variable, and those of `obs` and `obsm` beside them."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError, optional
from unbraid.data.cells import Cells
from unbraid.data.table import Table
from unbraid.readers.binary_tables import readable
from unbraid.readers.decimal_marks import NumberReader
from unbraid.readers.frames import cells_of
from unbraid.readers.headers import told_apart

OBS_NAMES = "obs_names"
_BLOCK_VALUES = 2**25
_MAX_EMBEDDING = 4096


def read_anndata(path: Path) -> Any:
    """The whole file. A sparse matrix stays sparse."""
    anndata = optional("anndata", "h5ad", f"Reading {path.name}")
    with readable(path, "AnnData"), warnings.catch_warnings(action="ignore"):  # on repeated names
        return anndata.read_h5ad(path)


def variable_names(data: Any) -> list[str]:
    """What each column of X is called in the table."""
    return told_apart(list(map(str, data.var_names)), {OBS_NAMES, *map(str, data.obs.columns)})


def anndata_blocks(
    data: Any, max_bytes: int | None, wanted: Callable[[list[str]], list[str]] = list
) -> Iterator[Table]:
    """With `max_bytes`, as one block. Only the `wanted` columns of X and `obsm` are made dense."""
    known: dict[str, Cells] = {OBS_NAMES: list(map(str, data.obs_names))}
    known |= {str(name): cells_of(np.asarray(column)) for name, column in data.obs.items()}
    variables = [] if data.X is None else variable_names(data)
    embedded = {
        f"{key}.{place}": column
        for key, values in data.obsm.items()
        if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] <= _MAX_EMBEDDING
        for place, column in enumerate(values.T)
    }
    kept = set(wanted([*variables, *embedded]))
    known |= {name: cells_of(column) for name, column in embedded.items() if name in kept}
    places = [place for place, name in enumerate(variables) if name in kept]
    if max_bytes and 4 * len(places) * data.n_obs > max_bytes:
        raise UnbraidError(
            f"{data.n_obs:,} samples of {len(places):,} variables are past the limit of "
            f"{max_bytes / 2**30:.2g} GiB as a dense table. Keep the highly variable genes, or "
            "learn from an embedding, as with --input 'X_pca.*'."
        )
    size = data.n_obs if max_bytes else _BLOCK_VALUES // max(1, len(places))
    for start in range(0, data.n_obs, max(1, size)):
        rows = slice(start, start + size)
        x = data.X[rows][:, places] if places else np.zeros((0, 0))
        x = x.toarray(order="F") if hasattr(x, "toarray") else np.asfortranarray(x)
        x = x.astype(np.float32) if x.dtype.kind == "b" else x
        columns = {name: cells[rows] for name, cells in known.items()}
        columns |= dict(zip((variables[place] for place in places), x.T, strict=True))
        yield Table(columns, NumberReader(), start, frozenset(known), OBS_NAMES, is_matrix=True)
