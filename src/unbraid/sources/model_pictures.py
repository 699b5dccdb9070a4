"""Taking pictures out of what a user's model is given, and handing changed ones back alike."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from unbraid.core.channels import IMAGENET
from unbraid.sources.model_answers import batches_of, is_module

# Chosen by judgement, to leave out signals and sequences. The last is a correlation of neighbours.
_MIN_SIDE, _MAX_ASPECT, _SMOOTH = 8, 2, 0.25


class ModelPictures(NamedTuple):
    """Some pictures as one `array`, and what turns such an array into the model's own input."""

    array: np.ndarray
    as_given: Callable[[np.ndarray], Any]


def pictures_in(model: Any, x: Any, rows: np.ndarray) -> ModelPictures | None:
    """Gives these rising rows, if the samples are pictures of one size that are held in memory."""
    torch, found = sys.modules.get("torch"), None
    if torch and torch.is_tensor(x):
        array = _as_array(x[torch.from_numpy(rows)])
        found = ModelPictures(array, lambda new: torch.from_numpy(new).to(x))
    elif torch and is_module(model) and not isinstance(x, np.ndarray):
        start, parts = 0, []
        for batch in batches_of(torch, x):
            if batch.ndim < 3:
                return None
            parts += [*_as_array(batch)[np.isin(start + np.arange(len(batch)), rows)]]
            start += len(batch)
        found = ModelPictures(np.array(parts), np.asarray) if _are_alike(parts) else None
    elif isinstance(x, np.ndarray):
        found = ModelPictures(np.asarray(x[rows]), np.asarray)
    elif isinstance(x, list | tuple) and _are_alike(parts := [x[row] for row in rows]):
        each = Image.fromarray if isinstance(parts[0], Image.Image) else np.asarray
        found = ModelPictures(np.array(parts), lambda new: [*map(each, new)])
    return found if found and _looks_like_pictures(found.array) else None


def _as_array(tensor: Any) -> np.ndarray:
    return np.asarray((tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True))


def _are_alike(items: list[Any]) -> bool:
    is_plain = (isinstance(x, np.ndarray) or getattr(x, "mode", "") in ("L", "RGB") for x in items)
    return all(is_plain) and len({np.shape(x) for x in items}) == 1


def _looks_like_pictures(array: np.ndarray) -> bool:
    if array.ndim not in (3, 4) or array.dtype.kind not in "uif" or not np.isfinite(array).all():
        return False
    *channels, short, long = sorted(array.shape[1:])
    if channels and not channels[0] == min(array.shape[1::2]) < short:  # a volume
        return False
    if short < _MIN_SIDE or long > _MAX_ASPECT * short:
        return False
    x = array[:32, None] if array.ndim == 3 else array[:32]
    x = np.moveaxis(x, 3, 1) if x.shape[3] < x.shape[1] else x
    x = x - x.mean((2, 3), float, keepdims=True)
    alike = (x[:, :, 1:] * x[:, :, :-1]).sum(), (x[..., 1:] * x[..., :-1]).sum()
    return bool(min(alike) > _SMOOTH * np.square(x).sum())


def normalisation_of(array: np.ndarray) -> tuple[Any, Any]:
    """Gives each colour's black and range under ImageNet's normalisation, or else 0 and 1."""
    if array.ndim != 4 or array.dtype.kind != "f" or min(array.shape[1::2]) != 3:
        return 0, 1
    shape = (2, 3, 1, 1) if array.shape[1] == 3 else (2, 3)
    mean, deviation = np.array(IMAGENET, np.float32).reshape(shape)
    fits = array.min() < -1.01 and np.abs(array * deviation + mean - 0.5).max() <= 0.51
    return (-mean / deviation, 1 / deviation) if fits else (0, 1)


def unnormalised(array: np.ndarray) -> np.ndarray:
    """Takes pictures that fit ImageNet's normalisation back to 0 to 1. Others stay as they are."""
    black, span = normalisation_of(array)
    return ((array - black) / span).clip(0, 1) if np.ndim(span) else array
