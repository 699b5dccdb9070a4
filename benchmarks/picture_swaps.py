"""Whether swaps of pictures keep the class and carry the style, by an independent judge.

    python benchmarks/picture_swaps.py styled-mnist RUN [RUN ...] [--grid swaps.png]
    python benchmarks/picture_swaps.py PACS RUN --probe facebook/dinov2-small microsoft/resnet-50

The judge is a convolutional network, or with --probe linear probes on a backbone's features. It is
trained on the true classes and styles of the run's training pictures, at the size of a swap. Each
swap takes its content from one held-out picture, and its style from one of another class. The
Frechet distance is between the swaps and the pictures that gave the styles, in the judge's last
hidden layer or in the first principal components of the backbone's features.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas
import torch
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unbraid.core.seeds import at_most
from unbraid.figures.sheets import save_sheet
from unbraid.modalities.embedding.format import EmbeddingFormat
from unbraid.modalities.renderer import Renderer
from unbraid.modalities.settings import DataSettings
from unbraid.report.samples import varied_rows
from unbraid.runs.folder import RunFolder
from unbraid.runs.run import Run
from unbraid.scoring.editing import EncodedSamples, paired_swaps, swaps
from unbraid.sources.opening import open_data
from unbraid.splits.splits import Split

SWAPS, JUDGE_STEPS = 5000, 3000
PROBED_SWAPS, PROBE_PICTURES, PROBE_SIDE, COMPONENTS = 1000, 3000, 112, 64
Judge = Callable[[Tensor], tuple]  # from pictures to their features, classes and styles


def trained_judge(x: Tensor, labels: Tensor, styles: Tensor) -> Judge:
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


def probes(name: str, x: Tensor, labels: Tensor, styles: Tensor) -> Judge:
    def features(pictures: Tensor) -> np.ndarray:
        """Cached, as a run's features are."""
        array, rows = (255 * pictures).round().byte().numpy(), np.arange(len(pictures))
        return fitted.inputs(array, keep=True).vectors(rows)[:, seen]

    few = at_most(np.arange(len(x)), PROBE_PICTURES)
    array, split = (255 * x[few]).round().byte().numpy(), Split(np.arange(len(few)), few[:0])
    settings = DataSettings(backbone=name, side=PROBE_SIDE)
    fitted = EmbeddingFormat.fit(array, split, settings, torch.device("cpu"))
    seen = fitted.signal_columns
    known = features(x[few])
    reduced = PCA(COMPONENTS, random_state=0).fit(known)
    linear = LogisticRegression(C=0.02, class_weight="balanced", max_iter=1000)
    heads = [clone(linear).fit(known, y[few]) for y in (labels, styles)]

    def verdicts(pictures: Tensor) -> tuple:
        found = features(pictures)
        said = (torch.from_numpy(head.predict(found)) for head in heads)
        return torch.from_numpy(reduced.transform(found)).double(), *said

    return verdicts


def frechet(a: Tensor, b: Tensor) -> float:
    first, second = a.T.cov(), b.T.cov()
    shared = torch.linalg.eigvals(first @ second).sqrt().real.sum()
    return float((a.mean(0) - b.mean(0)).square().sum() + (first + second).trace() - 2 * shared)


def drawn(run: Run, content: EncodedSamples, style: EncodedSamples) -> dict[str, Tensor]:
    """The run's swaps, and what they are compared with."""
    ours = torch.stack(paired_swaps(run, content, style))
    if run.modality.pretrained:
        (spread, mean), (new_spread, new_mean) = (
            torch.std_mean(side.pictures, (2, 3), keepdim=True) for side in (content, style)
        )
        matched = (content.pictures - mean) / (spread + 1e-3) * new_spread + new_mean
        return {"colours matched": matched.clamp(0, 1), "the run": ours}
    plain = replace(run, networks=replace(run.codes, renderer=Renderer(run.data.format)))
    return {"the VAE's decoder": torch.stack(paired_swaps(plain, content, style)), "the run": ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--probe", nargs="+", default=[], help="backbones to judge with")
    parser.add_argument("--grid", type=Path, help="also draw the first run's swaps into this file")
    given = parser.parse_args()
    data, rows = open_data(given.data), []
    labels = torch.tensor(data.labels.numbers)
    styles = torch.tensor(data.styles.numbers) if data.styles else labels.clone()
    for path in given.runs:
        run = RunFolder(path).load()
        inputs, (train, held) = run.inputs(data), run.split
        if given.grid and not rows:
            shown = EncodedSamples.of(run, inputs, varied_rows(data.only(held), 10))
            save_sheet(swaps(run, shown, shown), given.grid)
        known = torch.stack(inputs.show(train)), labels[train], styles[train]
        real, count = EncodedSamples.of(run, inputs, held), PROBED_SWAPS if given.probe else SWAPS
        pairs = np.random.default_rng(0).integers(len(held), size=(2, 3 * count))
        content, donors = pairs[:, labels[held[pairs[0]]] != labels[held[pairs[1]]]][:, :count]
        candidates = drawn(run, real.rows(content), real.rows(donors))
        wanted = labels[held[content]], styles[held[donors]]
        for name in given.probe or ["convolutional"]:
            judge = probes(name, *known) if given.probe else trained_judge(*known)
            hidden, *of_real = judge(real.pictures)
            # Copying the content is the floor for style, and the judge's ceiling for class.
            verdicts = {"copying": [part[content] for part in (hidden, *of_real)]}
            verdicts |= {drawer: judge(pictures) for drawer, pictures in candidates.items()}
            for drawer, (found, classes, looks) in verdicts.items():
                carried = (looks == wanted[1]).numpy()
                row = {"class kept": (classes == wanted[0]).numpy().mean(), "style": carried.mean()}
                for number, style in enumerate(data.styles.names if data.styles else ()):
                    row[style] = carried[wanted[1] == number].mean()
                row["Frechet"] = frechet(found, hidden[donors])
                rows.append({"judge": name, "drawn by": drawer} | row)
    table = pandas.DataFrame(rows).drop(columns=[] if data.styles else ["style"])
    table = table.groupby(["judge", "drawn by"], sort=False).agg(["mean", "std"])
    print(table.T.dropna(how="all").round(3).to_string())


if __name__ == "__main__":
    main()
