"""SW-VAE's steadiness on easy data: grids of flat coloured discs, each drawn in its own way.

python benchmarks/discs.py --grids 21 22 23 24 25

The factors are two positions, the radius, the hue and the background. A grid's number is the seed
of its training, and decides how many levels each has, how far they range, and the background.
"""

import argparse
import colorsys

import numpy as np
import pandas

from unbraid.core.process import tune_process
from unbraid.data.dataset import Dataset
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.scoring.evaluation import evaluate
from unbraid.sources.in_memory import dataset_from

SIDE = 32


def discs(number: int) -> Dataset:
    rng = np.random.default_rng(number)
    sizes = rng.integers([4, 4, 2, 3, 2], [11, 11, 6, 9, 6])
    factors = np.indices(sizes).reshape(5, -1).T
    across, down, size, _, shade = (factors / (sizes - 1)).T[..., None, None]
    margin, least, growth = rng.uniform([0.2, 0.07, 0.05], [0.3, 0.12, 0.11])
    places = ((np.arange(SIDE) + 0.5) / SIDE - margin) / (1 - 2 * margin)
    distance = np.hypot(places - across, places[:, None] - down) * (1 - 2 * margin)
    inside = (SIDE * (least + growth * size - distance) + 0.5).clip(0, 1)[..., None]
    inside = inside.round() if rng.random() < 0.5 else inside
    hues = np.array([colorsys.hsv_to_rgb(n / sizes[3], 0.9, 1) for n in range(sizes[3])])
    tints = np.array([colorsys.hsv_to_rgb(n / sizes[4], 0.5, 0.4) for n in range(sizes[4])])
    grey = shade[..., None] * rng.uniform(0.3, 0.7)
    background = tints[factors[:, 4], None, None] if number % 3 == 2 else grey
    x = inside * hues[factors[:, 3], None, None] + (1 - inside) * background
    return dataset_from((255 * x).round().astype(np.uint8), factors=factors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grids", nargs="+", type=int, default=[21, 22, 23, 24, 25])
    asked, rows = parser.parse_args(), {}
    tune_process()
    for grid in asked.grids:
        run = fit(make_plan(discs(grid), {"seed": grid, "training.threads": 1}))
        rows[grid] = evaluate(run).scores
    print(pandas.DataFrame(rows).T.rename_axis("grid").round(3).to_string())


if __name__ == "__main__":
    main()
