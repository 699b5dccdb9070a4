"""How well the subjects that were measured at several sites agree with themselves."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from unbraid.core.grouping import means_by, members, numbered
from unbraid.sites.harmonizing.rows import at_own_sites, per_unit, travelled


class Agreement(NamedTuple):
    """The agreement between sites of so many `subjects`, each of which counts alike.

    Attributes:
        icc: the median over the columns of the one-way intraclass correlation.
        distance: from itself at another site, as a share of that from other subjects there.
        found: how often its nearest at the other sites is itself.
    """

    subjects: int
    icc: float
    distance: float
    found: float


def agreement(x: np.ndarray, sites: np.ndarray, subjects: np.ndarray) -> Agreement | None:
    """Judges standardised (N, F) rows, of which a subject's at one site are averaged."""
    at = travelled(subjects, sites)
    if len(np.unique(subjects[at])) < 2:
        return None
    visits = numbered(subjects[at], sites[at])
    who, where = numbered(per_unit(subjects[at], visits)), per_unit(sites[at], visits)
    means, known = means_by(x[at], visits, len(who)), members(visits) @ (1.0 * ~np.isnan(x[at])) > 0
    distances, same = cdist(means, means), who[:, None] == who
    elsewhere, weights = where[:, None] != where, 1 / np.bincount(who)[who]
    there = elsewhere & at_own_sites(who, where)
    if not (there & ~same).any():
        return None
    own, others = (
        np.average(distances, None, (there & k) * weights[:, None]) for k in (same, ~same)
    )
    found = np.average(who[np.where(elsewhere, distances, np.inf).argmin(1)] == who, None, weights)
    icc = _icc(means, known, who)
    return Agreement(who.max() + 1, icc, float(own / (others or 1)), float(found))


def _icc(x: np.ndarray, known: np.ndarray, who: np.ndarray) -> float:
    """Gives the median ICC(1), from an analysis of variance with groups of unequal size."""
    counts = members(who) @ (1.0 * known)
    groups, total = (counts > 0).sum(0), counts.sum(0)
    means = members(who) @ x / counts.clip(1)
    within = (known * np.square(x - means[who])).sum(0) / (total - groups).clip(1)
    between = (counts * np.square(means - x.sum(0) / total.clip(1))).sum(0) / (groups - 1).clip(1)
    size = (total - np.square(counts).sum(0) / total.clip(1)) / (groups - 1).clip(1)
    whole = between + (size - 1) * within
    used = (groups > 1) & (total > groups) & (whole > 1e-12)
    return float(np.median((between - within)[used] / whole[used])) if used.any() else np.nan
