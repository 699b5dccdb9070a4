"""AnnData as a table: a column for each variable, and those of `obs` and `obsm` beside them."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import scipy.sparse

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, log, optional, some_of, suggestion
from unbraid.data.cells import Cells, Levels, Sparse, words
from unbraid.data.table import InputSpec, Table
from unbraid.readers import tenx
from unbraid.readers.binary_tables import readable
from unbraid.readers.decimal_marks import NumberReader
from unbraid.readers.frames import cells_of
from unbraid.readers.layout.headers import told_apart
from unbraid.readers.read_options import ReadOptions

OBS_NAMES = "obs_names"
_MAX_EMBEDDING = 4096


def is_anndata(path: Path) -> bool:
    """Tells whether a path is an .h5ad file or 10x counts."""
    return (path.suffix.lower() == ".h5ad" and path.is_file()) or bool(tenx.matrix_in(path))


def read_anndata(path: Path) -> Any:
    """Reads a whole .h5ad, or 10x counts. A sparse matrix stays sparse."""
    anndata = optional("anndata", "h5ad", f"Reading {path.name}")
    if matrix := tenx.matrix_in(path):
        return tenx.read_tenx(matrix, anndata)
    with readable(path, "AnnData"), warnings.catch_warnings(action="ignore"):
        return anndata.read_h5ad(path)


def anndata_table(data: Any, options: ReadOptions, expected: InputSpec | None) -> Table:
    """Makes a table of all an AnnData's rows. No sparse matrix is made dense."""
    if not data.n_obs:
        raise UnbraidError("The AnnData has no samples. Give a row for each.")
    known: dict[str, Cells] = {OBS_NAMES: list(map(str, data.obs_names))}
    known |= {str(name): _cells(column) for name, column in data.obs.items()}
    x = data.layers[layer] if (layer := _layer(data, options, expected)) else data.X
    variables = [] if x is None else told_apart(list(map(str, data.var_names)), known)
    known |= {
        f"{key}.{place}": cells_of(column)
        for key, values in data.obsm.items()
        if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] <= _MAX_EMBEDDING
        for place, column in enumerate(values.T)
    }
    columns = known | dict(zip(variables, _columns(x) if variables else (), strict=True))
    for name in set(options.inputs).intersection(data.layers).difference(columns):
        raise UnbraidError(f"{name!r} is a layer, and no column. Choose it with --layer {name!r}.")
    annotations = frozenset(known).difference(variables)
    return Table(
        columns,
        NumberReader(),
        0,
        annotations,
        OBS_NAMES,
        is_matrix=True,
        layer=layer,
        anndata=data,
    )


def _cells(column: Any) -> Cells:
    """Reads an obs column. Only numbers stay categories: AnnData makes all repeated text so."""
    cells = cells_of(np.asarray(column))
    is_declared = isinstance(column.dtype, pandas.CategoricalDtype)
    of_numbers = is_declared and column.cat.categories.dtype.kind in "iuf"
    return Levels(words(cells)) if of_numbers else cells


def _columns(x: Any) -> list[Any]:
    x = x.to_memory() if hasattr(x, "to_memory") else x  # of a backed file
    x = x if scipy.sparse.issparse(x) else np.asarray(x)
    x = x.astype(np.float32) if x.dtype.kind == "b" else x
    return list(x.T) if isinstance(x, np.ndarray) else Sparse.columns_of(x)


def _layer(data: Any, options: ReadOptions, expected: InputSpec | None) -> str | None:
    """Picks the layer: as the user says, as in training, or the only one where there is no X."""
    layers = list(filter(None, data.layers))
    trained = expected.columns.get("layer") if expected else None
    if (name := options.layer or trained) in layers:
        return name
    if options.layer and name != "X":
        hint = suggestion(options.layer, layers) if layers else "It has none. Leave --layer out."
        raise UnbraidError(f"The AnnData has no layer {name!r}. {hint}")
    if name and name != "X":
        raise UnbraidError(
            f"The run was trained on the layer {name!r}, which this data lacks. Say where such "
            "values are with --layer NAME, or --layer X." + either("", " Or add that layer.")
        )
    if data.X is not None or not layers:
        return None
    if len(layers) == 1:
        log.info(f"There is no X, so the layer {layers[0]!r} is read")
        return layers[0]
    if options.inputs or expected:  # they may be in obsm
        return None
    remedy = either("Choose one with --layer.", "Copy one to X, or choose it with --layer.")
    raise UnbraidError(f"There is no X, but the layers {some_of(layers)}. {remedy}")
