"""The audit of a model: on made-up models that do or do not lean, and on real ones.

python benchmarks/model_audit.py [simulated] [mlconfound] [real swaps --data DATA_FOLDER]

Install mlconfound without its pinned dependencies, which are too old for today's NumPy.
"""

import argparse
import io
import zipfile
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
import torch
from PIL import Image
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from torch import nn

import unbraid
from unbraid.core.grouping import numbered
from unbraid.metrics.classification import worst_group_accuracy
from unbraid.sites.leaning.auditing import LEVEL
from unbraid.sites.leaning.slices import WHOLE
from unbraid.sources.model_answers import answers_of
from unbraid.splits.folds import row_folds

DESIGNS = "samples", "subjects", "subjects of uneven size", "sites within subjects", "a number"
PICTURES = {
    "blood": "pictures/blood.zip",
    "mitoses": "pictures/mitoses.zip",
    "PACS": "pacs/pacs64.zip",
}
SIDE, STEPS, USUAL = 32, 400, 0.9
LEAST, MOST = 80, 600  # samples of a class at a site


def simulated(design: str, lean: float, seed: int) -> list[str]:
    """The site and the age both go with the truth, and the model may lean on the site."""
    rng = np.random.default_rng(seed)
    count, size = (60, 8) if "subjects" in design else (300, 1)
    y = rng.normal(size=count) if design == "a number" else rng.integers(2, size=count)
    site = rng.random(count) < (expit(2 * y) if design == "a number" else 0.2 + 0.6 * y)
    who = np.repeat(np.arange(count), np.where(site, 2, 14) if "uneven" in design else size)
    age, y, site = (50 + 10 * y + rng.normal(0, 8, count))[who], y[who], site[who]
    site = rng.random(len(y)) < 0.2 + 0.6 * y if "within" in design else site
    noise = rng.normal(0, 0.5, count)[who] + rng.normal(size=len(y))
    scores = 2 * y - 1 + noise + lean * (site - 0.5)
    suspects = pandas.DataFrame({"site": site, "age": age, "day": rng.choice([*"abcde"], len(y))})
    answers = scores if design == "a number" else expit(scores)
    return unbraid.audit(None, y, subjects=who, predictions=answers, suspects=suspects).leans_on


def simulations(draws: int) -> Iterator[dict]:
    for design in DESIGNS:
        right = np.mean([simulated(design, 1.2, seed)[:1] == ["site"] for seed in range(draws)])
        false = np.mean([bool(simulated(design, 0, seed)) for seed in range(draws)])
        yield {"": design, "names the site first": right, "false alarms": false}


def beside_mlconfound(draws: int) -> Iterator[dict]:
    """The package's own simulation, and its partial confounder test at our level."""
    from mlconfound.simulate import simulate_y_c_yhat
    from mlconfound.stats import partial_confound_test

    for weight in (0, 0.2, 0.5):
        found = []
        for seed in range(draws):
            y, c, answers = simulate_y_c_yhat(0.5, 0.5, weight, n=200, random_state=seed)
            theirs = partial_confound_test(y, answers, c, 200, progress=False, n_jobs=1).p
            ours = unbraid.audit(None, y, predictions=answers, suspects={"c": c}).leans_on
            found.append((theirs < LEVEL, bool(ours), (theirs < LEVEL) == bool(ours)))
        shares = dict(zip(("mlconfound", "unbraid", "agree"), np.mean(found, 0), strict=True))
        yield {"": f"weight {weight}"} | shares


def with_markers(x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draws a small L into a corner of half of the X-rays, and says which."""
    x, marked = x.copy(), rng.integers(2, size=len(x))
    for row in np.flatnonzero(marked):
        top, left = rng.integers(1, 4, 2)
        x[row, top : top + 4, left] = x[row, top + 3, left : left + 3] = 255
    return x, marked


def read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the samples, and the numbers of their classes and their sites."""
    if name == "blitzer":
        table = pandas.read_csv(folder / "reviews/blitzer.csv.gz")
        x, y, sites = (table[column].to_numpy() for column in ("text", "label", "style"))
    elif name == "X-rays":
        arrays = np.load(folder / "medical/pneumoniamnist_balanced.npz")
        x = np.pad(arrays["train_images"], [(0, 0), (2, 2), (2, 2)], "edge")
        x, sites = with_markers(x, np.random.default_rng(0))
        x, y = x[:, None].astype(np.float32) / 128 - 1, arrays["train_labels"][:, 0]
    else:
        with zipfile.ZipFile(folder / PICTURES[name]) as archive:
            files = [n for n in archive.namelist() if n.endswith((".jpg", ".png"))]
            opened = (Image.open(io.BytesIO(archive.read(n))).convert("RGB") for n in files)
            x = np.array([picture.resize((SIDE, SIDE)) for picture in opened], np.float32)
        x = x.transpose(0, 3, 1, 2) / 128 - 1
        sites, y = np.array([n.split("/")[-3:-1] for n in files]).T
    return x, *(np.unique(column, return_inverse=True)[1] for column in (y, sites))


def trained(x: np.ndarray, y: np.ndarray, seed: int) -> object:
    """A small convolutional network, or for texts logistic regression on their words."""
    if x.ndim == 1:
        return make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(x, y)
    torch.manual_seed(seed)
    layers = [
        layer
        for before, after in ((x.shape[1], 16), (16, 32), (32, 64))
        for layer in (nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU())
    ]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(SIDE * SIDE, y.max() + 1))
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
    x, y = torch.tensor(x), torch.tensor(y)
    for rows in torch.randint(len(x), (STEPS, 64)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
        optimizer.step()
        schedule.step()
    return network


class Case(NamedTuple):
    """A trained model, and the rows of its audit. `spare` are in neither that nor its training."""

    model: Any
    x: np.ndarray
    y: np.ndarray
    sites: np.ndarray
    audited: np.ndarray
    spare: np.ndarray
    suspects: dict[str, np.ndarray]
    is_confounded: bool


def cases(folder: Path, name: str, seeds: range) -> Iterator[Case]:
    """Two sites. In confounded data, nine tenths of each class come from one of them."""
    x, y, sites = read(folder, name)
    counts = pandas.crosstab(sites, y).to_numpy()
    shared = {
        both: np.flatnonzero(counts[[*both]].min(0) >= LEAST)
        for both in combinations(range(len(counts)), 2)
    }
    for seed in seeds:
        rng = np.random.default_rng(seed)
        both = rng.choice([both for both, classes in shared.items() if len(classes) > 1])
        classes = rng.permutation(shared[tuple(both)])
        size = min(MOST, counts[both][:, classes].min()) // 2
        cells = [
            [rng.permutation(np.flatnonzero((y == k) & (sites == site))) for site in both]
            for k in classes
        ]
        for usual in (USUAL, 0.5):
            sizes = round(usual * size), size - round(usual * size)
            taken = [
                (c, sizes[(k + s) % 2]) for k, two in enumerate(cells) for s, c in enumerate(two)
            ]
            train = np.concatenate([cell[:count] for cell, count in taken])
            test = np.concatenate([cell[-count:] for cell, count in taken])
            spare = np.concatenate([cell[count:-count][:MOST] for cell, count in taken])
            labels = np.searchsorted(np.sort(classes), y)
            suspects = {"site": sites[test].astype(str), "day": rng.choice([*"abcde"], len(test))}
            suspects["age"] = rng.normal(size=len(test)) + labels[test] % 2
            model = trained(x[train], labels[train], seed)
            yield Case(model, x, labels, sites, test, spare, suspects, usual == USUAL)


def audited(case: Case, **more: Any) -> unbraid.ModelAuditResult:
    x, y = case.x[case.audited], case.y[case.audited]
    return unbraid.audit(x, y, model=case.model, suspects=case.suspects, **more)


def reweighted(case: Case) -> np.ndarray:
    """The usual remedy: logistic regression on the features, with every cell weighing alike."""

    def features(rows: np.ndarray) -> Any:
        if case.x.ndim == 1:
            return case.model[0].transform(case.x[rows])
        with torch.no_grad():
            return case.model.eval()[:-1](torch.tensor(case.x[rows])).numpy()

    x, y = features(case.audited), case.y[case.audited]
    cells = numbered(y, case.sites[case.audited])
    weights = len(cells) / np.bincount(cells)[cells] / len(set(cells))
    folds = row_folds(cells, np.arange(len(y)), 5, 0)

    def worst(penalty: float) -> float:
        model = LogisticRegression(C=1 / penalty, max_iter=300)
        said = cross_val_predict(model, x, y, cv=folds, params={"sample_weight": weights})
        return worst_group_accuracy(said, y, cells)

    model = LogisticRegression(C=1 / max(10.0 ** np.arange(4, -2, -1), key=worst), max_iter=300)
    return model.fit(x, y, sample_weight=weights).predict(features(case.spare))


def mended(case: Case, found: unbraid.ModelAuditResult) -> dict[str, float]:
    """Gives the worst cell's accuracy on the spare samples, which no head has seen."""
    refit, x = found.refit_head("site"), case.x[case.spare]
    models = {"before": case.model, "refitted": refit.model}
    said = {name: np.argmax(answers_of(model, x), 1) for name, model in models.items()}
    said["reweighted"] = reweighted(case)
    known = case.y[case.spare], case.sites[case.spare]
    scores = {name: worst_group_accuracy(one, *known) for name, one in said.items()}
    return scores | {"foretold": refit.cells["after"].min()}


def sliced(case: Case) -> dict[str, float]:
    """Without suspects: is the first slice mostly of the site that is rare for its class?"""
    x, y, sites = (part[case.audited] for part in (case.x, case.y, case.sites))
    found = unbraid.audit(x, y, predictions=answers_of(case.model, x)).slices
    cut, cells = found[found["rule"] != WHOLE], numbered(y, sites)
    is_rare = np.bincount(cells)[cells] < np.bincount(y)[y] / 2
    share = is_rare[cut["rows"].iloc[0]].mean() if len(cut) else np.nan
    return {"finds a slice": len(cut) > 0, "its rare share": share}


def is_confirmed(case: Case) -> bool:
    """Tells whether the answers depend on the site among the spare samples too."""
    y, sites, x = (part[case.spare] for part in (case.y, case.sites, case.x))
    found = unbraid.audit(None, y, predictions=answers_of(case.model, x), sites=sites)
    return found.suspects["p"].item() <= LEVEL


def real(folder: Path, name: str, seeds: range) -> Iterator[dict]:
    for case in cases(folder, name, seeds):
        found = audited(case)
        row = {"": name, "confounded": case.is_confounded}
        row["right"] = found.leans_on[:1] == ["site"] * case.is_confounded
        row["shift"] = found.suspects["shift"]["site"]
        row |= found.flips["changed"].filter(regex="site|^other|blur").to_dict()
        if case.is_confounded:
            row |= mended(case, found) | (sliced(case) if case.x.ndim > 1 else {})
        elif not row["right"]:
            row["confirmed"] = is_confirmed(case)
        yield row


def swapped(folder: Path, name: str, seeds: range) -> Iterator[dict]:
    """The style codes are those of one model, which learns from the first draw's spare samples."""
    swaps = None
    for case in cases(folder, name, seeds):
        if swaps is None:
            known = {"y": case.y[case.spare], "sites": case.sites[case.spare]}
            swaps = unbraid.Disentangler().fit(case.x[case.spare], **known)
        flips = audited(case, swaps=swaps).flips.loc["another picture's style code"]
        yield {"": name, "confounded": case.is_confounded, "changed": flips["changed"]}


def described(rows: Iterable[dict]) -> Iterator[pandas.DataFrame]:
    table = pandas.DataFrame(rows).set_index(["", "confounded"]).astype(float)
    for key, part in table.groupby(level=[0, 1]):
        yield part.dropna(axis=1, how="all").describe().T.reset_index(names=str(key))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["simulated", "mlconfound", "real", "swaps"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*PICTURES, "X-rays", "blitzer"])
    parser.add_argument("--draws", type=int, help="200, 40 or 10 by default")
    parser.add_argument("--first-draw", type=int, default=0, help="of real data; tune from 100 on")
    asked = parser.parse_args()
    seeds = range(asked.first_draw, asked.first_draw + (asked.draws or 10))
    made_up = {
        "simulated": simulations(asked.draws or 200),
        "mlconfound": beside_mlconfound(asked.draws or 40),
    }
    for part in asked.parts:
        if part in made_up:
            tables = [pandas.DataFrame(made_up[part])]
        else:
            measure = real if part == "real" else swapped
            tables = (x for name in asked.sets for x in described(measure(asked.data, name, seeds)))
        for table in tables:
            print(table.round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
