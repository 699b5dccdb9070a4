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
            mean, spread = (
                np.array([how(runs, 0) for runs in points]).T for how in (np.mean, np.std)
            )
            marker = "o" if len(points) > 1 else "s"
            axes.errorbar(
                mean[0],
                mean[1],
                spread[1],
                spread[0],
                marker=marker,
                markersize=4,
                color=colour,
                label=name,
            )
            if name in theirs:
                axes.plot(
                    *zip(*theirs[name], strict=True), ":", marker="*", color=colour, alpha=0.7
                )
        axes.set(
            xlabel="ELBO",
            ylabel="gMIG",
            title="Beta grows to the right. Dotted: the authors' values",
        )
        axes.grid(alpha=0.25)
        figure.legend(loc="outside right center", frameon=False)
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
                column = columns[title]
                axes.scatter(
                    *planes[part].T, c=colours(len(column.names))[column.numbers], s=4, linewidths=0
                )
                axes.set(xticks=[], yticks=[])
                axes.spines[:].set_visible(False)
        for axes, (part, title) in zip(grid[0], views, strict=True):
            axes.set_title(f"{('Content', 'Style')[part]} code, by {title}")
        places: Any = ("outside lower left", "outside lower right")
        for (title, column), place in zip(columns.items(), places, strict=False):
            marks = [
                Line2D([], [], color=colour, marker="o", linestyle="")
                for colour in colours(len(column.names))
            ]
            names = [
                f" {caption(name, 18)}" for name in column.names
            ]  # a leading underscore would hide it
            figure.legend(
                marks[:20],
                names[:20],
                title=title,
                ncols=5 if title == "class" else 3,
                loc=place,
                frameon=False,
                fontsize=7,
            )
        return rendered(figure, "png")
