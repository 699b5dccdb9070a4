"""unbraid beside the tools that people use now, on data with real sites.

python benchmarks/real_data.py DATA_FOLDER OUT_FOLDER

It needs the extra `benchmarks`. Each result is kept in OUT_FOLDER, so the command carries on after
a stop, and several copies of it share the work. It ends by printing the tables of RESULTS.md.
"""

import argparse
import json
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import filelock
import numpy as np
import pandas
from adapting import CASES, adapted_guesses
from adapting_peers import PEERS as ADAPTING_PEERS
from peers import PEERS
from real_sets import SETS, features, opened

from unbraid.core.process import tune_process
from unbraid.core.seeds import at_most
from unbraid.data.dataset import Dataset, Part
from unbraid.metrics.classification import calibration_error, recalls
from unbraid.planning.method_choice import default_method
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.splits.folds import cell_folds, row_folds, site_folds
from unbraid.splits.splits import split_rows
from unbraid.splits.splitters import StratifiedHoldOut
from unbraid.studies import tables
from unbraid.studies.peers import Rows, tuned
from unbraid.studies.protocols import withhold, without_site

PROTOCOLS = ("unseen", "rare", "new-site", "random")
OURS = ("unbraid", "unbraid-site")
METHODS = (*PEERS, *ADAPTING_PEERS, *OURS)
_RARE_SHARE = 0.05
_MAX_PEER_ROWS, _MAX_TUNING_ROWS = 10_000, 2500


class NoSuchSite(Exception):
    """The data has fewer sites than there are splits."""


def arranged(dataset: Dataset, k: int, protocol: str, split: int) -> tuple[Dataset, np.ndarray]:
    """The data with its parts, and a (classes, styles) mask of the combinations to test on."""
    if protocol == "random":
        held = split_rows(dataset, StratifiedHoldOut(0.4, split)).held_out
        parts = np.where(np.isin(np.arange(len(dataset)), held), Part.TEST, Part.TRAIN)
        shape = len(dataset.labels.names), len(dataset.styles.names)
        return replace(dataset, parts=parts), np.ones(shape, bool)
    if protocol != "new-site":
        found = withhold(dataset, k, split, _RARE_SHARE * (protocol == "rare"))
        return found.dataset, ~found.seen
    y, styles = dataset.labels[dataset.rows], dataset.styles[dataset.rows]
    mixed = [n for n in np.argsort(-styles.counts) if len(set(y.numbers[styles.numbers == n])) > 1]
    if split >= len(mixed):
        raise NoSuchSite
    site = mixed[split]
    tested = np.tile(np.arange(len(styles.names)) == site, (len(y.names), 1))
    dataset = without_site(dataset, styles.names[site])
    if who := dataset.subjects:  # each was measured at every site, and may only be on one side
        trains = np.random.default_rng(split).random(len(who.names)) < 2 / 3
        dataset = dataset.without(trains[who.numbers] != (dataset.parts == Part.TRAIN))
    return dataset, tested


def scores(guesses: np.ndarray, y: np.ndarray, sites: np.ndarray, new: np.ndarray) -> dict:
    """Balanced accuracy on the `new` rows, on the others, and over every combination alike."""
    parts = {"score": new, "seen": ~new}
    cells = pandas.Series(guesses == y).groupby([y, sites]).mean()
    found = {key: recalls(guesses[at], y[at]).mean() for key, at in parts.items() if at.any()}
    return found | {"every": cells.groupby(level=0).mean().mean()}


def calibration_floor(shares: np.ndarray) -> float:
    """The mean error if the probabilities were exactly right. On few rows it is far from 0."""
    rng = np.random.default_rng(0)
    draws = ((np.log(shares + 1e-12) + rng.gumbel(size=shares.shape)).argmax(1) for _ in range(200))
    return float(np.mean([calibration_error(shares, labels) for labels in draws]))


def ours(dataset: Dataset, name: str, tested: np.ndarray, task: tuple, whole: bool) -> dict:
    """A selected classifier does not depend on any network, which so needs only one step."""
    protocol, split, method = task
    settings = SETS[name].settings | {"seed": split, "training.threads": 1}
    settings |= {"method.name": default_method(dataset, settings), "drawing.steps": 0}
    if method == "unbraid-site":  # as with --site, but for the harmoniser
        settings["method.groups"] = "given"
    blind = (protocol, method) == ("random", "unbraid")  # even its forecast knows no site
    plan = make_plan(replace(dataset, styles=None) if blind else dataset, settings)
    if plan.config.classifier.select != "none" and not whole:
        plan = replace(plan, config=plan.config.updated({"training.steps": 1}))
    run = fit(plan)
    y, sites = (part.numbers[run.split.held_out] for part in (dataset.labels, dataset.styles))
    classes = np.array([dataset.labels.names.index(name) for name in run.data.classes])
    shares, new = run.predict_proba(run.held_out), tested[y, sites]
    result = scores(before := classes[shares.argmax(1)], y, sites, new)
    if not new.all() and len(classes) == len(tested):
        result["calibration"] = calibration_error(shares[~new], y[~new])
        result["floor"] = calibration_floor(shares[~new])
    if forecast := run.sites.assessment.forecast:
        result |= {"basis": forecast.basis} | forecast.ours.model_dump()
    if method == "unbraid-site" and protocol in ("unseen", "new-site") and run.sites.effects:
        result["chosen"] = (
            [run.sites.rehearsal.usual, run.sites.rehearsal.method] if run.sites.rehearsal else None
        )
        for case in CASES:
            rows, after = adapted_guesses(run, case, split)
            if new[rows].any():
                known = y[rows], sites[rows], new[rows]
                old, now = scores(before[rows], *known), scores(classes[after], *known)
                result[case] = now["score"] - old["score"]
            if case == "all":
                result |= {"adapted": now["score"], "adapted, every": now["every"]}
    return result


def peer(folder: Path, dataset: Dataset, name: str, tested: np.ndarray, task: tuple) -> dict:
    """Tuned as unbraid is, on held-out cells of the training rows, or on held-out sites."""
    protocol, split, method = task
    y, styles, rows = dataset.labels.numbers, dataset.styles.numbers, dataset.rows
    train = at_most(rows[dataset.parts[rows] == Part.TRAIN], _MAX_PEER_ROWS)
    test = rows[dataset.parts[rows] == Part.TEST]
    x, held_out = features(folder, name, dataset, train, test)
    known = Rows(x, y[train], styles[train])
    few = known.at(places := at_most(np.arange(len(train)), _MAX_TUNING_ROWS))
    if protocol == "new-site":
        folds = site_folds(few.sites, places, 3)
    elif protocol != "random":
        folds = cell_folds(few.y, few.sites, places, 4, split)
    if protocol == "random" or not folds:
        folds = row_folds(few.y, places, 3, split)
    predict, grid = PEERS.get(method, PEERS["logistic"])
    setting = tuned(predict, grid, few, folds)
    guesses = ADAPTING_PEERS.get(method, predict)(known, held_out, styles[test], setting)
    return scores(guesses, y[test], styles[test], tested[y[test], styles[test]])


def measure(asked: argparse.Namespace) -> None:
    """Carries out every task that has no result, and that no other process is at."""
    splits = range(asked.first_split, asked.first_split + asked.splits)
    tasks = product(asked.protocols, asked.sets, splits, asked.methods)
    for protocol, name, split, method in tasks:
        file = asked.out / f"{protocol}_{name}_{split}_{method}.json"
        if file.exists() or (method in ADAPTING_PEERS and protocol in ("rare", "random")):
            continue
        try:
            with filelock.FileLock(file.with_suffix(".lock"), timeout=0):
                dataset, tested = arranged(opened(asked.data, name), SETS[name].k, protocol, split)
                if method in OURS:
                    result = ours(dataset, name, tested, (protocol, split, method), asked.whole)
                else:
                    result = peer(asked.data, dataset, name, tested, (protocol, split, method))
                about = {"protocol": protocol, "set": name, "split": split, "method": method}
                file.write_text(json.dumps(about | result))
                print(file.stem, f"{result['score']:.3f}", flush=True)
        except (filelock.Timeout, NoSuchSite):
            continue


def summary(results: pandas.DataFrame) -> None:
    """Prints a table for each protocol, then the calibration and the forecasts."""

    if "adapted" in results:
        adapted = results.dropna(subset="adapted").assign(method="adapted")
        adapted = adapted.assign(score=adapted["adapted"], every=adapted["adapted, every"])
        results = pandas.concat([results, adapted.drop(columns="calibration", errors="ignore")])

    def table(rows: pandas.DataFrame, score: str) -> str:
        cells = rows.groupby(["set", "method"])[score].agg(lambda v: tables.spread(v.tolist()))
        methods = [method for method in (*METHODS, "adapted") if method in set(rows["method"])]
        sets = [name for name in SETS if name in set(rows["set"])]
        body = [[name, *(cells.get((name, method), "") for method in methods)] for name in sets]
        return tables.as_markdown([["", *methods], *body])

    for protocol, rows in results.groupby("protocol"):
        print(f"\n{protocol}: balanced accuracy\n\n{table(rows, 'score')}")
        if protocol == "unseen":
            print(f"\nunseen: the mean over every combination\n\n{table(rows, 'every')}")
    for protocol, rows in results[results["method"] == "adapted"].groupby("protocol"):
        body = [
            [name, *(f"{some[case].mean():+.3f} ({some[case].min():+.2f})" for case in CASES)]
            for name, some in rows.groupby("set")
        ]
        table_of_gains = tables.as_markdown([["", *CASES], *body])
        print(f"\n{protocol}: mean gain from adapting, and the least\n\n{table_of_gains}")
    if "calibration" in results:
        for score, title in (
            ("seen", "balanced accuracy"),
            ("calibration", "calibration error"),
            ("floor", "calibration error by chance alone"),
        ):
            rows = results[results["protocol"] == "unseen"].dropna(subset=score)
            print(f"\nunseen: {title} on the seen combinations\n\n{table(rows, score)}")
    if "value" in results:
        rows = results[results["method"].isin(OURS) & (results["protocol"] != "new-site")]
        rows = rows.assign(
            basis=rows["basis"].fillna("none"),
            error=rows["value"] - rows["score"],
            width=rows["high"] - rows["low"],
            too_high=rows["low"] > rows["score"],
            too_low=rows["high"] < rows["score"],
        )
        sums = {"split": "size", "error": "mean", "width": "mean"}
        sums |= {"too_high": "sum", "too_low": "sum"}
        print(f"\nforecasts\n\n{rows.groupby(['method', 'basis']).agg(sums).round(3)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    for name, known in (("sets", SETS), ("protocols", PROTOCOLS), ("methods", METHODS)):
        parser.add_argument(f"--{name}", nargs="*", choices=known, default=list(known))
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--first-split", type=int, default=0, help="10 for tuning")
    parser.add_argument("--whole", action="store_true", help="always train the autoencoder too")
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    tune_process()
    warnings.simplefilter("ignore")
    measure(asked)
    results = pandas.DataFrame(json.loads(file.read_text()) for file in asked.out.glob("*.json"))
    summary(results[(results["split"] - asked.first_split).between(0, asked.splits - 1)])


if __name__ == "__main__":
    main()
