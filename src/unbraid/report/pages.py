"""Filling a template. Everything from the user is escaped."""

import base64
from typing import Any, NamedTuple

import jinja2
from PIL import Image

from unbraid._version import __version__
from unbraid.figures.grids import encoded, grid


class Plate(NamedTuple):
    """A picture or a chart, with the sentence that says how to read it."""

    title: str
    caption: str
    source: str


def embedded(picture: Image.Image | bytes) -> str:
    """A data address for a picture, or for the bytes of an SVG."""
    kind, content = (
        ("svg+xml", picture) if isinstance(picture, bytes) else ("png", encoded(picture))
    )
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unbraid.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["strip"] = lambda samples: embedded(grid(samples[None]))
    environment.filters["count"] = "{:,}".format
    return environment.get_template(template).render(version=__version__, **values)
