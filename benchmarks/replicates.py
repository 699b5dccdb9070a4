"""Harmonising with replicates, controls and the run order, beside each field's own remedy.

python benchmarks/replicates.py DATA_FOLDER

Each method is fitted to some subjects, and scored on the others. It prints RESULTS.md's tables.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas
from replicate_peers import METHODS, Rows
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from unbraid.studies import tables

# Each set's columns for the subject and the site, those that are no features, and its peers.
SETS = {
    "nir_tablets": (["sample"], ["style"], ["split", "value"], ["ridge map"]),
    "arabidopsis": (["label"], ["style"], ["order"], ["ratio", "QC line"]),
    "mirna_paired": (["sample"], ["style"], ["order"], ["ridge map"]),
    "onharmony": (["label"], ["style"], ["repeat"], ["ratio"]),
    "quartet_protein": (["label"], ["style"], ["lab", "platform", "replicate"], ["ratio"]),
    "bbbc021": (
        ["compound", "concentration"],
        ["style", "plate"],
        ["well"],
        ["scaling", "sphering"],
    ),
}
CONTROLS = "QC", "DMSO"
PAIRS = 30  # of tablets
Scores = Iterator[tuple[str, float]]


def read(folder: Path, name: str) -> Rows:
    """The columns of which four fifths are present."""
    subject, sites, others, _ = SETS[name]
    table = pandas.read_csv(folder / "tables" / f"{name}.csv.gz")
    known = table[list(dict.fromkeys(["label", *subject, *sites, *others]))]
    x = table.drop(columns=known.columns).to_numpy(float)
    x = x[:, (np.isnan(x).mean(0) <= 0.2) & (np.nanstd(x, 0) > 0)]
    order = known["order"].to_numpy(float) if name == "arabidopsis" else None
    subjects, controls = known.groupby(subject).ngroup().to_numpy(), known["label"].isin(CONTROLS)
    return Rows(x, known[sites].to_numpy(str), subjects, order, controls.to_numpy(), known)


def standard(x: np.ndarray) -> np.ndarray:
    return np.nan_to_num((x - np.nanmean(x, 0)) / np.nanstd(x, 0)).clip(-10, 10)


def agreement(x: np.ndarray, rows: Rows) -> Scores:
    distances = cdist(z := standard(x), z)
    elsewhere, same = rows.batches[:, None] != rows.batches, rows.subjects[:, None] == rows.subjects
    yield "distance", distances[elsewhere & same].mean() / distances[elsewhere & ~same].mean()
    nearest = np.where(elsewhere, distances, np.inf).argmin(1)
    yield (
        "finds itself",
        (rows.subjects[nearest] == rows.subjects)[(elsewhere & same).any(1)].mean(),
    )


def drifting(x: np.ndarray, rows: Rows) -> float:
    """The percentage of columns whose slopes on the order within batches pass an F test at 1%."""
    p, batches = [], np.eye(rows.batches.max() + 1)[rows.batches]
    for column in x.T:
        flat, y = batches[known := ~np.isnan(column)], column[known]
        errors, ranks = [], []
        for design in (flat, np.c_[flat, flat * rows.order[known, None]]):
            slopes, _, rank, _ = np.linalg.lstsq(design, y)
            errors.append(np.square(y - design @ slopes).sum())
            ranks.append(rank)
        more, free = ranks[1] - ranks[0], len(y) - ranks[1]
        p.append(stats.f.sf((errors[0] / errors[1] - 1) * free / more, more, free))
    return 100 * np.mean(np.array(p) < 0.01)


def trending(x: np.ndarray, rows: Rows) -> float:
    """The same for one trend in all batches, by Spearman's test on the centred values."""
    table = pandas.DataFrame(np.c_[rows.order, x])
    order, *columns = (table - table.groupby(rows.batches).transform("mean")).to_numpy().T
    p = [stats.spearmanr(order, column, nan_policy="omit").pvalue for column in columns]
    return 100 * np.mean(np.array(p) < 0.01)


def calibration(rows: Rows, turns: np.ndarray, method: str) -> Scores:
    """A calibration from the first instrument, which measured half of the tablets."""
    home, test = rows.batches == 0, turns > turns.max() / 2
    train = (home & ~test) | (turns < PAIRS)
    x, value = METHODS[method](rows.at(train), rows, rows.sites[home][0, 0]), rows.known["value"]
    chosen = GridSearchCV(PLSRegression(scale=False), {"n_components": range(1, 9)})
    for name, model in (("5 components", PLSRegression(5, scale=False)), ("chosen", chosen)):
        misses = model.fit(rows.x[home & ~test], value[home & ~test]).predict(x) - value
        errors = [np.sqrt(np.square(misses[test & at]).mean()) for at in (home, ~home)]
        yield from ((f"error, {name}", errors[1]), (f"over home, {name}", errors[1] / errors[0]))
    yield from agreement(x[test], rows.at(test))


def mechanisms(x: np.ndarray, rows: Rows, test: np.ndarray, is_sphered: bool) -> float:
    """How often a treatment's nearest of another compound, in another week, has its mechanism."""
    z = pandas.DataFrame(x)
    if not is_sphered:
        z = (z - z[rows.controls].mean()) / z[rows.controls].std()
    treated = ~rows.controls
    profiles = z[treated].fillna(0).groupby(rows.subjects[treated]).mean()
    of = rows.known[treated].assign(test=test[treated]).groupby(rows.subjects[treated]).first()
    label, compound, week = (of[name].to_numpy(str) for name in ("label", "compound", "style"))
    allowed = (compound[:, None] != compound) & (week[:, None] != week)
    nearest = np.where(allowed, cdist(profiles, profiles, "cosine"), np.inf).argmin(1)
    asked = (allowed & (label[:, None] == label)).any(1) & of["test"].to_numpy()
    return (label[nearest] == label)[asked].mean()


def held_out(name: str, rows: Rows, seed: int, method: str) -> Scores:
    units = pandas.factorize(rows.known["compound"])[0] if name == "bbbc021" else rows.subjects
    turns = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    if name == "nir_tablets":
        yield from calibration(rows, turns, method)
        return
    test = (turns % 2 == 1) & ~rows.controls
    x = METHODS[method](rows.at(~test), rows, None)
    if name == "bbbc021":
        yield "mechanism", mechanisms(x, rows, test, method == "sphering")
        return
    yield from agreement(x[test], rows.at(test))
    if rows.order is not None:
        yield "% with a trend", trending(x[test], rows.at(test))
        yield "% that drift", drifting(x[test], rows.at(test))
    if name == "mirna_paired":
        z, label, first = standard(x), rows.known["label"], rows.batches == 0
        model = LogisticRegression().fit(z[first & ~test], label[first & ~test])
        yield "tumour type", model.score(z[test & ~first], label[test & ~first])


def planted(rows: Rows, seed: int, method: str) -> Scores:
    """Half of the subjects get an effect in a tenth of the columns. No method is told which."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows.subjects.max() + 1) % 2 == 0
    effect = (rng.random(rows.x.shape[1]) < 0.1) * rng.choice([-1, 1], rows.x.shape[1])
    effect = effect * np.nanstd(rows.x, 0) * 4 / len(y) ** 0.5
    changed = rows._replace(x=rows.x + (y[rows.subjects] & ~rows.controls)[:, None] * effect)
    x = pandas.DataFrame(METHODS[method](changed, changed, None)).groupby(rows.subjects).mean()
    found = stats.ttest_ind(x[y], x[~y], nan_policy="omit").pvalue < 0.05
    yield "% planted found", 100 * found[effect != 0].mean()
    yield "% false", 100 * found[effect == 0].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=list(SETS))
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--first-split", type=int, default=0, help="tune from 10 on")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in asked.sets:
        rows, found = read(asked.data, name), []
        offered = "raw", "ComBat", *SETS[name][3], "unbraid, not told", "unbraid"
        for method in (method for method in offered if method in asked.methods):
            for seed in range(asked.first_split, asked.first_split + asked.splits):
                scores = dict(held_out(name, rows, seed, method))
                scores |= {} if method == "sphering" else dict(planted(rows, seed, method))
                found.append({"": method} | scores)
        cells = pandas.DataFrame(found).groupby("", sort=False)
        cells = cells.agg(lambda v: tables.spread(v.tolist()) if v.notna().all() else "")
        cells = cells.reset_index()
        print(f"\n{name}\n\n{tables.as_markdown([[*cells], *cells.values.tolist()])}", flush=True)


if __name__ == "__main__":
    main()
