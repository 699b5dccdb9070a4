"""Finding a look, or a mark at one place, that some pictures have and that goes with the label.

The classes' own differences mostly come in degrees. A scanner or a marker is there or is not, so it
leaves a gap. And the few pictures that have the other class's look are otherwise like their own.
"""

from collections.abc import Iterator
from types import EllipsisType
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter

from unbraid.core.grouping import centred_by, means_by
from unbraid.groups.gaps import Gap, find_gaps, left_out_fit
from unbraid.groups.templates import Template

# The fewest pictures, and pixels a side, to search. These and the sizes of the features were chosen
# by judgement. `MIN_PER_CLASS` rose from 25 when the top of a six passed for a mark.
MIN_PICTURES, MIN_SIDE = 100, 16
MIN_PER_CLASS = 50  # on average; with fewer, a stroke of the content passes for a mark
_QUANTILES = (0, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1)
_WINDOWS, _PEAKS = (1 / 7, 1 / 4), 2  # shares of the shorter side, and places tried for each
_FAINT = 0.5 / 255  # half a step of an 8-bit picture
_LAYOUT_SIDE, _LAYOUT_AXES = 7, 12  # of the coarse picture that shows the content
# These were set on the pictures that benchmarks/RESULTS.md marks as tuned.
_EXCEPTIONS = 0.017  # with fewer, the gap may be the classes' own
_CLEAR = 9.0  # standard deviations; the classes' own gaps in tone and grain were seldom so wide
_ISOLATED = 2.0  # a mark's edges, against those around it
_ALIKE = 0.8  # the correlation of two ways to sort the pictures
_SURE = 3.0  # standard errors

Box = tuple[int, int, int, int]  # top, left, bottom, right


class Shortcut(NamedTuple):
    """Two kinds of picture. They differ within the `box`, or without one in their whole look."""

    gap: Gap
    box: Box | None = None
    template: Template | None = None

    def assign(self, pictures: np.ndarray) -> np.ndarray:
        """Gives 0 or 1 for each of (N, C, H, W) pictures. Those with a mark get 1."""
        return self.gap.assign(_features(_planes(pictures), *self[1:])).astype(np.int64)


def find_shortcut(pictures: np.ndarray, y: np.ndarray) -> Shortcut | None:
    """Searches (N, C, H, W) pictures from 0 to 1. A mark that also changes the look comes first."""
    planes, y = _planes(pictures), np.unique(y, return_inverse=True)[1]
    mark, look = (_best(found, planes, y) for found in (_marks(planes, y), _looks(planes, y)))
    if mark and look and abs(np.corrcoef(mark.gap.sides, look.gap.sides)[0, 1]) < _ALIKE:
        return max(mark, look, key=lambda one: one.gap.distance)
    return mark or look


def _best(found: Iterator[Shortcut], planes: np.ndarray, y: np.ndarray) -> Shortcut | None:
    ordered = sorted(found, key=lambda one: -one.gap.distance)
    return next((one for one in ordered if not _goes_with_layout(planes[:, 0], y, one)), None)


def _looks(planes: np.ndarray, y: np.ndarray) -> Iterator[Shortcut]:
    gaps = find_gaps(_features(planes), y)
    return (Shortcut(g) for g in gaps if g.exceptions > _EXCEPTIONS or g.distance > _CLEAR)


def _marks(planes: np.ndarray, y: np.ndarray) -> Iterator[Shortcut]:
    edges = np.abs(_detail(planes)).sum(1)
    for box, around, likely in _places(edges, y):
        template = Template.fit(
            planes[:, 0][_within(_widened(box, planes))], likely, _reach(planes)
        )
        is_outer = (np.abs(np.add(box[:2], box[2:]) / edges.shape[1:] - 1) > 0.5).any()
        inner, outer = np.zeros((2, *edges.shape[1:]), bool)
        inner[_within(box)] = outer[_within(around)] = True
        for gap in find_gaps(_features(planes, box, template), y) if (outer & ~inner).any() else ():
            plain, marked = means_by(edges.reshape(len(y), -1), 1 * gap.sides, 2)
            if plain[inner.ravel()].sum() > marked[inner.ravel()].sum():
                plain, marked = marked, plain
                gap = gap._replace(weights=-gap.weights, cut=-gap.cut, sides=~gap.sides)
            own, ring = np.quantile((marked - plain)[inner.ravel()], 0.9), (outer & ~inner).ravel()
            beside = np.quantile(marked[ring], 0.75)
            # Away from the middle, and with exceptions to vouch for it, its ground may be busy.
            # The two kinds must then differ little in the rest of the picture.
            if is_outer and gap.exceptions > _EXCEPTIONS:
                beside = min(beside, np.quantile(np.abs(marked - plain)[~inner.ravel()], 0.97))
            if own > _ISOLATED * (beside + _FAINT):
                yield Shortcut(gap, box, template)


def _places(edges: np.ndarray, y: np.ndarray) -> Iterator[tuple[Box, Box, np.ndarray]]:
    """Yields the places, with surroundings, where the strongest edge nearby tells the class."""
    height, width = edges.shape[1:]
    for share in _WINDOWS:
        side = max(3, round(share * min(height, width))) | 1
        local = maximum_filter(edges, (1, side, side)).reshape(len(y), -1)
        told = means_by(local, y, y.max() + 1)[y].var(0) / (local.var(0) + _FAINT**2)
        told = uniform_filter(told.reshape(height, width), 3)
        for _ in range(_PEAKS):
            i, j = divmod(int(told.argmax()), width)
            box, around = (
                (max(0, i - r), max(0, j - r), min(height, i + r + 1), min(width, j + r + 1))
                for r in (side // 2 + 1, side + 1)
            )
            told[_within(around)] = 0
            usual = means_by(local[:, [i * width + j]], y, y.max() + 1)[:, 0]
            if np.ptp(usual):
                yield box, around, (usual > (usual.max() + usual.min()) / 2)[y]


def _goes_with_layout(grey: np.ndarray, y: np.ndarray, found: Shortcut) -> bool:
    """Tells whether the rest of a picture tells its side within a class. Then that is content."""
    grey, step = grey.copy(), max(1, min(grey.shape[1:]) // _LAYOUT_SIDE)
    if found.box:
        grey[_within(found.box)] = grey.mean((1, 2), keepdims=True)
    coarse = uniform_filter(grey, (1, step, step))[:, step // 2 :: step, step // 2 :: step]
    coarse = coarse.reshape(len(y), -1) - coarse.mean((1, 2))[:, None]
    coarse /= coarse.std(1, keepdims=True) + _FAINT
    basis = np.linalg.svd(coarse - coarse.mean(0), full_matrices=False)[0][:, :_LAYOUT_AXES]
    sides = 1.0 * found.gap.sides
    told, sides = centred_by(np.c_[left_out_fit(basis, sides), sides], y).T
    return bool(told @ sides > _SURE * told.std() * np.linalg.norm(sides) + 1e-9)


def _features(
    planes: np.ndarray, box: Box | None = None, template: Template | None = None
) -> np.ndarray:
    """Gives (N, F) distributions of tones, colours and fine detail, in the box or anywhere."""
    if box and template:
        tones = [_quantiles(x[_within(box)]) for x in (planes, _detail(planes))]
        return np.hstack([*tones, template.features(planes[:, 0][_within(_widened(box, planes))])])
    grey = planes[:, :1]
    scales = np.diff(np.diff(grey, 2, 2), 2, 3), _detail(grey, 3), _detail(grey, 7)
    sizes = np.hstack([_quantiles(np.abs(part), _QUANTILES[3:-1]) for part in scales])
    return np.hstack([_quantiles(planes), np.log(sizes + _FAINT)])


def _reach(planes: np.ndarray) -> int:
    """Says how far a mark may lie from its usual place."""
    return min(planes.shape[2:]) // 14


def _widened(box: Box, planes: np.ndarray) -> Box:
    reach = _reach(planes)
    return max(0, box[0] - reach), max(0, box[1] - reach), box[2] + reach, box[3] + reach


def _planes(pictures: np.ndarray) -> np.ndarray:
    """Gives planes of grey, and then of the differences between the channels."""
    return np.concatenate([pictures.mean(1, keepdims=True), np.diff(pictures[:, :3], axis=1)], 1)


def _detail(planes: np.ndarray, size: int = 0) -> np.ndarray:
    """Takes the local mean from the planes, by default over a ninth of the side."""
    size = size or max(3, min(planes.shape[2:]) // 9)
    return planes - uniform_filter(planes, (1, 1, size, size))


def _quantiles(planes: np.ndarray, levels: tuple[float, ...] = _QUANTILES) -> np.ndarray:
    return np.hstack(list(np.quantile(planes.reshape(*planes.shape[:2], -1), levels, axis=2)))


def _within(box: Box) -> tuple[EllipsisType, slice, slice]:
    return ..., slice(box[0], box[2]), slice(box[1], box[3])
