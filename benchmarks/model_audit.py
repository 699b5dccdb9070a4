"""The audit of a model: on made-up models that do or do not lean, and on real ones.

python benchmarks/model_audit.py [simulated] [mlconfound] [real --data DATA_FOLDER]

Install mlconfound without its pinned dependencies, which are too old for today's NumPy.
"""

import argparse
import io
import zipfile
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas
import torch
from PIL import Image
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

import unbraid
from unbraid.sites.leaning.auditing import LEVEL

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


def read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the samples, and the numbers of their classes and their sites."""
    if name == "blitzer":
        table = pandas.read_csv(folder / "reviews/blitzer.csv.gz")
        x, y, sites = (table[column].to_numpy() for column in ("text", "label", "style"))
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
        for before, after in ((3, 16), (16, 32), (32, 64))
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


def real(folder: Path, name: str, seeds: range) -> Iterator[dict]:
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
            labels = np.searchsorted(np.sort(classes), y)
            suspects = {"site": sites[test].astype(str), "day": rng.choice([*"abcde"], len(test))}
            suspects["age"] = rng.normal(size=len(test)) + labels[test] % 2
            model = trained(x[train], labels[train], seed)
            found = unbraid.audit(x[test], labels[test], model=model, suspects=suspects)
            right = found.leans_on[:1] == (["site"] if usual == USUAL else [])
            yield {"usual": usual, "right": right, "effect": found.suspects.effect["site"]}


def tallies(folder: Path, names: list[str], seeds: range) -> Iterator[dict]:
    for name in names:
        found = pandas.DataFrame(real(folder, name, seeds))
        leaning, even = (found[found["usual"] == usual] for usual in (USUAL, 0.5))
        yield {
            "": name,
            "names the site first": leaning["right"].sum(),
            "least effect": leaning["effect"].min(),
            "clears the even one": even["right"].sum(),
            "its largest effect": even["effect"].max(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["simulated", "mlconfound", "real"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*PICTURES, "blitzer"])
    parser.add_argument("--draws", type=int, help="200, 40 or 10 by default")
    parser.add_argument("--first-draw", type=int, default=0, help="of real data; tune from 100 on")
    asked = parser.parse_args()
    seeds = range(asked.first_draw, asked.first_draw + (asked.draws or 10))
    parts = {
        "simulated": simulations(asked.draws or 200),
        "mlconfound": beside_mlconfound(asked.draws or 40),
        "real": tallies(asked.data, asked.sets, seeds),
    }
    for part in asked.parts:
        print(pandas.DataFrame(parts[part]).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
