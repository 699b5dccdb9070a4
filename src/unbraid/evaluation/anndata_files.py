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
from unbraid.readers.h5ad import read_anndata, variable_names


def require_anndata() -> Any:
    """The library, or an error that names the extra."""
    return optional("anndata", "h5ad", "Writing an .h5ad")


def new_anndata(ids: list[str], x: np.ndarray, variables: list[str], obs: Mapping[str, Any]) -> Any:
    """A sample for each id."""

    def index(names: list[str]) -> Any:
        return pandas.Index(names, dtype=object)

    # HDF5 reads a slash in a name as a folder.
    obs = pandas.DataFrame({name.replace("/", "|"): v for name, v in obs.items()}, index(ids))
    return require_anndata().AnnData(x, obs, pandas.DataFrame(index=index(variables)))


def with_codes(data: Any, code: np.ndarray, content: int | None) -> Any:
    """Under `X_unbraid`, the content code, or the whole one where there is no split."""
    data.obsm["X_unbraid"] = code[:, :content]
    if content:
        data.obsm["X_unbraid_style"] = code[:, content:]
    return data


def with_numbers(source: Path, numbers: Mapping[str, np.ndarray]) -> tuple[Any, list[str]]:
    """The source with new columns in X, `obsm` or `obs`, and the matrices that have them.

    NaN leaves a value as it was.
    """
    data, changed = read_anndata(source), []
    places = {name: place for place, name in enumerate(variable_names(data))}
    if in_x := [name for name in numbers if name in places]:
        sparse = getattr(data.X, "format", None)
        x = data.X.toarray() if sparse else data.X
        x = _filled(x, {places[name]: numbers[name] for name in in_x})
        data.X = None  # or the new values would be cast to the old type
        data.X = scipy.sparse.csr_matrix(x).asformat(sparse) if sparse else x
        changed.append("X")
    for key, values in list(data.obsm.items()):
        if own := {
            int(n.rpartition(".")[2]): v
            for n, v in numbers.items()
            if n.rpartition(".")[0] == key and n not in places
        }:
            data.obsm[key] = _filled(values, own)
            changed.append(f"obsm/{key}")
    for name in numbers.keys() & set(data.obs.columns):
        data.obs[name] = np.where(np.isnan(numbers[name]), data.obs[name], numbers[name])
    return data, changed


def matrices_of(data: Any) -> list[str]:
    """The names of all that holds its measurements, or was computed from them."""
    whole = [name for name in ("X", "raw") if getattr(data, name) is not None]
    parts = ((kind, key) for kind in ("layers", "obsm", "obsp") for key in getattr(data, kind))
    return whole + [f"{kind}/{key}" for kind, key in parts if key is not None]


def _filled(matrix: np.ndarray, columns: Mapping[int, np.ndarray]) -> np.ndarray:
    """Integers keep their type if the new values fit it."""
    result = matrix.astype(np.result_type(matrix, np.float32))
    for place, values in columns.items():
        result[:, place] = np.where(np.isnan(values), result[:, place], values)
    with np.errstate(invalid="ignore"):
        same = result.astype(matrix.dtype)
    return same if (same == result).all() else result


def write_anndata(data: Any, path: Path) -> None:
    """The whole file, or none."""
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
