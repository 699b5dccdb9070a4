"""Which values of an array of pictures stand for black and for white."""

from typing import Any

import numpy as np

from unbraid.core.errors import warn
from unbraid.core.seeds import at_most

_USUAL_SCALES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0), (0.0, 65535.0))
_BLOCK_VALUES = 2**23


def blocks_of(array: Any, rows: np.ndarray) -> list[np.ndarray]:
    """Cuts the rows into parts that are small enough to hold in memory."""
    size = max(1, _BLOCK_VALUES // int(np.prod(array.shape[1:])))
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def value_range(array: Any, rows: np.ndarray) -> tuple[float, float]:
    """Gives the least and greatest value, which one stray picture in a thousand does not move."""
    extremes = []
    for block in blocks_of(array, at_most(rows, 4000)):
        values = array[block].reshape(len(block), -1)
        extremes.append(np.stack([values.min(1), values.max(1)]).astype(np.float64))
    least, most = np.concatenate(extremes, axis=1)
    low, high = np.quantile(least, 0.001, method="lower"), np.quantile(most, 0.999, method="higher")
    return float(low), float(high)


def usual_scale(least: float, most: float) -> tuple[float, float]:
    """Gives a usual scale if the values fill half of it, and otherwise their own range."""
    for low, high in _USUAL_SCALES:
        if low <= least and most <= high and most - least >= (high - low) / 2:
            return low, high
    return least, most if most > least else least + 1


def scale_in_files(
    low: float, high: float, dtype: np.dtype, from_files: bool
) -> tuple[float, float]:
    """Gives the scale in files' units. Bytes and 16 bits keep theirs; others run black to white."""
    if from_files or (dtype == np.uint8 and high > 1):
        return low, high
    return (low / 257, high / 257) if dtype == np.uint16 and high > 255 else (0.0, 255.0)


def runs_to_one(array: Any, white: float) -> bool:
    """Tells whether these are floats from 0 to 1, as torchvision makes of a higher `white`."""
    if getattr(array, "dtype", np.dtype(int)).kind != "f" or white < 16:
        return False
    least, most = value_range(array, np.arange(len(array)))
    return least >= 0 and most <= 1


def check_scale(array: Any, low: float, high: float) -> None:
    """Warns where new pictures are clearly on another scale than training's."""
    least, most = value_range(array, np.arange(len(array)))
    outside = least < low - 0.2 * (high - low) or most > high + 0.2 * (high - low)
    squeezed = 0 < most - least < 0.1 * (high - low)
    lost_sign = low < -0.05 * (high - low) and least == 0 < most
    if outside or squeezed or lost_sign:
        warn(
            f"These values run from {least:.4g} to {most:.4g}, but the model was trained on the "
            f"scale {low:.4g} to {high:.4g}. Scale them as the training data was."
        )
