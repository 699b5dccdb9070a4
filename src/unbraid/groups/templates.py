"""Learning the shape of a mark whose place varies a little, and finding it again."""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Caps on time: the rounds of aligning, and the pictures of each kind. The floor after them was
# chosen by judgement.
_ROUNDS, _LEARNED_FROM = 4, 200
_STEADY = 0.03**2  # the least variance of a pixel


class Template(NamedTuple):
    """A mark's (h, w) shape: how marked pictures differ, and their aligned mean and precision."""

    difference: np.ndarray
    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def fit(cls, regions: np.ndarray, marked: np.ndarray, reach: int) -> Self:
        """Learns a mark from (N, H, W) regions. Most `marked` ones hold it, within `reach`."""
        size = tuple(max(2, side - 2 * reach) for side in regions.shape[1:])
        both = [_patches(regions[at][:_LEARNED_FROM], size) for at in (marked, ~marked)]
        aligned = [patches[:, patches.shape[1] // 2] for patches in both]
        for _ in range(_ROUNDS):
            # The others are aligned too, so that what mere chance lines up cancels out.
            difference = aligned[0].mean(0) - aligned[1].mean(0)
            best = (_correlations(patches, difference).argmax(1) for patches in both)
            aligned = [p[np.arange(len(p)), at] for p, at in zip(both, best, strict=True)]
        mean = np.median(aligned[0], 0)
        precision = 1 / (np.median(np.square(aligned[0] - mean), 0) + _STEADY)
        return cls(*(part.reshape(size) for part in (difference, mean, precision)))

    def features(self, regions: np.ndarray) -> np.ndarray:
        """Scores each region's best match in shape, in strength and in tone, as (N, 3)."""
        patches = _patches(regions, self.mean.shape)
        difference, weights = self.difference.ravel(), np.square(self.precision.ravel())
        errors = np.square(patches - self.mean.ravel()) @ (weights / weights.sum())
        best = _correlations(patches, difference).max(1), np.log(errors.min(1) + _STEADY)
        return np.c_[*best, (patches @ (difference - difference.mean())).max(1)]


def _patches(regions: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Gives every window of this size, as (N, places, pixels)."""
    windows = sliding_window_view(regions, size, (1, 2))
    return windows.reshape(len(regions), -1, size[0] * size[1])


def _correlations(patches: np.ndarray, shape: np.ndarray) -> np.ndarray:
    shape = (shape - shape.mean()) / (shape.std() + 1e-9)
    return patches @ shape / len(shape) / np.sqrt(patches.var(2) + _STEADY)
