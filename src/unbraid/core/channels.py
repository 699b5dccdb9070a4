"""A picture's colours: their usual scaling, and showing any number of channels in them."""

from itertools import cycle, islice

import numpy as np

# The mean and the deviation of each colour, for pixels from 0 to 1.
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_COLOURS = {
    "red": (1.0, 0.0, 0.0),
    "green": (0.0, 1.0, 0.0),
    "blue": (0.0, 0.0, 1.0),
    "magenta": (1.0, 0.0, 1.0),
    "yellow": (1.0, 1.0, 0.0),
    "cyan": (0.0, 1.0, 1.0),
    "orange": (1.0, 0.5, 0.0),
    "violet": (0.5, 0.25, 1.0),
}


def colours_of(channels: int) -> list[str]:
    """Gives the name of each channel's colour in a composite."""
    return ["magenta", "green"] if channels == 2 else list(islice(cycle(_COLOURS), channels))


def palette_of(channels: int) -> np.ndarray:
    """Gives the (C, 3, 1, 1) colours in which the channels add to a composite."""
    return np.array([_COLOURS[name] for name in colours_of(channels)], "f")[..., None, None]


def composite(x: np.ndarray) -> np.ndarray:
    """Makes RGB from (C, H, W). Each channel has a colour, and the brightest shows."""
    if len(x) in (1, 3):
        return np.broadcast_to(x, (3, *x.shape[1:]))
    return (x[:, None] * palette_of(len(x))).max(0)
