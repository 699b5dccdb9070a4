"""Small data sets with a known structure."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material is absent")
QUICK = {"training.steps": 6, "training.batch_size": 16, "classifier.steps": 6, "network.width": 4}


def flags(settings=QUICK):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def bars(count=120, size=(12, 12), tangled=False, seed=0):
    """Pictures, classes and styles. The class is where a bar lies, and the style is the ground."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    style = (y + rng.integers(2 if tangled else 3, size=count)) % 3
    x = rng.normal(0, 4, (count, *size)) + np.array([10, 70, 130])[style, None, None]
    for picture, label in zip(x, y, strict=True):
        row = (label + 1) * size[0] // 4
        picture[row - 1 : row + 1, 2:-2] += 115
    return x.clip(0, 255).astype(np.uint8), y, style


def dots(sizes=(3, 4, 4)):
    """A complete grid of brightness, row and column."""
    factors = np.indices(sizes).reshape(3, -1).T
    x = np.zeros((len(factors), 12, 12), np.float32)
    for picture, (tone, row, column) in zip(x, factors, strict=True):
        picture[2 + 2 * row : 4 + 2 * row, 2 + 2 * column : 4 + 2 * column] = (tone + 1) / sizes[0]
    return x, factors


def write_pictures(root, names, pictures=None):
    pictures = bars(len(names))[0] if pictures is None else pictures
    for name, picture in zip(names, pictures, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(root / name)
    return root


def class_folders(root, classes=("ant", "bee", "cow"), count=60):
    x, y, _ = bars(count)
    return write_pictures(root, [f"{classes[label]}/{n:03}.png" for n, label in enumerate(y)], x)


def saved(path, **arrays):
    np.savez(path, **arrays)
    return path
