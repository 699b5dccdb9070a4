"""The tables and cell sets of `real_harmonizing.py`. RESULTS.md lists them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import anndata
import numpy as np
import pandas


class Set(NamedTuple):
    """`others` are no features. `subject` names the same sample at several sites."""

    file: str
    others: tuple[str, ...] = ()
    subject: str | None = None
    keeps: str = "label"


def _table(name: str, *others: str, **more: str) -> Set:
    return Set(f"tables/{name}.csv.gz", others, **more)


# The recipe was developed with these in view.
TUNED = {
    "abide": _table("abide", "age", keeps="age"),
    "fcon1000": _table("fcon1000", "age", "subject", keeps="age"),
    "bladder": _table("bladder"),
    "crc": _table("crc", "country", "age", "sex", "bmi", "reads"),
    "gas": _table("gas"),
    "pbmc": _table("pbmc"),
    "cell_lines": Set("cells/cell_lines.csv.gz"),
    "kang_ifn": Set("cells/kang_ifn.h5ad"),
    "arabidopsis": _table("arabidopsis", "order", subject="label"),
    "mirna_paired": _table("mirna_paired", "sample", "order", subject="sample"),
    "nir_tablets": _table("nir_tablets", "sample", "split", "value", subject="sample"),
    "onharmony": _table("onharmony", "repeat", subject="label"),
    "quartet_protein": _table("quartet_protein", "lab", "platform", "replicate", subject="label"),
    "bbbc021": _table("bbbc021", "plate", "well", "compound", "concentration"),
    "dsads": _table("dsads"),
    "radiomics_lung": _table("radiomics_lung", "treatment"),
}
UNSEEN = {
    "fsdd": _table("fsdd"),
    "heart": _table("heart"),
    "kang_donors": Set("cells/kang_donors.h5ad"),
    "onek1k": Set("cells/onek1k.h5ad"),
}
SETS = TUNED | UNSEEN
COUNTS = ("kang_ifn", "kang_donors", "onek1k")
CELLS = ("cell_lines", "pbmc", *COUNTS)
_MAX_ROWS = 3000


class Part(NamedTuple):
    """Rows with their sites. `signal` is classes or ages, and `subjects` may be None."""

    name: str
    x: np.ndarray
    sites: np.ndarray
    signal: np.ndarray
    subjects: np.ndarray | None

    def at(self, rows: np.ndarray) -> "Part":
        return Part(self.name, *(None if part is None else part[rows] for part in self[1:]))

    @property
    def is_number(self) -> bool:
        return self.signal.dtype.kind == "f"


@cache
def whole(folder: Path, name: str) -> tuple[pandas.DataFrame, pandas.DataFrame]:
    """The features, and what else is known of each row."""
    own = SETS[name]
    if name in COUNTS:
        cells = anndata.read_h5ad(folder / own.file)
        return cells.to_df(), cells.obs
    known = pandas.read_csv(folder / own.file)
    return known.drop(columns=["label", "style", *own.others]), known


@cache
def read(folder: Path, name: str) -> Part:
    """At most 3,000 rows, and the columns of which four fifths are present."""
    own, (features, known) = SETS[name], whole(folder, name)
    x = features.to_numpy(float)
    if own.subject:
        x = x[:, np.isnan(x).mean(0) <= 0.2]
    sites, label, subjects = (
        column and pandas.factorize(known[column])[0] for column in ("style", "label", own.subject)
    )
    signal = label if own.keeps == "label" else known[own.keeps].to_numpy(float)
    rows = np.sort(np.random.default_rng(0).permutation(len(x))[:_MAX_ROWS])
    return Part(name, x[:, np.nanstd(x[rows], 0) > 0], sites, signal, subjects).at(rows)


def analysed(name: str, x: np.ndarray) -> np.ndarray:
    """On the scale on which its field analyses it."""
    if name in COUNTS:
        return np.log1p(1e4 * x.clip(0) / x.clip(0).sum(1, keepdims=True))
    return np.log(x.clip(0) + 1e-5) if name == "crc" else x
