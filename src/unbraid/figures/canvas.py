"""Drawing with matplotlib so that users' text stays text, with no global state and no screen."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.figure import Figure

_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "unbraid",
    "font.size": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def canvas(width: float, height: float) -> Iterator[Figure]:
    """Yields an empty figure, of this size in inches, with our style in force."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def rendered(figure: Figure, kind: str = "svg") -> bytes:
    """Renders the figure as a file's bytes, the same at every call."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def caption(text: str, limit: int = 24) -> str:
    """Shortens a text, and takes out the control characters that an SVG may not hold."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return printable if len(printable) <= limit else printable[: limit - 1] + "…"


def colours(count: int) -> np.ndarray:
    """Gives (count, 4) distinct RGBA colours."""
    if count <= 20:
        return matplotlib.colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
    return matplotlib.colormaps["turbo"](np.linspace(0, 1, count))
