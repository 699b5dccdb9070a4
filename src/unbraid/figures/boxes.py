"""Box plots of a study."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from unbraid.figures.canvas import canvas, caption, colours, rendered

# For each score: (condition, method) to its values.
Panels = Mapping[str, Mapping[tuple[str, str], Sequence[float]]]


def box_plots(
    panels: Panels,
    title: str,
    level: float | None = None,
    marks: Mapping[str, Mapping[str, float]] | None = None,
) -> bytes:
    """A PNG with a panel for each score, a cluster for each condition and a box for each method.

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
