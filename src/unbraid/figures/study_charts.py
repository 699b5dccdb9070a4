"""The charts of a study, each as a PNG: box plots, and two after the CLEAR paper's."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from unbraid.data.dataset import Categories
from unbraid.figures.canvas import canvas, caption, colours, rendered

# For each score: (condition, method) to its values.
Panels = Mapping[str, Mapping[tuple[str, str], Sequence[float]]]


def box_plots(
    panels: Panels,
    title: str,
    level: float | None = None,
    marks: Mapping[str, Mapping[str, float]] | None = None,
) -> bytes:
    """Draws a panel for each score, a cluster for each condition and a box for each method.

    `marks` has, for some methods and scores, a value to set a star at.
    """
    marks = marks or {}
    keys = [key for boxes in panels.values() for key in boxes]
    conditions, methods = (list(dict.fromkeys(part)) for part in zip(*keys, strict=True))
    palette, columns = colours(len(methods)), min(3, len(panels))
    rows, width = math.ceil(len(panels) / columns), 0.8 / len(methods)
    height = 2.8 * rows + 0.5 + 0.2 * math.ceil(len(methods) / 4)
    plain: dict[str, Any] = {"widths": 0.85 * width, "showfliers": False, "patch_artist": True}
    with canvas(max(7, 3.8 * columns), height) as figure:
        for number, (score, boxes) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, number)
            for (condition, method), values in boxes.items():
                colour = palette[methods.index(method)]
                place = conditions.index(condition) - 0.4 + width * (methods.index(method) + 0.5)
                box, line = {"facecolor": (*colour[:3], 0.35), "edgecolor": colour}, {"c": colour}
                axes.boxplot([values], positions=[place], boxprops=box, medianprops=line, **plain)
                axes.plot(np.full(len(values), place), values, ".", color=colour, markersize=4)
                if score in marks.get(method, {}):
                    axes.plot(place, marks[method][score], "*", color="black", markersize=6)
            if level is not None:
                axes.axhline(level, color="grey", linestyle=":", linewidth=1)
            axes.set_xticks(range(len(conditions)), conditions)
            axes.set(title=score.replace("_", " "), xlim=(-0.5, len(conditions) - 0.5))
            axes.grid(axis="y", alpha=0.25)
        patches = [Patch(color=colour) for colour in palette]
        names = [caption(method, 40) for method in methods]
        figure.legend(patches, names, loc="outside lower center", ncols=min(4, len(methods)))
        figure.suptitle(caption(title, 90))
        return rendered(figure, "png")


def trade_off(
    ours: Mapping[str, Sequence[np.ndarray]], theirs: Mapping[str, Sequence[tuple[float, float]]]
) -> bytes:
    """Draws gMIG against ELBO, with a point for each beta. Each of ours is (runs, 2) ELBO, gMIG."""
    with canvas(9, 4.8) as figure:
        axes = figure.subplots()
        for (name, points), colour in zip(ours.items(), colours(len(ours)), strict=True):
            (x, y), (dx, dy) = (np.array([f(p, 0) for p in points]).T for f in (np.mean, np.std))
            marker = "o" if len(points) > 1 else "s"
            axes.errorbar(x, y, dy, dx, marker=marker, markersize=4, color=colour, label=name)
            if name in theirs:
                axes.plot(*np.transpose(theirs[name]), ":", marker="*", color=colour, alpha=0.7)
        title = "Beta grows to the right. Dotted: the authors' values"
        axes.set(xlabel="ELBO", ylabel="gMIG", title=title)
        axes.grid(alpha=0.25)
        figure.legend(loc="outside right center")
        return rendered(figure, "png")


def code_maps(
    models: Sequence[tuple[str, Sequence[np.ndarray]]], columns: Mapping[str, Categories]
) -> bytes:
    """Draws a row for each model: its content's map and its style's, in each column's colours."""
    views = [(part, title) for title in columns for part in (0, 1)]
    with canvas(2.6 * len(views), 2.4 * len(models) + 0.8) as figure:
        grid = figure.subplots(len(models), len(views), squeeze=False)
        for row, (name, planes) in zip(grid, models, strict=True):
            row[0].set_ylabel(name)
            for axes, (part, title) in zip(row, views, strict=True):
                dots = colours(len(columns[title].names))[columns[title].numbers]
                axes.scatter(*planes[part].T, c=dots, s=4, linewidths=0)
                axes.set(xticks=[], yticks=[])
                axes.spines[:].set_visible(False)
        for axes, (part, title) in zip(grid[0], views, strict=True):
            axes.set_title(f"{('Content', 'Style')[part]} code, by {title}")
        places: Any = ("outside lower left", "outside lower right")
        for (title, column), place in zip(columns.items(), places, strict=False):
            palette, across = colours(len(column.names))[:20], 5 if title == "class" else 3
            marks = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in palette]
            names = [f" {caption(name, 18)}" for name in column.names[:20]]  # "_" first hides one
            figure.legend(marks, names, title=title, ncols=across, loc=place, fontsize=7)
        return rendered(figure, "png")
