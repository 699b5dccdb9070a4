"""Giving a picture another site's colours and sharpness, by spectrum and histogram matching.

A site is taken to be a linear filter and a tone curve. Neither moves a structure or makes one up,
and all of a site's pictures get the same, so that neighbouring tiles still fit together.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import dctn, idctn

from unbraid.core.seeds import stream

_SHARES = (0.001, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.999)  # at which the tone curve bends
_OCTAVES = np.arange(-4, 1)  # the middles of the frequency bands, below the finest
# The largest factor on a band or a range of tones, beyond that on the whole contrast. More made
# grain of blurred blood cells, and cost them 0.015 of their class.
_MAX_GAIN = 2.0
_DITHER = 1e-5
_ROUNDING = 2e-6  # about the variance that storing bytes adds


class _Style(NamedTuple):
    """The (C,) means and deviations, (C, Q) quantiles and (bands, C, C) covariances of pictures."""

    means: np.ndarray
    deviations: np.ndarray
    quantiles: np.ndarray
    covariances: np.ndarray


@dataclass(frozen=True)
class Matching:
    """The matching of (C, H, W) pictures from 0 to 1. Only channels that are `colours` mix."""

    shape: tuple[int, ...]
    colours: bool

    def statistics(self, x: np.ndarray) -> np.ndarray:
        """Gives one picture's style, as numbers that may be averaged and shifted."""
        flat, (left, right) = x.reshape(len(x), -1), self._pairs
        waves = _waves(x - x.mean((1, 2), keepdims=True))
        products = (waves[left] * waves[right]) @ self._bands.T / self._bands.sum(1).clip(1)
        covariances = self._matrices(products.T) + _ROUNDING * np.eye(len(x))
        logs = _applied(lambda values: np.log(values.clip(_ROUNDING)), covariances)[:, left, right]
        quantiles = np.quantile(flat, _SHARES, axis=1).T
        found = np.r_[flat.mean(1), flat.std(1), quantiles.ravel(), logs.ravel()]
        # On a plain ground a quantile is the same in every picture. The harmoniser's model needs
        # noise in every column, and takes a site's constant for one that it did not measure.
        return found + stream(zlib.crc32(x.tobytes()), "dither").uniform(
            -_DITHER, _DITHER, len(found)
        )

    def matched(self, x: np.ndarray, own: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Changes a picture from a site whose mean `statistics` are `own` to one with `new`."""
        source, target = self._style(own), self._style(new)
        contrast = target.deviations / source.deviations
        maps = _transport(source.covariances * np.outer(contrast, contrast), target.covariances)
        waves = _waves(contrast[:, None, None] * (x - source.means[:, None, None]))
        waves = np.einsum("bn,bcn->cn", self._bands, maps @ waves)
        filtered = idctn(waves.reshape(x.shape), axes=(1, 2), norm="ortho")
        quantiles = contrast[:, None] * (source.quantiles - source.means[:, None])
        return np.stack(list(map(_toned, filtered, quantiles, target.quantiles)))

    def _style(self, values: np.ndarray) -> _Style:
        count = self.shape[0]
        means, deviations, quantiles, logs = np.split(
            values, np.cumsum([count, count, count * len(_SHARES)])
        )
        covariances = _applied(np.exp, self._matrices(logs.reshape(len(_OCTAVES), -1)))
        deviations = deviations.clip(np.sqrt(_ROUNDING))
        return _Style(means, deviations, np.sort(quantiles.reshape(count, -1)), covariances)

    def _matrices(self, entries: np.ndarray) -> np.ndarray:
        matrices = np.zeros((len(entries), self.shape[0], self.shape[0]))
        left, right = self._pairs
        matrices[:, left, right] = matrices[:, right, left] = entries
        return matrices

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return (np.triu_indices if self.colours else np.diag_indices)(self.shape[0])

    @cached_property
    def _bands(self) -> np.ndarray:
        """Gives (bands, H * W) weights, which add up to 1 at each frequency."""
        down, across = (np.arange(side) / side for side in self.shape[1:])
        octaves = np.log2(np.hypot(down[:, None], across).clip(1e-3)).ravel()
        peaks = np.eye(len(_OCTAVES))
        return np.array([np.interp(octaves, _OCTAVES, peak) for peak in peaks], np.float32)


def _waves(x: np.ndarray) -> np.ndarray:
    """Gives (C, H * W) cosine coefficients, whose mirrored borders make no ripples."""
    return dctn(x, axes=(1, 2), norm="ortho").reshape(len(x), -1)


def _applied(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    """Applies a function to the eigenvalues of symmetric matrices."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[:, None]) @ vectors.swapaxes(1, 2)


def _transport(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Gives the least changes that turn covariances into others (Pitié and Kokaram, 2007)."""
    inverse = np.linalg.inv(root := _applied(np.sqrt, source))
    maps = (
        inverse @ _applied(lambda values: np.sqrt(values.clip(0)), root @ target @ root) @ inverse
    )
    return _applied(lambda gains: gains.clip(1 / _MAX_GAIN, _MAX_GAIN), maps)


def _toned(plane: np.ndarray, own: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Takes the quantiles `own` towards `new`, by a rising curve that merges no tones."""
    steps = np.diff(new).clip(np.diff(own) / _MAX_GAIN, np.diff(own) * _MAX_GAIN)
    curve, median = np.r_[0, steps.cumsum()], len(own) // 2
    return plane + np.interp(plane, own, curve - curve[median] + new[median] - own)
