"""A folder of counts as 10x Genomics' Cell Ranger writes it."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import scipy.io

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.readers.binary_tables import readable

_MATRIX, _GENES = "matrix.mtx", "Gene Expression"


def matrix_in(path: Path) -> Path | None:
    """Finds the file of counts, if this is one or the folder of just one. GEO adds a prefix."""
    files = path.glob(f"[!.]*{_MATRIX[1:]}*") if path.is_dir() else [path]
    found = [file for file in files if file.name.removesuffix(".gz").endswith(_MATRIX)]
    return min(found) if len({file.name.removesuffix(".gz") for file in found}) == 1 else None


def read_tenx(matrix: Path, anndata: Any) -> Any:
    """Reads 10x counts as AnnData, with the genes named by their symbols, as in scanpy."""
    with readable(matrix, "10x counts"):
        genes, cells = _beside(matrix, "features", "genes"), _beside(matrix, "barcodes")
        counts = scipy.io.mmread(matrix)
        counts.data = counts.data.astype(np.float32)
        counts = counts.T.tocsr()
    if counts.shape != (len(cells), len(genes)):
        raise UnbraidError(
            f"{matrix} has {counts.shape[1]:,} genes and {counts.shape[0]:,} cells, but the lists "
            f"beside it have {len(genes):,} and {len(cells):,}. Take all three from one run."
        )
    kinds = genes[2] if 2 in genes else pandas.Series(_GENES, genes.index)
    if (kept := (kinds == _GENES).to_numpy()).any() and not kept.all():
        warn(f"Left out the features of the type {some_of(set(kinds[~kept]))}, which are no genes.")
        counts, genes = counts[:, kept], genes[kept]
    var = pandas.DataFrame({"gene_ids": genes[0].tolist()}, genes.get(1, genes[0]).tolist())
    with warnings.catch_warnings(action="ignore"):  # on repeated names
        return anndata.AnnData(counts, pandas.DataFrame(index=cells[0].tolist()), var)


def _beside(matrix: Path, *names: str) -> Any:
    prefix = matrix.name.rpartition(_MATRIX)[0]
    files = (matrix.with_name(f"{prefix}{name}.tsv{end}") for name in names for end in (".gz", ""))
    if (file := next(filter(Path.exists, files), None)) is None:
        raise UnbraidError(f"There is no {prefix}{names[0]}.tsv.gz beside {matrix}. Put it there.")
    return pandas.read_csv(file, sep="\t", header=None, dtype=str, keep_default_na=False)
