"""Whether swaps of pictures keep the class and carry the style, by an independent judge.

    python benchmarks/picture_swaps.py styled-mnist RUN [RUN ...] [--grid swaps.png]

The judge is a convolutional network, trained on the data's true classes and styles. Each swap takes
its content from one held-out picture, and its style from one of another class. The Frechet distance
is between the swaps and the pictures that gave the styles, in the judge's last hidden layer.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unbraid.evaluation.editing import EncodedSamples, swaps
from unbraid.evaluation.showcase import varied_rows
from unbraid.figures.sheets import save_sheet
from unbraid.modalities.renderer import Renderer
from unbraid.pipeline.sources import open_data
from unbraid.runs.folder import RunFolder

SWAPS, JUDGE_STEPS = 5000, 3000


def trained_judge(x: Tensor, labels: Tensor, styles: Tensor) -> Callable[[Tensor], tuple]:
    torch.manual_seed(0)
    judge = nn.Sequential()
    for inputs, outputs in pairwise([x.shape[1], 24, 48, 64]):
        judge.extend([nn.Conv2d(inputs, outputs, 5, 2, 2), nn.BatchNorm2d(outputs), nn.ReLU()])
    sizes = [int(labels.max()) + 1, int(styles.max()) + 1]
    judge.extend([nn.Flatten(), nn.LazyLinear(128), nn.ReLU(), nn.Linear(128, sum(sizes))])
    judge(x[:2])
    optimiser = torch.optim.AdamW(judge.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=JUDGE_STEPS)
    for rows in torch.randint(len(x), (JUDGE_STEPS, 64)):
        of_class, of_style = judge(x[rows]).split(sizes, 1)
        optimiser.zero_grad()
        (cross_entropy(of_class, labels[rows]) + cross_entropy(of_style, styles[rows])).backward()
        optimiser.step()
        schedule.step()

    @torch.no_grad()
    def verdicts(pictures: Tensor) -> tuple:
        hidden = torch.cat([judge.eval()[:-1](few) for few in pictures.split(256)])
        return hidden.double(), *(part.argmax(1) for part in judge[-1](hidden).split(sizes, 1))

    return verdicts


def frechet(a: Tensor, b: Tensor) -> float:
    first, second = a.T.cov(), b.T.cov()
    shared = torch.linalg.eigvals(first @ second).sqrt().real.sum()
    return float((a.mean(0) - b.mean(0)).square().sum() + (first + second).trace() - 2 * shared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--grid", type=Path, help="also draw the first run's swaps into this file")
    given = parser.parse_args()
    data, runs = open_data(given.data), [RunFolder(path).load() for path in given.runs]
    inputs = runs[0].inputs(data)
    x = torch.cat(list(inputs.chunks(np.arange(len(data.labels.numbers)))))
    labels, styles = torch.tensor(data.labels.numbers), torch.tensor(data.styles.numbers)
    train, held = runs[0].split
    judge, rows = trained_judge(x[train], labels[train], styles[train]), []

    def score(name: str, pictures: Tensor, content: np.ndarray, donors: np.ndarray) -> dict:
        hidden, classes, looks = judge(pictures)
        carried = (looks == styles[donors]).float()
        row = {"class kept": (classes == labels[content]).float().mean(), "style": carried.mean()}
        row |= {
            name: carried[styles[donors] == n].mean() for n, name in enumerate(data.styles.names)
        }
        row = {key: float(value) for key, value in row.items()}
        return row | {"drawn by": name, "Frechet": frechet(hidden, judge(x[donors])[0])}

    rows.append(score("real pictures", x[held], held, held) | {"Frechet": np.nan})
    for run in runs:
        pairs = np.random.default_rng(0).choice(run.split.held_out, (2, 3 * SWAPS))
        content, donors = pairs[:, labels[pairs[0]] != labels[pairs[1]]][:, :SWAPS]
        first, second = (run.encode(x[side]).mean for side in (content, donors))
        code = torch.cat(
            [first[:, : run.config.method.content], second[:, run.config.method.content :]], 1
        )
        drawers = {"the VAE's decoder": replace(run, parts={"renderer": Renderer(run.data.format)})}
        for name, drawer in (
            drawers | ({"refined": run} if run.config.drawing.steps else {})
        ).items():
            rows.append(score(name, torch.stack(drawer.draw(code)), content, donors))
    table = pandas.DataFrame(rows).groupby("drawn by", sort=False).agg(["mean", "std"])
    print(table.T.dropna(how="all").round(3).to_string())
    if given.grid:
        shown = EncodedSamples.of(runs[0], inputs, varied_rows(data.only(held), 10))
        save_sheet(swaps(runs[0], shown, shown), given.grid)


if __name__ == "__main__":
    main()
