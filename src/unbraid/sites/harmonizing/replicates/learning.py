"""Adding to a fitted harmoniser what replicates show, and joining a new site through them."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from unbraid.core.grouping import means_by, members, numbered
from unbraid.sites.harmonizing.fitting import fit_model
from unbraid.sites.harmonizing.model import Corrections, Map, References
from unbraid.sites.harmonizing.replicates.choosing import fit_factors, fit_site_maps
from unbraid.sites.harmonizing.replicates.pairs import replicates_of
from unbraid.sites.harmonizing.rows import Rows, per_unit
from unbraid.sites.harmonizing.shifts import noise_of, shift_units, standard_errors
from unbraid.sites.harmonizing.shrinkage import shrunk_shift, unless_outlying

_MAX_REFERENCES = 2**21  # values: a cap on the saved size
_PRIOR_SUBJECTS = 1  # the noise of a few shared samples is drawn to the model's, as if by so many


def keys_of(names: Iterable[str]) -> np.ndarray:
    """Gives eight bytes for each subject's name, by which it is known again, and 0 for none."""
    digests = (
        hashlib.blake2b(ascii(name.removesuffix(".0")).encode(), digest_size=8).digest()
        if name
        else bytes(8)
        for name in map(str, names)
    )
    return np.frombuffer(b"".join(digests), "<u8")


def with_maps(model: Corrections, rows: Rows) -> Corrections:
    """Adds the maps for what the model leaves between these rows' replicates."""
    known = model.expectation
    values, subjects = model.corrected(rows.x, rows.sites), numbered(rows.subjects, rows.y)
    told = (rows.design - known.usual) @ known.slopes, rows.sites, subjects
    maps = fit_site_maps(*replicates_of(values, *told))
    for one in maps:
        values[rows.sites == one.site] -= one(values[rows.sites == one.site])

    def signal(without: Map | None) -> np.ndarray:
        seen = known
        if without:
            x = model.kinds.moved(rows.x, model.kinds.scaled(rows.x), -without(values))
            seen = fit_model(replace(rows, x=x), model.kinds).model.expectation
        # Not the populations: their means are fitted to the rows, and hold any effect by chance.
        classes = numbered(seen.classes)
        means = means_by(seen.means, classes, classes.max() + 1)
        groups = (means - means.mean(0)) / len(means) ** 0.5
        return np.vstack([groups, seen.covariate_root @ seen.slopes])

    maps += fit_factors(*replicates_of(values, *told, beside_factors=True), signal)
    return replace(model, maps=maps)


def stored_references(model: Corrections, rows: Rows, keys: np.ndarray) -> list[References]:
    """Gives the references among these rows, if there are any.

    A new site's classes are unknown, so its subjects must keep theirs, as most here must have.
    """
    steady = np.bincount(per_unit(rows.subjects, numbered(rows.subjects, rows.y))) == 1
    at = rows.travelled & steady[rows.subjects]
    if 2 * at.sum() <= rows.travelled.sum():
        return []
    return [references_of(model.corrected(rows.x[at], rows.sites[at]), keys[at], rows.design[at])]


def references_of(values: np.ndarray, keys: np.ndarray, design: np.ndarray) -> References:
    """Averages the corrected (N, F) rows of each subject that has a key."""
    names, subjects = np.unique(keys, return_inverse=True)
    counts = members(subjects, len(names)) @ (1.0 * ~np.isnan(values))
    means = np.where(counts > 0, means_by(values, subjects, len(names)), np.nan)
    # The most often measured come first.
    kept = np.argsort(-counts.max(1, initial=0), kind="stable")
    kept = kept[names[kept] != 0][: max(1, _MAX_REFERENCES // values.shape[1])]
    design = members(subjects, len(names)) @ design / np.bincount(subjects)[:, None]
    return References(names[kept], means[kept], design[kept])


def joined(
    model: Corrections,
    number: int,
    x: np.ndarray,
    design: np.ndarray | None,
    keys: np.ndarray,
    known: References,
) -> tuple[Corrections, int]:
    """Refines a new site's estimate by its rows of `known` subjects, and counts those subjects."""
    shared = np.isin(keys, known.keys)
    if not shared.any():
        return model, 0
    sites = np.full(len(x), number)
    design = np.full((len(x), known.design.shape[1]), np.nan) if design is None else design
    own = references_of(model.corrected(x, sites)[shared], keys[shared], design[shared])
    places = np.argmax(own.keys[:, None] == known.keys, 1)
    # As the references would be at the covariates that they now have.
    moved = np.nan_to_num(own.design - known.design[places]) @ model.expectation.slopes
    expected = known.values[places] + moved
    site = model.sites[number]
    more = _left(model, own.values - expected)
    site = site._replace(shift=site.shift + more, by_replicates=site.by_replicates + more)
    model = model.with_site(number, site)
    values = np.vstack([expected, model.corrected(x, sites)])
    subjects = np.where(
        shared, np.argmax(keys[:, None] == own.keys, 1), len(places) + np.arange(len(x))
    )
    sides, subjects = (
        np.repeat([0, 1], [len(places), len(x)]),
        numbered(np.r_[: len(places), subjects]),
    )
    found = fit_site_maps(*replicates_of(values, 0 * values[:1], sides, subjects), 1.0)
    if maps := tuple(one._replace(site=number) for one in found if one.site == 1):
        model = replace(model, maps=(*maps, *(one for one in model.maps if one.site != number)))
    return model, len(places)


def _left(model: Corrections, apart: np.ndarray) -> np.ndarray:
    """Gives the (F,) shift that the (n, F) differences from the references show."""
    one = np.zeros(len(apart), int)
    (mean,), counts = means_by(apart, one, 1), (~np.isnan(apart)).sum(0)
    rest, free = np.nan_to_num(apart - mean), (counts - 1).clip(0)
    squares, usual = np.square(rest).sum(0), np.nan_to_num(model.expectation.variances)
    known = free * usual > 0
    ratio = np.median(squares[known] / (free * usual)[known]) if known.any() else 1
    variances = (squares + _PRIOR_SUBJECTS * ratio * usual) / (free + _PRIOR_SUBJECTS)
    noise = noise_of(rest, 1) if len(apart) > 2 else model.signal.noise
    units = shift_units(variances, model.kinds.counts)
    errors = standard_errors(variances, counts)
    shrunk = shrunk_shift(mean, errors, noise, units, apart[:0], one[:0])
    return unless_outlying(shrunk, mean, errors)
