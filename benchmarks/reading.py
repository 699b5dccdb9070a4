"""Reading a clean table beside pandas, and the time and memory of commands on large ones.

python benchmarks/reading.py [speed] [long] [sparse]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas
import scipy.sparse
from measuring import unbraid

from unbraid.readers.read_options import ReadOptions
from unbraid.sources.opening import open_data

RNG = np.random.default_rng(0)


def table(x: np.ndarray) -> pandas.DataFrame:
    rows = np.arange(len(x))
    known = {"label": np.array(["ill", "well"])[rows % 2], "site": np.array([*"abc"])[rows % 3]}
    return pandas.concat([pandas.DataFrame(known), pandas.DataFrame(x).add_prefix("x")], axis=1)


def read(path: Path) -> None:
    """As far as the labels, the sites and a matrix of the numbers."""
    records = open_data(path, ReadOptions(sites=("site",))).samples
    records.matrix(tuple((name, None) for name in records.table.columns))


def speed(folder: Path) -> None:
    tables = {
        "10,000 by 200 numbers": RNG.normal(size=(10_000, 200)).round(4),
        "20,000 by 200 counts": RNG.poisson(0.5, (20_000, 200)),
        "500,000 by 3 numbers": RNG.normal(size=(500_000, 3)).round(3),
        "100 by 20,000 numbers": RNG.normal(size=(100, 20_000)).round(4),
    }
    for name, x in tables.items():
        table(x).to_csv(path := folder / "a.csv", index=False)
        seconds = np.zeros((5, 2))
        for turn, which in np.ndindex(seconds.shape):
            began = time.process_time()
            (pandas.read_csv, read)[which](path)
            seconds[turn, which] = time.process_time() - began
        theirs, ours = np.median(seconds, 0)
        print(f"| {name} | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.1f} |", flush=True)


def measure(name: str, *command: object) -> None:
    found = unbraid(*command, "--overwrite")
    print(f"| {name} | {found.cpu:.0f} s | {found.private:.2f} GiB |", flush=True)


def long(folder: Path) -> None:
    run, effects = folder / "run", RNG.normal(size=(6, 200))
    for count in (10_000, 100_000):
        x = RNG.normal(size=(count, 200)) + effects[np.arange(count) % 6]
        table(x).to_csv(path := folder / "a.csv", index=False)
        if not run.exists():
            unbraid("train", path, "--site", "site", "--steps", 200, "--out", run)
        measure(f"{count:,}: predict", "predict", run, path, "--out", folder / "p.csv")
        for suffix in ("csv", "parquet", "h5ad"):
            out = folder / f"b.{suffix}"
            measure(f"{count:,}: harmonize to {suffix}", "harmonize", run, path, "--out", out)


def sparse(folder: Path) -> None:
    """100,000 cells by 20,000 genes, of which about 6% are not 0."""
    types, batches = RNG.integers(8, size=100_000), RNG.integers(20, size=100_000)
    of_types = RNG.normal(-4.2, 1.7, 20_000) + RNG.normal(0, 0.6, (8, 20_000))
    of_batches = RNG.normal(0, 0.3, (20, 20_000))
    parts = np.split(np.arange(100_000), 100)
    counts = (RNG.poisson(np.exp(of_types[types[at]] + of_batches[batches[at]])) for at in parts)
    x = scipy.sparse.vstack([scipy.sparse.csr_matrix(part.astype(np.float32)) for part in counts])
    obs = pandas.DataFrame({"label": types, "batch": batches}).rename(str)
    anndata.AnnData(x.tocsr(), obs).write_h5ad(path := folder / "a.h5ad")
    del x
    measure("train", "train", path, "--site", "batch", "--out", run := folder / "cells")
    measure("predict", "predict", run, path, "--out", folder / "p.csv")
    measure("harmonize", "harmonize", run, path, "--out", folder / "b.h5ad")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"speed": speed, "long": long, "sparse": sparse}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
