"""Shortcuts to plant in pictures, for `audit_verdicts.py`. Each takes (N, H, W, C) from 0 to 1."""

import numpy as np
from scipy.ndimage import gaussian_filter


def darker(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return x**1.8 + rng.normal(0, 0.03, x.shape)


def dimmer(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 0.7 * x


def grain(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return x + rng.normal(0, 0.05, x.shape)


def blur(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return gaussian_filter(x, np.array([0, 1, 1, 0]) * x.shape[1] / 28)


def _stamped(x: np.ndarray, rng: np.random.Generator, mask: np.ndarray, tone: float) -> np.ndarray:
    """Near the top left corner, and not always at the same place."""
    x, unit = x.copy(), x.shape[1] // 28
    mask = np.kron(mask, np.ones((unit, unit))) > 0
    for picture, (top, left) in zip(x, rng.integers(unit, 4 * unit, (len(x), 2)), strict=True):
        picture[top : top + len(mask), left : left + mask.shape[1]][mask] = tone
    return x


def letter(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _stamped(x, rng, np.array([[1, 0, 0]] * 3 + [[1, 1, 1]]), 1)


def spot(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Black, and half way down the right edge."""
    half = x.shape[1] * 2 // 5
    return np.roll(_stamped(np.roll(x[:, :, ::-1], -half, 1), rng, np.ones((3, 3)), 0), half, 1)[
        :, :, ::-1
    ]


def ruler(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A dotted line along the bottom."""
    return _stamped(x[:, ::-1], rng, np.array([[1, 0] * 10]), 1)[:, ::-1]


SHORTCUTS = {one.__name__: one for one in (darker, dimmer, grain, blur, letter, spot, ruler)}
