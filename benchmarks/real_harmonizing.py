"""Harmonising real tables and cells, beside centring, ComBat, ComBat-seq and Harmony.

python benchmarks/real_harmonizing.py DATA_FOLDER OUT_FOLDER

It needs the extra `benchmarks`. Each result is kept in OUT_FOLDER, so the command carries on after
a stop. It ends by printing the tables of RESULTS.md.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import harmonizing_scores as scores
import pandas
from harmonizing_peers import METHODS
from harmonizing_sets import CELLS, COUNTS, SETS, read

from unbraid.studies import tables

_TOLD = ("raw", "centring", "ComBat", "unbraid")
# Each with its measure, its sets, its methods, and whether a seed changes it.
PROTOCOLS = {
    "held-out": (scores.held_out, SETS, (*_TOLD, "ComBat-seq"), True),
    "invented": (scores.invented, SETS, (*_TOLD, "ComBat-seq"), True),
    "cells": (
        scores.cells,
        CELLS,
        (
            "raw",
            "centring",
            "ComBat-seq, not told",
            "Harmony",
            "unbraid, not told",
            "unbraid's embedding",
        ),
        True,
    ),
    "microbiome": (scores.microbiome, ["crc"], _TOLD, True),
    "fold-changes": (scores.fold_changes, ["bladder"], _TOLD, False),
}
TITLES = {
    "signal": "Signal kept",
    "false, random": "Percent of columns with p < 0.05 for a random label",
    "read, random": "Balanced accuracy with which that label is read",
    "false, following": "Percent of columns with p < 0.05 for one that follows the sites",
    "read, following": "Balanced accuracy with which that label is read",
    "ari": "Adjusted Rand index of k-means and the types",
    "purity": "Share of a cell's neighbours that are of its type",
    "mixing": "Mixing of the sites within a type",
    "species": "Differential species",
    "auc": "AUC for cancer",
    "study": "R² of the study",
    "slope": "Slope of the fold changes on limma's",
    "off": "Their distance from limma's, in percent",
    "site": "Site left, by the better of two probes",
}


def results(asked: argparse.Namespace) -> Iterator[dict[str, object]]:
    for protocol in asked.protocols:
        measure, sets, methods, seeded = PROTOCOLS[protocol]
        for name, seed, method in product(asked.sets, range(asked.seeds if seeded else 1), methods):
            if name in sets and method in asked.methods and (name in COUNTS or "seq" not in method):
                if not (file := asked.out / f"{protocol}_{name}_{seed}_{method}.json").exists():
                    file.write_text(json.dumps(measure(read(asked.data, name), seed, method)))
                yield {"set": name, "method": method} | json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    for name, known in (("sets", SETS), ("protocols", PROTOCOLS), ("methods", METHODS)):
        parser.add_argument(f"--{name}", nargs="*", choices=known, default=list(known))
    parser.add_argument("--seeds", type=int, default=5)
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    found = pandas.DataFrame(results(asked))
    for score in (key for key in TITLES if key in found):
        some = found.dropna(subset=score)
        cells = some.groupby(["set", "method"])[score].agg(lambda v: tables.spread(v.tolist()))
        methods = [method for method in METHODS if method in set(some["method"])]
        body = [
            [name, *(cells.get((name, m), "") for m in methods)] for name in some["set"].unique()
        ]
        print(f"\n{TITLES[score]}\n\n{tables.as_markdown([['', *methods], *body])}")


if __name__ == "__main__":
    main()
