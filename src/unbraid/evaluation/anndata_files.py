"""Writing codes and harmonised values as .h5ad. All else in a source of that kind is kept."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import scipy.sparse

from unbraid.core.errors import optional
from unbraid.core.files import atomic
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


def with_numbers(source: Path, numbers: Mapping[str, np.ndarray]) -> Any:
    """The source with new columns in X, `obsm` or `obs`. NaN leaves a value as it was."""
    data = read_anndata(source)
    places = {name: place for place, name in enumerate(variable_names(data))}
    if in_x := [name for name in numbers if name in places]:
        sparse = getattr(data.X, "format", None)
        x = data.X.toarray() if sparse else data.X
        x = _filled(x, {places[name]: numbers[name] for name in in_x})
        data.X = None  # or the new values would be cast to the old type
        data.X = scipy.sparse.csr_matrix(x).asformat(sparse) if sparse else x
    for key, values in list(data.obsm.items()):
        if own := {
            int(n.rpartition(".")[2]): v
            for n, v in numbers.items()
            if n.rpartition(".")[0] == key and n not in places
        }:
            data.obsm[key] = _filled(values, own)
    for name in numbers.keys() & set(data.obs.columns):
        data.obs[name] = numbers[name]
    return data


def _filled(matrix: np.ndarray, columns: Mapping[int, np.ndarray]) -> np.ndarray:
    matrix = matrix.astype(np.float64 if matrix.dtype == np.float64 else np.float32)
    for place, values in columns.items():
        matrix[:, place] = np.where(np.isnan(values), matrix[:, place], values)
    return matrix


def write_anndata(data: Any, path: Path) -> None:
    """The whole file, or none."""
    # pandas 3 holds text in a type that anndata writes only when it is told to.
    with (
        atomic(path) as scratch,
        require_anndata().settings.override(allow_write_nullable_strings=True),
    ):
        data.write_h5ad(scratch)
