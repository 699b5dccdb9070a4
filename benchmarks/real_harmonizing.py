"""Harmonising real tables, beside ComBat, CovBat, Harmony and LEACE.

python benchmarks/real_harmonizing.py DATA_FOLDER OUT_FOLDER

It needs the extra `benchmarks`, and the tables of real_data.py. Each result is kept in OUT_FOLDER,
so the command carries on after a stop. It ends by printing the tables of docs/harmonizing.md.
"""

import argparse
import json
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas
from harmonizing_peers import METHODS, Part
from real_sets import SETS, opened
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unbraid.data import dataset
from unbraid.studies import tables
from unbraid.studies.protocols import withhold

TABLES = ("fcon1000", "pbmc", "gas", "dsads")
_MIN_SITE, _RARE_SHARE = 16, 0.05


def read(folder: Path, name: str, min_site: int = 0) -> tuple[Part, pandas.DataFrame]:
    frame = pandas.read_csv(folder / SETS[name].file)
    frame = frame[frame.groupby("style")["style"].transform("size") >= min_site]
    signal = frame["age"].to_numpy() if name == "fcon1000" else pandas.factorize(frame["label"])[0]
    x = frame.drop(columns=["label", "style", "age", "subject"], errors="ignore").to_numpy(float)
    return Part(x, pandas.factorize(frame["style"])[0], signal), frame


def linear(is_number: bool = False) -> object:
    last = (
        RidgeCV(np.geomspace(1, 1e4, 9))
        if is_number
        else LogisticRegression(class_weight="balanced")
    )
    return make_pipeline(StandardScaler(), last)


def probed(model: object, x: np.ndarray, y: np.ndarray) -> float:
    """Trained on half of the rows and scored on the others, both ways round."""
    is_number = y.dtype.kind == "f"
    folds = (KFold if is_number else StratifiedKFold)(2, shuffle=True, random_state=0)
    score = r2_score if is_number else balanced_accuracy_score
    return score(y, cross_val_predict(model, x, y, cv=folds))


def halves(whole: Part, split: int) -> list[Part]:
    parts = train_test_split(
        np.arange(len(whole.x)), test_size=0.5, stratify=whole.sites, random_state=split
    )
    return [whole.at(rows) for rows in parts]


def held_out(folder: Path, name: str, split: int, method: str) -> dict[str, float]:
    """Fitted on half of the rows. The probes see only the other half."""
    (train, test), (harmonize, keeps) = (
        halves(read(folder, name, _MIN_SITE)[0], split),
        METHODS[method],
    )
    x, alike = harmonize(train, test, keeps)[1], {"class_weight": "balanced", "random_state": 0}
    boosted = HistGradientBoostingClassifier(
        learning_rate=0.25, max_iter=30, max_bins=64, max_features=0.3, l2_regularization=1, **alike
    )
    probes = {
        "linear": linear(),
        "forest": RandomForestClassifier(100, **alike),
        "boosting": boosted,
    }
    found = {key: probed(model, x, test.sites) for key, model in probes.items()}
    signal = probed(linear(test.is_number), x, test.signal)
    return found | {"site": max(found.values()), "signal": signal}


def confounded(folder: Path, name: str, split: int, method: str) -> dict[str, float]:
    """As the test on rare combinations: a classifier of the harmonised rows, scored on those."""
    (whole, _), (harmonize, keeps) = read(folder, name), METHODS[method]
    data, seen = withhold(opened(folder, name), SETS[name].k, split, _RARE_SHARE)
    rare = ~seen[data.labels.numbers, data.styles.numbers]
    train, test = (data.parts == part for part in (dataset.Part.TRAIN, dataset.Part.TEST))
    known, new = harmonize(whole.at(train), whole.at(test), keeps)
    guesses = linear().fit(known, whole.signal[train]).predict(new)
    return {"rare": balanced_accuracy_score(whole.signal[test & rare], guesses[rare[test]])}


def null(folder: Path, name: str, split: int, method: str) -> dict[str, float]:
    """Fitted to all rows, as most users do, with a covariate that has no effect on them."""
    (whole, frame), (harmonize, keeps) = read(folder, name, _MIN_SITE), METHODS[method]
    rng = np.random.default_rng(split)

    def differing(x: np.ndarray, group: np.ndarray) -> float:
        return float((stats.ttest_ind(x[group], x[~group]).pvalue < 0.05 / x.shape[1]).sum())

    shuffled = whole._replace(signal=rng.permutation(whole.signal))
    group = rng.random(len(frame)) < rng.choice([0.15, 0.85], whole.sites.max() + 1)[whole.sites]
    grouped = whole._replace(signal=group.astype(int))
    x = harmonize(grouped, grouped.at(np.arange(2)), keeps)[0]
    by_age = harmonize(whole, whole.at(np.arange(2)), keeps)[0]
    written = harmonize(shuffled, shuffled.at(np.arange(2)), keeps)[0]
    return {
        "false": 100 * np.mean(stats.ttest_ind(x[group], x[~group]).pvalue < 0.05),
        "shuffled": probed(linear(True), written, shuffled.signal),
        "sex": differing(by_age, (frame["label"] == "male").to_numpy()),
    }


PROTOCOLS = {
    "held-out": (held_out, TABLES),
    "confounded": (confounded, TABLES[1:]),
    "null": (null, TABLES[:1]),
}
TITLES = {
    "site": "Site left, by the best of three probes",
    "signal": "Signal kept",
    "rare": "Balanced accuracy on the rare combinations",
    "false": "Percent of columns with p < 0.05 for a made-up group that follows the sites",
    "shuffled": "R² of a shuffled age that was given as the covariate",
    "sex": "Columns that differ by sex, after Bonferroni's correction",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    for name, known in (("sets", TABLES), ("protocols", PROTOCOLS), ("methods", METHODS)):
        parser.add_argument(f"--{name}", nargs="*", choices=known, default=list(known))
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--first-split", type=int, default=0, help="10 for tuning")
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    splits, rows = range(asked.first_split, asked.first_split + asked.splits), []
    for protocol, name, split, method in product(
        asked.protocols, asked.sets, splits, asked.methods
    ):
        measure, sets = PROTOCOLS[protocol]
        if name in sets:
            if not (file := asked.out / f"{protocol}_{name}_{split}_{method}.json").exists():
                file.write_text(json.dumps(measure(asked.data, name, split, method)))
            rows.append({"set": name, "method": method} | json.loads(file.read_text()))
    results = pandas.DataFrame(rows)
    for score in (key for key in TITLES if key in results):
        some = results.dropna(subset=score)
        cells = some.groupby(["method", "set"])[score].agg(lambda v: tables.spread(v.tolist()))
        sets = list(dict.fromkeys(some["set"]))
        body = [[method, *(cells[method, name] for name in sets)] for method in asked.methods]
        print(f"\n{TITLES[score]}\n\n{tables.as_markdown([['', *sets], *body])}")


if __name__ == "__main__":
    main()
