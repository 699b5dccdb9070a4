"""Filling a template. Everything from the user is escaped, and only our own script may run."""

import base64
import hashlib
import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from unbraid._version import __version__
from unbraid.data.inputs import Rendered
from unbraid.data.sheet import Sheet
from unbraid.figures.charts import mean_pictures
from unbraid.figures.grids import encoded, grid
from unbraid.report.samples import brief
from unbraid.scoring.audit import Shortcut


def embedded(kind: str, content: bytes) -> str:
    """Turns a picture into a data URL."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _strip(pictures: Sequence[Rendered]) -> str:
    return embedded("jpeg", encoded(grid(Sheet([pictures]), max_side=64), ".jpg"))


def _contrasted(found: Shortcut) -> str:
    return embedded("png", mean_pictures(found.means, found.table.groups, found.box))


def _small_share(share: float) -> str:
    """Gives a percentage with two digits or more, however many columns there are to share it."""
    return f"{share:.{max(1, -1 - math.floor(math.log10(share)))}%}"


def render(template: str, **values: Any) -> str:
    """Fills a template, and gives the page as one string of HTML."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unbraid.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"strip": _strip, "brief": brief, "count": "{:,}".format}
    environment.filters |= {"percent": "{:.0%}".format, "contrasted": _contrasted}
    environment.filters |= {"share": "{:.1%}".format, "small_share": _small_share}
    script = files("unbraid.report").joinpath("templates/explorer.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    values |= {"version": __version__, "embedded": embedded, "script_hash": digest}
    return environment.get_template(template).render(script=Markup(script), **values)
