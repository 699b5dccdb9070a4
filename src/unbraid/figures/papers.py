"""Charts after the CLEAR paper's, each as a PNG."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from unbraid.data.dataset import Categories
from unbraid.figures.canvas import canvas, caption, colours, rendered


def trade_off(
    ours: Mapping[str, Sequence[np.ndarray]], theirs: Mapping[str, Sequence[tuple[float, float]]]
) -> bytes:
    """Each curve has a point for each beta, and each of our points is (runs, 2) ELBO and gMIG."""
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
    """A row for each model: its content's map and its style's, in each column's colours."""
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
