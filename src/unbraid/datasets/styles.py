"""The styles given to digits: six from MNIST-C (Mu and Gilmer, 2019) and seven colours.

Each takes pictures (N, 28, 28) on the scale 0 to 255 and returns float32 on that scale, unrounded.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

SIDE = 28
Style = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def identity(digits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Leaves the digits as they are."""
    return digits.astype(np.float32)


def stripe(digits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Inverts the digits, but for the middle columns."""
    styled = 255 - digits.astype(np.float32)
    styled[..., 7:21] = digits[..., 7:21]
    return styled


@cache
def zigzag_ink(start_row: int, drop: int) -> np.ndarray:
    """Draws the (28, 28) overlay, on the scale 0 to 1, whose axis falls by `drop` rows."""
    length, angle = np.hypot(23, drop), np.arctan(drop / 23)
    along = np.array([0, 2, 6, 10, 14, 18, 22, length])
    across = np.array([0, 2, -2, 2, -2, 2, -2, -1 / (length - 20)])
    columns = 2 + along * np.cos(angle) - across * np.sin(angle)
    rows = start_row + along * np.sin(angle) + across * np.cos(angle)
    ink = np.zeros((SIDE, SIDE))
    for (left, top), (right, bottom) in pairwise(zip(columns, rows, strict=True)):
        inked = np.arange(int(np.floor(left)), int(np.ceil(right)))
        line = top + (inked - left) * (bottom - top) / (right - left)
        nearness = 1 - np.abs(np.arange(SIDE)[:, None] - line) / 2.3
        ink[:, inked] += 1 + np.log(np.maximum(nearness, 1 / np.e))
    return ink.astype(np.float32)


def zigzag(digits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws a zigzag line across each digit, at a random height and slope."""
    styled = digits.astype(np.float32)
    for digit in styled:
        digit += 255 * zigzag_ink(int(rng.integers(27)), int(rng.integers(-5, 5)))
    return np.minimum(styled, 255)


def canny_edges(digits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keeps only the digits' outlines."""
    from skimage.feature import canny

    edges = np.zeros(digits.shape, np.float32)
    for row, digit in enumerate(digits):
        edges[row] = canny(digit / 255)
    return 255 * edges


def scale(digits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shrinks the digits to half their size."""
    styled = np.zeros(digits.shape, np.float32)
    styled[:, 7:21, 7:21] = digits.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4))
    return styled


def brightness(digits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Puts the digits on grey in place of black."""
    return np.minimum(digits.astype(np.float32) + 127.5, 255)


def _colour(*channels: int) -> Style:
    return lambda digits, rng: digits[..., None] * np.array(channels, np.float32)


CORRUPTIONS: dict[str, Style] = {
    style.__name__: style for style in (identity, stripe, zigzag, canny_edges, scale, brightness)
}
# How often the CLEAR authors draw each corruption in their gMIG experiment.
CORRUPTION_SHARES = (0.15, 0.20, 0.25, 0.10, 0.10, 0.20)

COLOURS: dict[str, Style] = {
    "red": _colour(1, 0, 0),
    "green": _colour(0, 1, 0),
    "blue": _colour(0, 0, 1),
    "yellow": _colour(1, 1, 0),
    "cyan": _colour(0, 1, 1),
    "magenta": _colour(1, 0, 1),
    "white": _colour(1, 1, 1),
}
