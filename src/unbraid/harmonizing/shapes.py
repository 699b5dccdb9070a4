"""Giving every site's residuals the same distribution, and not only the same mean.

Each step is invertible, and is shrunk towards doing nothing by how little two halves of the site's
rows agree on it. So sites that differ only by chance are left alone. Shrinking leaves part of a
real difference, though, so where the shapes are known to `differ` a step is taken in full.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unbraid.core.seeds import stream
from unbraid.groups.whitening import principal_axes

AXES, KNOTS = 24, 21
MIN_ROWS, _ENOUGH_ROWS, _HALVINGS = 8, 20, 3
_TAIL = 10.0  # standard deviations beyond the outer quantiles, over which the scale still applies
_MAX_TAIL_GAIN, _WILD = 2.0, 8.0
_PRIOR_ROWS = 3  # the least weight of the common covariance, in rows


@dataclass(frozen=True)
class Shape:
    """A distribution of residuals, in units of their pooled standard deviation.

    Attributes:
        margins: (knots, F) the quantiles of each column.
        mixing: (AXES, AXES) turns the scores on the principal axes to the common covariance.
        scores: (knots, AXES) the quantiles of each score, after that.
    """

    margins: np.ndarray
    mixing: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Common(Shape):
    """The distribution that all sites are brought to, with its unit and (F, AXES) axes."""

    unit: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, parts: Sequence[np.ndarray], knots: int, differ: bool) -> tuple[Self, list[Shape]]:
        """To each site's (N, F) residuals, which may be none. It also gives each site's shape."""
        unit = _deviation(np.vstack(parts))
        unit = np.where(unit > 0, unit, 1.0)
        parts = [part / unit for part in parts]
        margins = _average_quantiles(parts, knots)
        sources = _source_quantiles(parts, margins, differ)
        parts = [_tame(mapped(p, own, margins)) for p, own in zip(parts, sources, strict=True)]
        axes = principal_axes(np.vstack(parts), AXES)[1]
        axes = np.pad(axes, ((0, 0), (0, AXES - axes.shape[1])))
        pooled = np.square(np.vstack(parts) @ axes).mean(0)
        mixings = [_mixing(part @ axes, pooled, differ) for part in parts]
        parts = [part @ axes @ mixing for part, mixing in zip(parts, mixings, strict=True)]
        scores = _average_quantiles(parts, knots)
        shapes = map(Shape, sources, mixings, _source_quantiles(parts, scores, differ))
        return cls(margins, np.eye(AXES), scores, unit, axes), list(shapes)

    def from_site(self, x: np.ndarray, site: Shape) -> np.ndarray:
        """A site's residuals, as they would be in this distribution. Gaps stay."""
        x = mapped(x / self.unit, site.margins, self.margins)
        scores = _tame(x) @ self.axes
        moved = mapped(scores @ site.mixing, site.scores, self.scores)
        return (x + (moved - scores) @ self.axes.T) * self.unit

    def to_site(self, x: np.ndarray, site: Shape) -> np.ndarray:
        """The inverse of `from_site`."""
        scores = _tame(x := x / self.unit) @ self.axes
        moved = mapped(scores, self.scores, site.scores) @ np.linalg.inv(site.mixing)
        return mapped(x + (moved - scores) @ self.axes.T, self.margins, site.margins) * self.unit

    def shape_of(self, x: np.ndarray) -> Shape:
        """That of another site's residuals."""
        (margins,) = _source_quantiles([x := x / self.unit], self.margins)
        scores = _tame(mapped(x, margins, self.margins)) @ self.axes
        # The common variances, from the quantiles, are a little low. The last step makes up for it.
        mixing = _mixing(scores, np.square(self.scores[1:-1]).mean(0))
        return Shape(margins, mixing, *_source_quantiles([scores @ mixing], self.scores))


def mapped(x: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each column, by the rising line through its (knots, F) points. Beyond them it is shifted."""
    moves = target - source
    result = x.copy()
    for column in np.flatnonzero(moves.any(0)):
        result[:, column] += np.interp(x[:, column], source[:, column], moves[:, column])
    return result


def _tame(x: np.ndarray) -> np.ndarray:
    """Without gaps or wild values, which the principal axes would spread over all columns."""
    return np.nan_to_num(x).clip(-_WILD, _WILD)


def _deviation(x: np.ndarray) -> np.ndarray:
    """About 0, which the residuals' mean nearly is."""
    return np.sqrt(np.nansum(np.square(x), 0) / np.maximum((~np.isnan(x)).sum(0), 1))


def _levels(knots: int) -> np.ndarray:
    """Closer together at the ends."""
    return np.sin(np.pi / 2 * (np.arange(knots) + 1)[:, None] / (knots + 1)) ** 2


def _quantiles(x: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Of each column without its gaps, at (knots, 1) or (knots, F) levels."""
    last = np.maximum((~np.isnan(x)).sum(0) - 1, 0)
    place, ordered = (levels * (last + 1) - 0.5).clip(0, last), np.nan_to_num(np.sort(x, 0))
    below, above = (
        np.take_along_axis(ordered, f(place).astype(int), 0) for f in (np.floor, np.ceil)
    )
    return below + (place % 1) * (above - below)


def _scales(x: np.ndarray) -> np.ndarray:
    """Logarithms. A column that is constant or absent gets a small scale, or that of 1."""
    known = (~np.isnan(x)).sum(0)
    return np.log((known * _deviation(x) ** 2 + 0.05) / (known + 0.05)) / 2


def _average_quantiles(parts: Sequence[np.ndarray], knots: int) -> np.ndarray:
    """The sites are pooled at one scale, or their mixture would have heavier tails than any."""
    unit = _deviation(np.vstack(parts)) + 1e-9
    alike = [p / unit * np.exp(-_scales(p / unit) * (len(p) >= MIN_ROWS)) for p in parts]
    inner = _quantiles(np.vstack(alike), _levels(knots)) + 1e-6 * (_levels(knots) - 0.5)
    return np.vstack([inner[:1] - _TAIL, inner, inner[-1:] + _TAIL]) * unit


def _source_quantiles(
    parts: Sequence[np.ndarray], target: np.ndarray, differ: bool = False
) -> list[np.ndarray]:
    """Each site's: the target's, times the site's scale, plus its departure from that shape."""
    inner, unit = target[1:-1], (target[-1] - target[-2]) / _TAIL
    levels, used = _levels(len(inner)), unit > 1e-8

    def overall(x: np.ndarray) -> np.ndarray:
        return np.full(len(unit), _scales(x / unit)[used].sum() / max(1, used.sum())) * used

    def own(x: np.ndarray) -> np.ndarray:
        return _scales(x / unit) * used - overall(x)

    def departure(x: np.ndarray) -> np.ndarray:
        known = (~np.isnan(x)).sum(0)
        edge = 0.5 / np.maximum(known, 1)  # few rows say nothing of the far tails
        reached = levels.clip(edge, 1 - edge)
        place = np.interp(reached, levels[:, 0], np.arange(len(levels)))
        below = np.take_along_axis(inner, place.astype(int), 0)
        expected = below + (place % 1) * (
            np.take_along_axis(inner, np.ceil(place).astype(int), 0) - below
        )
        found = _quantiles(x, reached) * np.exp(-_scales(x / unit))
        return (found - expected) / unit * (used & (known > 1))

    sources = []
    for *logs, bend in zip(
        *(_reliable(f, parts, differ) for f in (overall, own, departure)), strict=True
    ):
        scale = np.exp(sum(logs)) * np.ones(len(unit))
        middle = np.maximum.accumulate(scale * (inner + bend * unit))
        tail = _TAIL * unit * scale.clip(1 / _MAX_TAIL_GAIN)
        sources.append(np.vstack([middle[:1] - tail, middle, middle[-1:] + tail]))
    return sources


def _reliable(
    estimate: Callable[[np.ndarray], np.ndarray], parts: Sequence[np.ndarray], differ: bool
) -> list[np.ndarray]:
    """Each site's estimate, times its split-half reliability."""
    rng, signals, noises = stream(0, "halves"), np.zeros(len(parts)), np.ones(len(parts))
    large = np.array([len(part) >= MIN_ROWS for part in parts])
    for site in np.flatnonzero(large).tolist():
        shuffled = (rng.permutation(parts[site]) for _ in range(_HALVINGS))
        a, b = np.array([[estimate(x[::2]), estimate(x[1::2])] for x in shuffled]).swapaxes(0, 1)
        signals[site], noises[site] = np.mean(a * b), np.mean(np.square(a - b)) / 4
    # The other sites steady the judgement of each, which with few columns is noisy.
    signals = (0.7 * signals + 0.3 * np.median(signals[large] if large.any() else 0)).clip(0)
    sizes = np.array([len(part) for part in parts])
    shares = np.maximum(
        signals / (signals + noises + 1e-30), differ * (sizes / _ENOUGH_ROWS).clip(0, 1)
    )
    return [
        share * estimate(part) if enough else np.zeros(1)
        for part, share, enough in zip(parts, shares, large, strict=True)
    ]


def _mixing(scores: np.ndarray, pooled: np.ndarray, differ: bool = False) -> np.ndarray:
    """The linear map that moves rows least while it gives them the `pooled` variances."""
    mixing, used = np.eye(len(pooled)), pooled > 1e-9
    if len(scores) < MIN_ROWS or not used.any():
        return mixing
    count, root = len(scores), np.sqrt(pooled[used])
    white = scores[:, used] / root
    moments, identity = white.T @ white / count, np.eye(len(root))
    error = (np.square(np.square(white).sum(1)).mean() - np.square(moments).sum()) / count
    share = error / (np.square(moments - identity).sum() + 1e-12)  # Ledoit and Wolf's
    share = np.clip(share**4 if differ else share, _PRIOR_ROWS / count, 1)
    own = (1 - share) * moments + share * identity
    values, vectors = np.linalg.eigh(root[:, None] ** 2 * own * root**2)
    inverse_root = vectors / np.sqrt(values.clip(1e-16 * values[-1])) @ vectors.T
    mixing[np.ix_(used, used)] = root[:, None] * inverse_root * root
    return mixing
