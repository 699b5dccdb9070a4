"""Splitting each column into what the class, the covariates and the site explain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import chi2

from unbraid.groups.cell_means import Variances, fit_cells
from unbraid.groups.shifts import means_by
from unbraid.groups.whitening import Whitener
from unbraid.harmonizing.shrinkage import believed, shrunk_shift

_FILLINGS, _ROUNDS, _MIN_FREE_ROWS = 8, 6, 10
_CLEAR = 1e-9  # a p-value over all columns; small, since they are not quite independent
_APART, _PRIOR_VALUES = 0.9, 3
_MAX_OTHERS = 40  # sites, whose shifts show the directions in which sites differ
_INTERACTING = 1.5  # the mean F ratio of class by site, from which each class is treated apart


class Effects(NamedTuple):
    """A row is about `classes[k] + covariates @ slopes + shifts[s, k]`.

    Attributes:
        classes: (K, F).
        slopes: (Q, F).
        overall: (S, F) each site's shift of all classes.
        shifts: (S, K, F) that, and its shift of each class.
        residuals: (N, F) what is left of each row, with NaN for its gaps.
        noise: the covariance of that.
        by_class: the sites change the classes in different ways.
    """

    classes: np.ndarray
    slopes: np.ndarray
    overall: np.ndarray
    shifts: np.ndarray
    residuals: np.ndarray
    noise: Whitener
    by_class: bool


def fit_effects(
    x: np.ndarray, sites: np.ndarray, y: np.ndarray, blocks: Sequence[np.ndarray]
) -> Effects:
    """To (N, F) rows with their site and class numbers, and the blocks of a design matrix."""
    count, kinds, gaps = sites.max() + 1, y.max() + 1, np.isnan(x)
    blocks = [np.eye(kinds)[y], *blocks]
    filled = np.where(gaps, means_by(x, 0 * sites, 1), x)
    for _ in range(_FILLINGS if gaps.any() else 1):
        slopes, plain = _within_sites(filled, sites, blocks, gaps)
        rest = filled - np.hstack(blocks) @ slopes
        shifts = means_by(np.where(gaps, np.nan, rest), sites, count)
        measured = means_by(~gaps, sites, count) > 0
        centre = means_by(np.where(gaps, np.nan, rest), 0 * sites, 1)
        shifts = np.where(measured, shifts - centre, 0)
        filled = np.where(gaps, filled - rest + centre + shifts[sites], x)
    rest, cells = np.where(gaps, np.nan, rest - centre), sites * kinds + y
    within = rest - means_by(rest, cells, count * kinds)[cells]
    filled_cells = len(np.unique(cells))
    if few := len(x) - filled_cells < _MIN_FREE_ROWS:  # the cells' means would explain all
        within = rest - means_by(rest, sites, count)[sites]
    noise = Whitener.fit(
        np.nan_to_num(within), count if few else filled_cells, least=_least(filled)
    )
    overall = _shrunk(shifts, np.bincount(sites), noise)
    between = np.square(means_by(plain, cells, count * kinds)[cells] / noise.spread).sum(0).mean()
    by_class = not few and between > _INTERACTING * (filled_cells - count - kinds + 1) > 0
    # A gap counts as the mean of all classes, or it would give its row's class away.
    with_class = np.nan_to_num(rest - overall[sites] + slopes[y] - slopes[y].mean(0))
    by_class = by_class and _are_apart(noise(with_class), y, cells, kinds)
    classes, shifts = slopes[:kinds] + centre, np.zeros((count, kinds, x.shape[1]))
    if by_class:
        whole = rest + classes[y]
        known = np.where(gaps, classes[y] + overall[sites], whole)
        classes, overall = _by_cells(known, cells, shifts.shape, noise)
        rest = whole - classes[y]
        shifts = _interactions(rest - overall[sites], within, cells, y, shifts.shape, noise)
    shifts += overall[:, None]
    # A column with gaps goes by the values that it has, and not by the sites' sizes.
    values = means_by(~gaps, sites, count) * np.bincount(sites)[:, None]
    trust = np.where(values < np.bincount(sites)[:, None], values / (values + _PRIOR_VALUES), 1)
    overall, shifts = overall * trust, shifts * trust[:, None]
    drift = means_by(np.where(gaps, np.nan, shifts[sites, y]), 0 * y, 1) * gaps.any(0)
    classes, overall, shifts, rest = classes + drift, overall - drift, shifts - drift, rest - drift
    return Effects(
        classes, slopes[kinds:], overall, shifts, rest - shifts[sites, y], noise, by_class
    )


def _are_apart(z: np.ndarray, y: np.ndarray, cells: np.ndarray, kinds: int) -> bool:
    """Whether the nearest cell of its site tells a whitened row's class.

    If not, treating each class in its own way would mostly treat rows as the wrong one.
    """
    right, counts = np.zeros(len(y), bool), np.bincount(cells, minlength=cells.max() + kinds)
    means = means_by(z, cells, len(counts))
    for first in np.unique(cells - y):
        at, own = cells - y == first, slice(first, first + kinds)
        distances = np.where(counts[own] > 0, cdist(z[at], means[own]), np.inf)
        right[at] = distances.argmin(1) == y[at]
    return bool(right.mean() >= _APART)


def _least(x: np.ndarray) -> np.ndarray:
    """The smallest noise that is believed of each column. Less may be mere rounding."""
    return np.maximum(1e-4 * x.std(0), 1e-10 * np.abs(x).max(0))


def _by_cells(
    x: np.ndarray, cells: np.ndarray, shape: tuple[int, ...], noise: Whitener
) -> tuple[np.ndarray, np.ndarray]:
    """The classes' means and the sites' shifts, where a large cell's own effect must not decide."""
    (centre,) = means_by(x, 0 * cells, 1)
    counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape[:2])
    sums = counts[..., None] * noise(means_by(x - centre, cells, counts.size)).reshape(shape)
    variances = fit_cells(counts, sums, Variances(), _ROUNDS).variances
    fit = fit_cells(counts, sums, variances._replace(classes=1e3 * variances.classes))
    average = counts.sum(1) @ fit.sites / counts.sum()
    return noise.inverse(fit.classes + average) + centre, noise.inverse(fit.sites - average)


def _within_sites(
    x: np.ndarray, sites: np.ndarray, blocks: Sequence[np.ndarray], gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The blocks' slopes, from differences within sites alone, and least squares' residuals.

    Slopes are shrunk unless they are clear. Where a covariate differs between sites, the noise in
    its slope would otherwise become a difference between groups that the data never had.
    """
    whole, least = np.hstack(blocks), _least(x)
    centred, x = (part - means_by(part, sites, sites.max() + 1)[sites] for part in (whole, x))
    # Each block is made orthonormal to those before it. `mixes` say how, from the design's columns.
    mixes, start = [np.zeros((whole.shape[1], 0))], 0
    for block in blocks:
        before, own = np.hstack(mixes), np.eye(whole.shape[1])[:, start : start + block.shape[1]]
        own = own - before @ ((centred @ before).T @ (centred @ own))
        _, sizes, axes = np.linalg.svd(centred @ own, full_matrices=False)
        kept = sizes > 1e-6 * np.sqrt(len(x))
        mixes.append(own @ axes[kept].T / sizes[kept])
        start += block.shape[1]
    basis = centred @ np.hstack(mixes)
    plain = x - basis @ (basis.T @ x)
    rows = (~gaps).sum(0)
    # Whitened, or one chance correlation that all columns share would pass for a real effect.
    noise, free = (
        Whitener.fit(plain, least=least),
        np.maximum(rows - sites.max() - 1 - basis.shape[1], 1),
    )
    variance = np.square(noise(plain)).sum(0) / free + 1e-12
    slopes = np.zeros((whole.shape[1], x.shape[1]))
    for mix in (mix for mix in mixes if mix.size):
        found = (centred @ mix).T @ x
        squares = np.square(white := noise(found)).sum(0) / variance / len(x)
        if chi2.sf(squares @ rows, found.size) > _CLEAR:
            found = noise.inverse(white * believed(squares, 1 / rows.clip(1), len(found)))
        slopes += mix @ found
    return slopes, plain


def _shrunk(shifts: np.ndarray, sizes: np.ndarray, noise: Whitener) -> np.ndarray:
    white = noise(shifts)
    shrunk = [
        shrunk_shift(white[site], size, typical(np.delete(white, site, 0), np.delete(sizes, site)))
        for site, size in enumerate(sizes)
    ]
    return noise.inverse(np.array(shrunk))


def typical(white: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The largest sites' whitened shifts, with those of small sites counting for less."""
    largest = np.argsort(-sizes, kind="stable")[:_MAX_OTHERS]
    if not len(largest):
        return white
    weights = 1 / (1 / sizes[largest] + np.square(white).mean())
    return white[largest] * np.sqrt(weights / weights.mean())[:, None]


def _interactions(
    rest: np.ndarray,
    within: np.ndarray,
    cells: np.ndarray,
    y: np.ndarray,
    shape: tuple[int, ...],
    noise: Whitener,
) -> np.ndarray:
    """(S, K, F) what each site does to each class, beyond what it does to all."""
    count = shape[0] * shape[1]
    means, squares = means_by(rest, cells, count), np.square(within / noise.spread)
    sizes = means_by(~np.isnan(rest), cells, count) * np.bincount(cells, minlength=count)[:, None]
    of_class = np.tile(means_by(squares, y, shape[1]), (shape[0], 1))
    variances = (sizes * means_by(squares, cells, count) + of_class) / np.maximum(sizes, 1)
    known = sizes > 0
    means[known] *= believed(
        np.square(means / noise.spread)[known], (variances / sizes.clip(1))[known]
    )
    return means.reshape(shape)
