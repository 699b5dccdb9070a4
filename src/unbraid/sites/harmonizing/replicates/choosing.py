"""Fitting the sites' maps and the unwanted factors, as far as they help on left-out subjects."""

from collections.abc import Callable

import numpy as np
from scipy.stats import chi2

from unbraid.core.grouping import members, numbered
from unbraid.data.dataset import MISSING
from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.model import Map
from unbraid.sites.harmonizing.replicates import site_maps
from unbraid.sites.harmonizing.replicates.directions import Factors, direction_gains
from unbraid.sites.harmonizing.replicates.pairs import Replicates, Scale
from unbraid.sites.harmonizing.replicates.site_maps import Regression, map_gains, mapped_sites

_FOLDS, _MIN_SUBJECTS = 5, 4  # chosen by judgement
_SURE = 1.645  # standard errors of a gain: the customary one-sided 5%
_LEVEL = 0.01  # as for any effect that is kept
_ALONG = 0.01  # the weight of the axes in reading an effect, for one that lies along them
_MAX_KEPT = 16  # directions of signal


def fit_site_maps(rows: Replicates, scale: Scale, share: float | None = None) -> tuple[Map, ...]:
    """Fits a map to each site with enough replicates, if the sites surely distort their subjects.

    A map moves its rows this `share` of the way to the other sites, by default to the mean of all.
    """
    if not any(mapped_sites(rows)):
        return ()
    gains = _left_out(rows, map_gains)
    if not _is_sure(gains[:, place := gains.sum(0).argmax()]):
        return ()
    share, maps = share or 1 - 1 / len(np.unique(rows.paired.sites)), []
    for site, own in mapped_sites(rows):
        fit = Regression.fit(own.means, share * own.apart, own.weights)
        maps.append(_map(site, scale, fit.centre, *fit.factorised(site_maps.PENALTIES[place])))
    return tuple(maps)


def fit_factors(
    rows: Replicates, scale: Scale, signal: Callable[[Map | None], np.ndarray]
) -> tuple[Map, ...]:
    """Gives a map for every site that takes out the unwanted factors, if there surely are some.

    `signal` gives an (R, F) root of the covariance of the effects to keep, as they are estimated
    after a map.
    """
    paired = rows.paired
    if len(np.unique(paired.subjects[paired.apart.any(1)])) < _MIN_SUBJECTS:
        return ()
    gains = _left_out(rows, direction_gains)
    last = gains.sum(0).argmax()
    if not (_is_sure(gains[:, last]) and (factors := Factors.fit(rows)).axes.size):
        return ()
    reader, axes = factors.reader()[:, : last + 1], factors.axes.T[: last + 1]
    if (before := signal(None) / scale.units).any():
        # An effect would leak into the factors, and so into columns that it has not touched. It is
        # best seen without them, unless it goes with a factor by more than chance.
        after = signal(_map(MISSING, scale, 0 * scale.centre, reader, axes)) / scale.units
        follows = _follows(before, reader, rows)
        reader = np.where(follows, _blind_to(before, reader, axes), _blind_to(after, reader, axes))
    return (_map(MISSING, scale, 0 * scale.centre, reader, axes),)


def _follows(signal: np.ndarray, reader: np.ndarray, rows: Replicates) -> np.ndarray:
    shares = np.square(signal @ reader).sum(0) / (rows.z @ reader).var(0).clip(1e-300)
    limit = chi2.isf(_LEVEL / len(shares), np.linalg.matrix_rank(signal))
    return len(np.unique(rows.subjects)) * shares > limit


def _blind_to(signal: np.ndarray, reader: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Changes a reader so that it reads nothing of the signal, by what lies beside the axes."""
    if not signal.any():
        return reader
    effects = components(signal, _MAX_KEPT)[1]
    weights = effects - (1 - _ALONG) * axes.T @ (axes @ effects)
    return reader - weights @ np.linalg.solve(effects.T @ weights, effects.T @ reader)


def _left_out(
    rows: Replicates, gains_of: Callable[[Replicates, Replicates], np.ndarray]
) -> np.ndarray:
    """Gives each paired subject's mean gains, from a fit that has not seen it."""
    travelled = np.isin(rows.subjects, rows.paired.subjects)
    turns = np.where(travelled, numbered(rows.subjects * travelled, travelled), rows.subjects)
    gains, subjects, weights = [], [], []
    for fold in np.unique(turns[rows.complete > 0] % _FOLDS):
        train, test = rows.at(turns % _FOLDS != fold), rows.at(turns % _FOLDS == fold)
        gains.append(gains_of(train, test))
        subjects.append(test.paired.subjects)
        weights.append(test.paired.weights)
    by_subject = members(numbered(np.concatenate(subjects))).toarray() * np.concatenate(weights)
    return np.tensordot(by_subject / by_subject.sum(1, keepdims=True), np.concatenate(gains), 1)


def _is_sure(gains: np.ndarray) -> bool:
    return bool(gains.mean() > _SURE * gains.std(ddof=1) / len(gains) ** 0.5)


def _map(site: int, scale: Scale, centre: np.ndarray, reader: np.ndarray, axes: np.ndarray) -> Map:
    """Turns a map between rows in units of the noise into one for the columns' own."""
    centre = scale.centre + centre * scale.units
    return Map(site, centre, scale.deviations, reader / scale.noise[:, None], axes * scale.units)
