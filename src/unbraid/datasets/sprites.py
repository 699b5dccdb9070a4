"""The whole dSprites grid, drawn on demand from outlines fitted to the real pictures."""

import math

import numpy as np

SIZES = {"shape": 3, "scale": 6, "orientation": 40, "x": 32, "y": 32}
_SIDE = 64
_WINDOW = 29  # holds the square's diagonal, 27.2 pixels, wherever the origin falls


class Sprites:
    """A stand-in for the official (737280, 64, 64) array of 0s and 1s. It draws a list of rows."""

    dtype = np.dtype(np.uint8)
    shape = (math.prod(SIZES.values()), _SIDE, _SIDE)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        shape, size, turn, column, row = np.unravel_index(rows, tuple(SIZES.values()))
        # The origin lies at 16 + 32 i / 31, so a window that starts at 2 + i holds the shape.
        pixels = np.arange(_WINDOW) + 2.5 - 16
        across = (pixels - column[:, None] / 31).astype(np.float32)[:, None, :]
        down = (pixels - row[:, None] / 31).astype(np.float32)[:, :, None]
        angle, scale = 2 * np.pi * turn / 39, 0.5 + 0.1 * size
        cos, sin = ((f(angle) / scale).astype(np.float32)[:, None, None] for f in (np.cos, np.sin))
        x, y = np.abs(cos * across - sin * down), sin * across + cos * down
        inside = np.empty(x.shape, bool)
        for number, outline in enumerate((_square, _ellipse, _heart)):
            inside[shape == number] = outline(x[shape == number], y[shape == number])
        pictures = np.zeros((len(rows), _SIDE, _SIDE), np.uint8)
        for picture, window, top, left in zip(pictures, inside, row + 2, column + 2, strict=True):
            picture[top : top + _WINDOW, left : left + _WINDOW] = window
        return pictures


# Each outline is symmetric, so it is given |x|.
def _square(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.maximum(x, np.abs(y)) < 9.6


def _ellipse(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.square(x / 12.8) + np.square(y / 7.2) < 1


def _heart(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Marks the heart. x = 9.6 sin^3 t gives cos t, whose two signs give the top and the bottom."""
    inside = (x < 9.6) & (np.abs(y) < 9.9)
    square = 1 - np.square(np.cbrt(x[inside] / 9.6))  # cos^2 t
    # 13 cos t - 5 cos 2t - 2 cos 3t - cos 4t, split into its even and odd powers of cos t
    even, odd = 4 - 2 * square - 8 * np.square(square), np.sqrt(square) * (19 - 8 * square)
    inside[inside] = np.abs((y[inside] + 1.44) / -0.662 - even) < odd
    return inside
