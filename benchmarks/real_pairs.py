"""Factors from pairs as people have them: a small change, and always in the same thing.

python benchmarks/real_pairs.py DATA_FOLDER OUT_FOLDER --sets exposure --methods default pca

Each result is kept in OUT_FOLDER, so the command carries on after a stop. It ends by printing all.
"""

import argparse
import json
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas
from scipy.linalg import eigh
from scipy.ndimage import affine_transform, gaussian_filter, rotate
from sklearn.decomposition import PCA
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor

from unbraid.core.process import tune_process
from unbraid.data.dataset import Dataset
from unbraid.datasets.digits import bundled_digits
from unbraid.planning.plan import Plan
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data
from unbraid.studies import tables

Pairs = tuple[Dataset, np.ndarray]  # with the (N, 1 or 2) factor that changes
NETWORKS = {
    "default": {},
    "sparsity": {"method.sparsity": 6000},
    "neither": {"method.sparsity": 0},
}


def exposure(folder: Path) -> Pairs:
    """Each chest X-ray at two random exposures."""
    x = np.load(folder / "medical/pneumoniamnist_balanced.npz")["train_images"].repeat(2, 0)
    stops = np.random.default_rng(0).uniform(-1, 1, (len(x), 1))
    x = (x * np.exp(0.3 * stops[..., None] - 0.2)).clip(0, 255).astype(np.uint8)
    return dataset_from(x, pairs=np.arange(len(x)).reshape(-1, 2)), stops


def _views(x: np.ndarray, objects: np.ndarray, heights: np.ndarray, turns: np.ndarray) -> Pairs:
    """Pairs each view with the next one round its object, at the same height."""
    rings = pandas.DataFrame({"object": objects, "height": heights, "turn": turns})
    rings = rings.sort_values("turn").groupby(["object", "height"]).groups.values()
    pairs = np.concatenate([np.c_[ring, np.roll(ring, -1)] for ring in rings if len(ring) > 1])
    return dataset_from(x, pairs=pairs, subjects=objects), np.c_[np.cos(turns), np.sin(turns)]


def cars(folder: Path) -> Pairs:
    """Neighbouring views of Cars3D."""
    found = np.load(folder / "factors/cars3d.npz")
    by_size = found["factors"][:, found["factors"].max(0).argsort()]
    return _views(found["x"], by_size[:, 2], by_size[:, 0], by_size[:, 1] * np.pi / 12)


def eth80(folder: Path) -> Pairs:
    """Neighbouring views of ETH-80."""
    found = np.load(folder / "factors/eth80.npz")
    category, number, height, turn = found["factors"].T
    turns = np.deg2rad(found["azimuth_degrees"][turn])
    return _views(found["x"], 10 * category + number, height, turns)


def tilt(folder: Path) -> Pairs:
    """Clips of eight frames, in which a digit tilts by a few degrees at a time."""
    rng, digits = np.random.default_rng(0), bundled_digits()[0][::5]
    steps = rng.normal(0, 8, (len(digits), 8)).cumsum(1)
    degrees = (rng.uniform(-45, 45, (len(digits), 1)) + steps).ravel()
    frames = zip(digits.repeat(8, 0), degrees, strict=True)
    x = np.array([rotate(digit, angle, reshape=False, order=1) for digit, angle in frames])
    return dataset_from(x, sequences=np.arange(len(x)) // 8), degrees[:, None]


def _pictures(file: Path) -> np.ndarray:
    files = open_data(file)
    return make_plan(files, {"data.side": 32, "method.name": "beta-vae"}).inputs.take(files.rows)


def focus(folder: Path) -> Pairs:
    """Three scans of each blood cell, each more or less out of focus."""
    cells = _pictures(folder / "pictures/blood.zip")
    blur = np.random.default_rng(0).uniform(0, 2, 3 * len(cells))
    scans = zip(cells.repeat(3, 0), blur, strict=True)
    x = np.array([gaussian_filter(cell, (0, size, size)) for cell, size in scans])
    return dataset_from(x, sequences=np.arange(len(x)) // 3), blur[:, None]


def zoom(folder: Path) -> Pairs:
    """Clips of four frames, in which a shoe comes nearer or recedes by about 5% at a time."""
    rng, shoes = np.random.default_rng(0), _pictures(folder / "pictures/shoes.zip")
    steps = rng.normal(0, 0.05, (len(shoes), 4)).cumsum(1)
    scales = np.exp(rng.uniform(0, 0.5, (len(shoes), 1)) + steps).ravel()
    middle, x = (np.array(shoes.shape[1:]) - 1) / 2, []
    for shoe, scale in zip(shoes.repeat(4, 0), scales, strict=True):
        factors = np.array([1, scale, scale])
        x.append(affine_transform(shoe, factors, middle * (1 - factors), order=1, mode="nearest"))
    return dataset_from(np.array(x), sequences=np.arange(len(x)) // 4), np.log(scales)[:, None]


def warmth(folder: Path) -> Pairs:
    """Each of ETH-80's photographs with two random white balances, and a little sensor noise."""
    rng, found = np.random.default_rng(0), np.load(folder / "factors/eth80.npz")
    x, objects = found["x"].repeat(2, 0), (found["factors"][:, :2] @ [10, 1]).repeat(2)
    warm = rng.uniform(-0.2, 0.2, (len(x), 1))
    x = x * np.exp(warm * [1, 0, -1])[:, None, None] + rng.normal(0, 2, x.shape)
    pairs = np.arange(len(x)).reshape(-1, 2)
    return dataset_from(x.clip(0, 255).astype(np.uint8), pairs=pairs, subjects=objects), warm


def grain(folder: Path) -> Pairs:
    """Each chest X-ray at two doses, of which the lower is the noisier."""
    rng = np.random.default_rng(0)
    x = np.load(folder / "medical/pneumoniamnist_balanced.npz")["train_images"].repeat(2, 0)
    noise = rng.uniform(0, 20, (len(x), 1))
    x = (x + noise[..., None] * rng.normal(size=x.shape)).clip(0, 255).astype(np.uint8)
    return dataset_from(x, pairs=np.arange(len(x)).reshape(-1, 2)), noise


SETS = {make.__name__: make for make in (exposure, cars, eth80, tilt, focus, zoom, warmth, grain)}


def linear_code(plan: Plan, slow: bool) -> np.ndarray:
    """Ten principal components, or slow feature analysis of them."""
    x, train = plan.inputs.vectors(plan.dataset.rows), plan.split.train
    code = PCA(10, random_state=0).fit(x[train]).transform(x)
    changes = np.subtract(*code[plan.dataset.pairs.within(train).rows.T])
    return code @ eigh(np.cov(changes.T), np.cov(code[train].T))[1] if slow else code


def scores(code: np.ndarray, factor: np.ndarray, plan: Plan) -> dict[str, float]:
    """Held-out R² of 15 neighbours, from the dimensions that do best on other training rows."""
    rng, code = np.random.default_rng(0), code[:, code.std(0) > 0]
    code = (code - code.mean(0)) / code.std(0)
    train, held = (rng.permutation(rows)[:4000] for rows in plan.split)
    fitted, tried = np.array_split(np.sort(train), 2)

    def read(columns: tuple[int, ...], learned: np.ndarray, tested: np.ndarray) -> float:
        model = KNeighborsRegressor(15).fit(code[learned][:, columns], factor[learned])
        return r2_score(factor[tested], model.predict(code[tested][:, columns]))

    every = range(code.shape[1])
    one, two = (
        max(combinations(every, min(n, len(every))), key=lambda some: read(some, fitted, tried))
        for n in (1, 2)
    )
    rest = tuple(set(every) - set(two))
    found = {"one dimension": one, "two": two} | ({"the others": rest} if rest else {})
    return {name: read(columns, train, held) for name, columns in found.items()}


def measured(dataset: Dataset, factor: np.ndarray, method: str, seed: int) -> dict[str, float]:
    plan = make_plan(dataset, NETWORKS.get(method, {}) | {"seed": seed, "training.threads": 1})
    if method not in NETWORKS:
        return scores(linear_code(plan, method == "sfa"), factor, plan)
    encode = fit(plan).encode
    return scores(plan.inputs.vectors(dataset.rows, encode), factor, plan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    for name, known in (("sets", SETS), ("methods", [*NETWORKS, "pca", "sfa"])):
        parser.add_argument(f"--{name}", nargs="*", choices=known, default=list(known))
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    tune_process()
    warnings.simplefilter("ignore")
    for name in asked.sets:
        dataset, factor = SETS[name](asked.data)
        for seed, method in product(asked.seeds, asked.methods):
            if not (file := asked.out / f"{name}_{method}_{seed}.json").exists():
                result = measured(dataset, factor, method, seed)
                file.write_text(json.dumps({"set": name, "method": method} | result))
    results = pandas.DataFrame(json.loads(file.read_text()) for file in asked.out.glob("*.json"))
    each = results.groupby(["set", "method"])
    print(each.agg(lambda values: f"{tables.spread(values.tolist())} ({len(values)})").to_string())


if __name__ == "__main__":
    main()
