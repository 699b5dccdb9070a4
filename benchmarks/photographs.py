"""Whether photographs that are drawn from their codes keep their class, and take their colours.

    python benchmarks/photographs.py DATA RUN [RUN ...] [--sheet sheet.png]

The judges are logistic regressions that learn from the run's training pictures, at the size of a
swap. That of the class sees a ResNet-50's features of the picture in grey, and that of the style a
histogram of colours. Each swap takes its content from one held-out picture and its style from
another. A judge's score on swaps is given as a share of its score on the real pictures.

"In another style" counts only the swaps whose two pictures differ in style.

A walk's midpoint is set beside a cross-fade of the walk's two ends. "Ghosting" is the share of the
pixels in which the ends differ clearly that lie in the middle third between them. A third judge
learns to tell drawn pictures from cross-fades of two, and says how many of each pass as one object.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from unbraid.core.seeds import at_most
from unbraid.data.dataset import Categories, Dataset
from unbraid.modalities.embedding.vision_models import backbone_named
from unbraid.modalities.resizing import resized
from unbraid.runs.folder import RunFolder
from unbraid.runs.run import Run
from unbraid.scoring.editing import EncodedSamples, interpolations, paired_swaps, swaps
from unbraid.sources.opening import open_data

PROBE, PROBE_SIDE, PROBE_PICTURES = "microsoft/resnet-50", 112, 2000
SWAPS, WALKS, BINS = 400, 100, 6
CLEAR_DIFFERENCE = 0.25


@torch.no_grad()
def in_grey(x: Tensor) -> np.ndarray:
    model = backbone_named(PROBE, PROBE_SIDE)
    grey = (resized(few.mean(1, keepdim=True), (PROBE_SIDE,) * 2) for few in x.split(16))
    found = torch.cat([model.vectors(few, *model.preparation()) for few in grey])
    return found[:, : model.widths[0]].numpy()


def histograms(x: Tensor) -> np.ndarray:
    bins = (x.flatten(2) * BINS).long().clamp(0, BINS - 1)
    cells = (bins * BINS ** torch.arange(x.shape[1])[:, None]).sum(1)
    counts = torch.stack([row.bincount(minlength=BINS ** x.shape[1]) for row in cells])
    return (counts / cells.shape[1]).sqrt().numpy()


def judge(x: np.ndarray, y: np.ndarray, inverse_penalty: float = 0.01) -> Callable:
    linear = LogisticRegression(C=inverse_penalty, max_iter=2000)
    return make_pipeline(StandardScaler(), linear).fit(x, y).predict


def ghosting(start: Tensor, middle: Tensor, end: Tensor) -> float:
    a, m, b = (x.mean(1) for x in (start, middle, end))
    way = ((m - a) / (b - a))[(b - a).abs() > CLEAR_DIFFERENCE]
    return float(((way - 0.5).abs() < 1 / 6).float().mean())


def swap_scores(run: Run, data: Dataset, real: EncodedSamples) -> dict[str, float]:
    (train, held), inputs = run.split, run.inputs(data)
    train = at_most(train, PROBE_PICTURES)
    known = torch.from_numpy(np.array(inputs.show(train)))
    content, donors = np.random.default_rng(0).integers(len(held), size=(2, SWAPS))
    drawn = torch.from_numpy(np.array(paired_swaps(run, real.rows(content), real.rows(donors))))
    scores, parts = {}, [("class", in_grey, data.labels, content, 0.01)]
    parts += [("style", histograms, data.styles, donors, 0.1)] if data.styles else []
    for name, features, column, givers, inverse_penalty in parts:
        said = judge(features(known), column.numbers[train], inverse_penalty)
        truth = column.numbers[held[givers]]
        of_real = said(features(real.pictures))[givers] == truth
        scores[f"{name}, real"] = of_real.mean()
        right = said(features(drawn)) == truth
        scores[f"{name}, share"] = right.mean() / scores[f"{name}, real"]
        if data.styles:
            other = np.not_equal(*data.styles.numbers[held[[content, donors]]])
            scores[f"{name}, share in another style"] = right[other].mean() / of_real[other].mean()
    return scores


def walk_scores(run: Run, real: EncodedSamples) -> dict[str, float]:
    first, last = np.random.default_rng(1).integers(len(real.shown), size=(2, 2 * WALKS))
    sheet = interpolations(run, real.rows(first), real.rows(last), "content", 3)
    start, middle, end = torch.from_numpy(np.array(sheet.cells)).unbind(1)
    faded = (start + end) / 2
    known = in_grey(torch.cat([start[:WALKS], faded[:WALKS]]))
    single = judge(known, np.arange(2 * WALKS) < WALKS)
    scores = {"ghosting": ghosting(start, middle, end)}
    for name, pictures in {"an end": start, "midpoint": middle, "cross-fade": faded}.items():
        scores[f"one object, {name}"] = single(in_grey(pictures[WALKS:])).mean()
    return scores


def sheet_of(run: Run, data: Dataset) -> Image.Image:
    """Swaps on the left and walks on the right. The samples are drawn at random."""
    held, inputs = np.random.default_rng(0).permutation(run.split.held_out), run.inputs(data)

    def each_in_turn(column: Categories | None, count: int) -> EncodedSamples:
        kinds = pandas.Series(column.numbers[held] if column else 0 * held)
        order = kinds.groupby(kinds).cumcount().to_numpy().argsort(kind="stable")
        return EncodedSamples.of(run, inputs, held[order[:count]])

    donors, held = each_in_turn(data.styles, 7), held[::-1]
    grid = swaps(run, each_in_turn(data.labels, 6), donors)
    ends = (EncodedSamples.of(run, inputs, rows) for rows in (held[20:27], held[27:34]))
    walks, blank = interpolations(run, *ends, "content", 6), torch.ones_like(grid.top[0])
    left = [[blank, *grid.top], *([a, *b] for a, b in zip(grid.left, grid.cells, strict=True))]
    right = zip(left, walks.left, walks.cells, walks.right, strict=True)
    rows = [torch.cat([*row, blank[..., ::2], a, *way, b], 2) for row, a, way, b in right]
    return Image.fromarray((255 * torch.cat(rows, 1)).round().byte().permute(1, 2, 0).numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--sheet", type=Path, help="draw the first run's pictures, and judge none")
    given = parser.parse_args()
    data, rows = open_data(given.data), {}
    for path in given.runs:
        run = RunFolder(path).load()
        if given.sheet:
            sheet_of(run, data).save(given.sheet, quality=92, subsampling=0)
            return
        real = EncodedSamples.of(run, run.inputs(data), run.split.held_out)
        rows[path] = swap_scores(run, data, real) | walk_scores(run, real)
    table = pandas.DataFrame(rows)
    print(table.assign(mean=table.mean(axis=1), sd=table.std(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
