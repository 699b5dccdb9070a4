"""The charts with which the audit and harmonising show a batch effect."""

import math
from collections.abc import Mapping
from itertools import islice

import numpy as np

from unbraid.core.seeds import at_most
from unbraid.figures.canvas import canvas, caption, rendered
from unbraid.figures.charts import DOTS, dots
from unbraid.sites.describing.effect_sizes import Effects
from unbraid.sites.describing.overview import Overview
from unbraid.sites.describing.variables import is_number, levels_of

_MAX_PANELS, _MAX_DOTS = 8, 4000


def principal_components(overview: Overview) -> bytes:
    """Draws each map once for each colouring. Two maps are those before and after."""
    colourings, maps = list(islice(overview.colourings.items(), _MAX_PANELS)), overview.maps
    rows = math.ceil(len(colourings) * len(maps) / 2)
    with canvas(9, 3.1 * rows) as figure:
        for row, (name, values) in enumerate(colourings):
            for column, (places, shares) in enumerate(maps):
                axes = figure.add_subplot(rows, 2, row * len(maps) + column + 1)
                is_last = column == len(maps) - 1
                if is_number(values):
                    shown = axes.scatter(places[:, 0], places[:, 1], 9, values, **DOTS)
                    if is_last:
                        figure.colorbar(shown, axes.inset_axes((1.04, 0.15, 0.03, 0.7)))
                else:
                    dots(axes, places, levels_of(values), legend=is_last)
                when = "By" if len(maps) == 1 else "After, by" if is_last else "Before, by"
                axes.set(title=f"{when} {caption(name)}", xticks=[], yticks=[])
                axes.set(xlabel=f"PC 1 ({shares[0]:.0%})", ylabel=f"PC 2 ({shares[1]:.0%})")
        return rendered(figure)


def effect_sizes(effects: Mapping[str, Effects]) -> bytes:
    """Draws a panel for each variable, with its effects before against those after."""
    shown = list(islice(effects.items(), _MAX_PANELS))
    rows, columns = math.ceil(len(shown) / 3), min(len(shown), 3)
    with canvas(0.3 + 2.9 * columns, 3.1 * rows) as figure:
        for place, (name, one) in enumerate(shown):
            axes = figure.add_subplot(rows, columns, place + 1, aspect="equal")
            few = at_most(np.arange(len(one.before)), _MAX_DOTS)
            axes.scatter(one.before[few], one.after[few], 7, **DOTS)
            limit = 1.05 * np.abs(np.array(one)[:, few]).max()
            axes.axline((0, 0), slope=1, linestyle=":", color="grey", linewidth=1)
            axes.set(xlim=(-limit, limit), ylim=(-limit, limit))
            axes.set(xlabel="before, within the sites", ylabel="after")
            axes.set_title(f"{caption(name)}\nslope {one.slope:.2f}, r {one.correlation:.2f}")
        return rendered(figure)
