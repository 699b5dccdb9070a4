"""`harmonize` on pictures, beside Reinhard's and Macenko's stain normalisation.

python benchmarks/stain_normalising.py DATA_FOLDER OUT_FOLDER

All three move the pictures to the largest site. unbraid is fitted to half of the slides, or of the
pictures, and the probes see only the others. It also writes a sheet of examples for each set.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from medical_pictures import mitoses
from PIL import Image
from scipy.ndimage import gaussian_gradient_magnitude
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from unbraid.core.grouping import means_by
from unbraid.core.process import tune_process
from unbraid.core.seeds import at_most
from unbraid.data.dataset import Dataset
from unbraid.metrics.classification import recalls
from unbraid.modalities.resnet_weights import perceptual_model
from unbraid.modalities.settings import RESNET
from unbraid.runs.fitting import fit_harmonizer
from unbraid.runs.harmonizing import Harmonized
from unbraid.sources.opening import open_data
from unbraid.splits.splits import units_of
from unbraid.studies import tables

_PER_SITE, _SEEDS = 200, 3
# Reinhard et al. (2001): from RGB to the cones' responses, and from their logarithms to lαβ.
_CONES = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]])
_LAB = np.array([[1, 1, 1], [1, 1, -2], [1, -1, 0]]) / np.sqrt([[3], [6], [2]])


def reinhard(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Gives each of the (N, 3, pixels) pictures the references' mean moments in lαβ."""
    own, new = (_LAB @ np.log(_CONES @ part.clip(1 / 255)) for part in (x, reference))
    own = (own - own.mean(2, keepdims=True)) / own.std(2, keepdims=True)
    own = own * new.std(2, keepdims=True).mean(0) + new.mean((0, 2))[:, None]
    return np.linalg.inv(_CONES) @ np.exp(np.linalg.inv(_LAB) @ own)


def stains(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Macenko et al. (2009): the (3, 2) stains at the extreme angles, and their concentrations."""
    density = -np.log(picture.clip(1 / 255))
    stained = density[:, density.max(0) > 0.15]
    plane = np.linalg.eigh(stained @ stained.T)[1][:, [2, 1]]
    plane[:, 0] *= np.sign(plane[:, 0].sum())
    angles = np.percentile(np.arctan2(*(plane.T @ stained)[::-1]), [1, 99])
    found = plane @ np.array([np.cos(angles), np.sin(angles)])
    found = found[:, np.argsort(-found[0])]  # haematoxylin absorbs more red
    return found, np.linalg.lstsq(found, density)[0]


def macenko(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Draws each picture with the references' median stains and strongest concentrations."""
    vectors, amounts = map(np.array, zip(*map(stains, reference), strict=True))
    top = np.median(np.percentile(amounts, 99, axis=2, keepdims=True), 0)
    own = np.array([stains(picture)[1] for picture in x])
    own *= top / np.percentile(own, 99, axis=2, keepdims=True)
    return np.exp(-np.median(vectors, 0) @ own)


@torch.no_grad()
def features(x: np.ndarray) -> np.ndarray:
    """The means and deviations of the colours, and of three stages of a pretrained ResNet-18."""
    network, rows = perceptual_model(RESNET), []
    for few in torch.from_numpy(x).float().split(50):
        maps = [few, *network(few)]
        rows.append(torch.cat([part for m in maps for part in (m.mean((2, 3)), m.std((2, 3)))], 1))
    found = torch.cat(rows).numpy()
    return (found - found.mean(0)) / (found.std(0) + 1e-4)


def judged(x: np.ndarray, raw: np.ndarray, data: Dataset, seed: int) -> list[float]:
    """How well the site is told, its share of the variance, the class, and the edges' agreement."""
    y, sites = (part.numbers[data.rows] for part in (data.labels, data.styles))
    seen, units = features(x), units_of(data, data.rows)
    within = seen - means_by(seen, sites, sites.max() + 1)[sites]

    def probe(vectors: np.ndarray, truth: np.ndarray, c: float) -> float:
        folds = StratifiedGroupKFold(4, shuffle=True, random_state=seed)
        model = LogisticRegression(C=c, class_weight="balanced")
        return recalls(
            cross_val_predict(model, vectors, truth, groups=units, cv=folds), truth
        ).mean()

    edges = [gaussian_gradient_magnitude(part.mean(1), 1, axes=(1, 2)) for part in (raw, x)]
    agreement = np.mean(
        [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(*edges, strict=True)]
    )
    # The class is read within the sites, or the site's shortcut would count for the raw pictures.
    return [
        probe(seen, sites, 0.1),
        1 - within.var() / seen.var(),
        probe(within, y, 0.01),
        agreement,
    ]


def compared(data: Dataset, seed: int, sheet: Path) -> dict[str, list[float]]:
    """Each method's scores on one random half."""
    units, sites = units_of(data, data.rows), data.styles.numbers
    units = np.unique(units, return_inverse=True)[1]
    fitted = (np.random.default_rng(seed).random(units.max() + 1) < 0.5)[units]
    run, to = fit_harmonizer(data.without(~fitted), {}), np.bincount(sites).argmax()
    each = [np.flatnonzero(~fitted & (sites == site)) for site in np.unique(sites)]
    data = data.only(np.concatenate([at_most(rows, _PER_SITE, seed) for rows in each]))
    found = Harmonized.of(run, data, "default", data.styles.names[to])
    drawn = [(x[0], change[0]) for _, x, change in found.drawn(np.arange(len(data.rows)))]
    raw, change = map(np.array, zip(*drawn, strict=True))
    reference = found.inputs.take(at_most(np.flatnonzero(fitted & (sites == to)), _PER_SITE))
    flat = [part.reshape(len(part), 3, -1) for part in (raw, reference)]
    results = {"raw": raw, "Reinhard": reinhard(*flat), "Macenko": macenko(*flat)}
    results["unbraid"] = raw + change
    results = {k: (255 * x.clip(0, 1)).round().reshape(raw.shape) / 255 for k, x in results.items()}
    shown = np.concatenate(
        [np.flatnonzero(sites[data.rows] == s)[::23][:2] for s in np.unique(sites)]
    )
    rows = [np.hstack(x[shown].transpose(0, 2, 3, 1)) for x in results.values()]
    Image.fromarray((255 * np.vstack(rows)).round().astype(np.uint8)).save(sheet, quality=88)
    return {name: judged(x, raw, data, seed) for name, x in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    tune_process()
    warnings.simplefilter("ignore")
    sets = {"mitoses": mitoses(asked.data), "blood": open_data(asked.data / "pictures/blood.zip")}
    body = []
    for name, data in sets.items():
        data = replace(data, has_sites=True, parts=None)
        runs = [compared(data, seed, asked.out / f"{name}-{seed}.jpg") for seed in range(_SEEDS)]
        for method in runs[0]:
            scores = np.transpose([one[method] for one in runs])
            body.append([name, method, *(tables.spread(values.tolist()) for values in scores)])
    print(tables.as_markdown([["", "", "Site told", "Site's variance", "Class", "Edges"], *body]))


if __name__ == "__main__":
    main()
