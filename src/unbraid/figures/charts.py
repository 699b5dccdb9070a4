"""The report's charts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import Categories
from unbraid.figures.canvas import canvas, caption, colours, rendered
from unbraid.metrics.classification import reliability

_MAX_POINTS, _MAX_LEGEND = 400, 30
DOTS: dict[str, Any] = {"linewidths": 0, "alpha": 0.85, "rasterized": True}


def curves(history: Sequence[Mapping[str, float]]) -> bytes:
    """Draws a panel for each term of the loss, over the steps."""
    names = [name for name in history[0] if name != "step"]
    parts = np.array_split(np.arange(len(history)), min(len(history), _MAX_POINTS))
    table = np.array([[row[name] for name in ("step", *names)] for row in history])
    steps, *terms = np.stack([table[part].mean(0) for part in parts]).T
    with canvas(2.3 * max(2, len(names)), 2.2) as figure:
        panels = figure.subplots(1, len(names), squeeze=False)[0]
        for axes, name, values in zip(panels, names, terms, strict=True):
            axes.plot(steps, values, linewidth=1, marker="." if len(steps) < 10 else "")
            settled = values[len(values) // 20 :]  # the first steps would flatten the rest
            if (margin := 0.1 * np.ptp(settled)) > 0:
                axes.set_ylim(settled.min() - margin, settled.max() + margin)
            axes.set(title=name.replace("_", " "), xlabel="step")
            axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        return rendered(figure)


def information_map(matrix: np.ndarray, factors: Sequence[str]) -> bytes:
    """Draws a heat map of a (dimensions, factors) `matrix`, whose values are from 0 to 1."""
    with canvas(min(11, 2.2 + 0.45 * len(matrix)), 0.9 + 0.36 * len(factors)) as figure:
        axes = figure.subplots()
        axes.imshow(matrix.T, vmin=0, vmax=1, cmap="Blues", aspect="auto", interpolation="none")
        axes.set_yticks(range(len(factors)), [caption(name) for name in factors])
        axes.set_xticks(range(0, len(matrix), math.ceil(len(matrix) / 20)))
        axes.set_xlabel("dimension")
        for (x, y), value in np.ndenumerate(matrix if len(matrix) <= 20 else []):
            if value >= 0.05:
                colour = "white" if value > 0.55 else "black"
                axes.text(x, y, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=7)
        return rendered(figure)


def roc_and_calibration(probabilities: np.ndarray, y: np.ndarray, names: Sequence[str]) -> bytes:
    """Draws each class's ROC curve, and beside it accuracy against confidence."""
    with canvas(7.5, 3.1) as figure:
        roc, calibration = figure.subplots(1, 2)
        present = np.unique(y)[:20]
        for k, colour in zip(present, colours(len(present)), strict=True):
            false, true, _ = roc_curve(y == k, probabilities[:, k].round(3))
            roc.plot(false, true, color=colour, linewidth=1.2, label=f" {caption(names[k], 16)}")
        if len(present) <= 10:
            roc.legend(fontsize=7, loc="lower right")
        roc.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
        weight, confidence, accuracy = reliability(probabilities, y).T
        calibration.scatter(confidence, accuracy, 10 + 300 * weight, alpha=0.8, clip_on=False)
        calibration.set(title="Calibration", xlabel="confidence", ylabel="accuracy")
        for axes in (roc, calibration):
            axes.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
        return rendered(figure)


def by_site(sites: Sequence[str], scores: Mapping[str, Sequence[float]], measure: str) -> bytes:
    """Draws a row for each site, with a mark for each model's score there."""
    with canvas(7, 1.2 + 0.28 * len(sites)) as figure:
        axes = figure.subplots()
        for (name, values), marker in zip(scores.items(), "oxs^v", strict=False):
            axes.plot(values, range(len(sites)), marker, label=name, fillstyle="none")
        axes.set_yticks(range(len(sites)), [caption(site) for site in sites])
        axes.set(xlabel=measure, ylim=(len(sites) - 0.5, -0.5))
        axes.grid(axis="y", alpha=0.25)
        figure.legend(loc="outside upper center", ncols=len(scores))
        return rendered(figure)


def predicted_and_true(
    predicted: np.ndarray, true: np.ndarray, sites: Categories | None, name: str
) -> bytes:
    """Draws a dot for each sample, in the colour of its site."""
    few = at_most(np.arange(len(true)), 3 * _MAX_POINTS)
    with canvas(6.5, 4) as figure:
        axes = figure.subplots()
        dots(axes, np.c_[true, predicted][few], sites and sites[few], legend=True)
        axes.axline((true.mean(),) * 2, slope=1, linestyle=":", color="grey", linewidth=1)
        axes.set(xlabel=caption(name), ylabel="predicted")
        return rendered(figure)


def dots(axes: Any, points: np.ndarray, categories: Categories | None, legend: bool) -> None:
    """Draws the points in a shuffled order, so that no colour covers the others."""
    categories = categories or Categories(np.zeros(len(points), int), ("",))
    categories = categories.matched_to(categories.present)
    order = stream(0, "dots").permutation(len(points))
    palette = np.vstack([colours(len(categories.names)), [0.7, 0.7, 0.7, 1]])
    axes.scatter(*points[order].T, 9, palette[categories.numbers[order]], **DOTS)
    if legend and 1 < len(categories.names) <= _MAX_LEGEND:
        for name, colour in zip(categories.names, palette, strict=False):
            axes.scatter([], [], 20, [colour], label=f" {caption(name or 'new data', 18)}")
        columns = 1 + len(categories.names) // 16
        axes.legend(
            fontsize=7, loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns, handletextpad=0
        )


def mean_pictures(
    means: Sequence[np.ndarray], names: Sequence[str], box: Sequence[float] | None
) -> bytes:
    """Draws two (C, H, W) pictures and their difference as a PNG. `box` is in shares of a side."""
    shown = [part.transpose(1, 2, 0) if len(part) == 3 else part.mean(0) for part in means]
    apart = np.abs(means[1] - means[0]).mean(0)
    titles = (*(f"mean of {name}" for name in names), "where they differ")
    with canvas(6, 2.3) as figure:
        for n, axes in enumerate(figure.subplots(1, 3)):
            picture, scale, top = (apart, "magma", None) if n == 2 else (shown[n], "gray", 1)
            axes.imshow(picture.clip(0, 1), scale, vmin=0, vmax=top)
            axes.set(title=titles[n], xticks=[], yticks=[])
            if box:
                corner, size = (box[1], 1 - box[2]), (box[3] - box[1], box[2] - box[0])
                frame = Rectangle(corner, *size, transform=axes.transAxes, fill=False)
                axes.add_patch(frame).set(edgecolor="cyan", linewidth=2)
        return rendered(figure, "png")
