"""Finding populations, such as cell types, that no label names and that sites hold in other shares.

Only what a site shows by itself counts: its rows must fall into clusters with a gap between them.
The clusters are then matched between sites.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln
from scipy.stats import binom

from unbraid.core.grouping import centred_by, means_by, members
from unbraid.data.dataset import MISSING
from unbraid.sites.harmonizing.components import components, standardised
from unbraid.sites.harmonizing.regression import regress

# The directions searched within and between the sites; then caps on time. The axes and the
# thresholds below were chosen by judgement. "Sensitivity" in benchmarks/RESULTS.md tries other
# values.
_AXES, _SITE_AXES = 24, 4
_MAX_ROWS, _MAX_SPLITS, _ROUNDS = 4000, 24, 12
_MIN_ROWS, _MIN_SHARE = 4, 0.01  # fewer are outliers
_VALLEY = 6  # times fewer rows half way than at either mode: normal clusters lie 5 deviations apart
_APART = 3.5  # standard deviations
_CLEARLY = 1 / 3  # a site on its own lies in the nearest third of the way between two populations
# A cap on the rows that `_overlap` compares, and how much further off than centring they may lie.
_JUDGED, _FURTHER = 200, 1.1
_MIN_EVIDENCE = 5.0  # the logarithm of a Bayes factor


def find_populations(features: np.ndarray, sites: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Finds each row's population. It is `MISSING` at a site that shares none with another."""
    within, means = standardised(features, sites)
    axes = [components(x, most)[1] for x, most in ((within, _AXES), (means, _SITE_AXES))]
    axes_, sizes, _ = np.linalg.svd(np.hstack(axes), full_matrices=False)
    z, none = (within + means[sites]) @ axes_[:, sizes > 1e-6], np.full(len(sites), MISSING)
    if not z.shape[1]:
        return none
    most = max(50, _MAX_ROWS // (sites.max() + 1))
    few = np.concatenate([np.flatnonzero(sites == site)[:most] for site in range(sites.max() + 1)])
    keys, cells = np.unique(
        np.c_[sites[few], _clusters(z[few], sites[few])], axis=0, return_inverse=True
    )
    if len(keys) == sites.max() + 1 or _are_subjects(cells, subjects[few]):
        return none
    noise = centred_by(z[few], cells)
    variances, turn = np.linalg.eigh(noise.T @ noise / max(1, len(few) - len(keys)))
    # Few rows understate the least variances.
    z = z @ turn / np.sqrt(variances + variances.mean() * z.shape[1] / len(few) + 1e-9)
    centres = means_by(z[few], cells, len(keys))
    nearest = np.where(keys[:, 0] == sites[:, None], cdist(z, centres), np.inf).argmin(1)
    found = _matched(centres, keys[:, 0], np.bincount(cells))[nearest]
    if _are_populations(found, sites, subjects) and _overlap(z[few], sites[few], found[few]):
        return found
    return none


def _overlap(z: np.ndarray, sites: np.ndarray, found: np.ndarray) -> bool:
    """Tells whether matching lays each mixed site on the rest about as near as centring does."""
    groups, count = found + 1, sites.max() + 1
    shifts = regress(z, np.ones((len(z), 1)), groups, sites, z[:, :0])[1]
    both = z - shifts[sites], centred_by(z, sites)
    for own in (sites == site for site in range(count)):
        if len(np.unique(groups[own])) > 1:
            # The nearest quarter, since the rest may be a population that no other site has.
            each = (cdist(x[own][:_JUDGED], x[~own]).min(1) for x in both)
            matched, centred = (np.quantile(distances, 0.25) for distances in each)
            if matched > _FURTHER * centred:
                return False
    return True


def _are_populations(found: np.ndarray, sites: np.ndarray, subjects: np.ndarray) -> bool:
    """Tells whether the clusters are kinds of sample, and no accidents of one site.

    Most sites must share in them, a few odd rows of one site do not count, and a subject that was
    measured at several sites must be in the same one at each.
    """
    if not (joined := found != MISSING).any():
        return False
    held = (members(sites[joined]) @ members(found[joined]).T).toarray() > 0
    if np.triu(1 * held @ held.T, 1).max() < 2:  # no two sites share two, which would be proof
        sizes = np.bincount(found[joined])
        odd_rows = (held.sum(0) > 1).sum() < 2 and sizes.max() > 0.9 * sizes.sum()
        if odd_rows or joined.mean() < 0.9:
            return False
    visits = np.unique(np.c_[subjects, sites, found][joined], axis=0)
    kinds, places = (np.bincount(np.unique(visits[:, [0, n]], axis=0)[:, 0]) for n in (2, 1))
    # A donor of cells is in many populations at each site, and says nothing.
    travelled = (places > 1) & (np.bincount(visits[:, 0]) == places)
    return bool((kinds[travelled] > 1).sum() <= 0.2 * travelled.sum())


def _are_subjects(cells: np.ndarray, subjects: np.ndarray) -> bool:
    """Tells whether the clusters are merely the rows of one or two subjects each."""
    pairs = np.unique(np.c_[cells, subjects], axis=0)
    whole = len(pairs) < 1.2 * len(np.unique(subjects))
    return bool(whole and np.median(np.bincount(pairs[:, 0])) < 3)


def _clusters(z: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Splits the rows in two for as long as some part shows a gap."""
    clusters, open_ = np.zeros(len(z), int), [0]
    least = max(_MIN_ROWS, _MIN_SHARE * len(z))
    while open_ and (new := clusters.max() + 1) <= _MAX_SPLITS:
        rows = np.flatnonzero(clusters == (old := open_.pop(0)))
        side = _split(z[rows], np.unique(sites[rows], return_inverse=True)[1], least)
        if side is not None:
            clusters[rows[side]] = new
            open_ += [old, new]
    return clusters


def _split(z: np.ndarray, sites: np.ndarray, least: float) -> np.ndarray | None:
    """Finds the best cut of each site's rows into two normal clusters, a common distance apart."""
    means = means_by(z, sites, sites.max() + 1)
    within, free = z - means[sites], len(z) - len(means)
    if len(z) < 2 * least or free < 4 or not (scores := components(within, free // 4)[0]).size:
        return None
    scores /= np.linalg.norm(scores, axis=0)
    # Populations that matter here lie apart in a direction in which the sites' means do.
    between = within @ components(means - means.mean(0), 2)[1]
    best, most = None, _MIN_EVIDENCE
    for size in np.unique(np.minimum((1, 6, z.shape[1]), scores.shape[1])):
        basis = scores[:, :size]
        for start in [*basis.T[:4], *(between.T if size == scores.shape[1] else ())]:
            side, along = _refined(start, basis, sites)
            gain = _evidence(side, basis, sites)
            if (
                gain > most
                and _has_gap(side, along, sites, least)
                and _stand_out(side, within, sites)
            ):
                best, most = side, gain
    return best


def _centred(values: np.ndarray, sites: np.ndarray) -> np.ndarray:
    return values - (np.bincount(sites, values) / np.bincount(sites))[sites]


def _refined(
    along: np.ndarray, basis: np.ndarray, sites: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Alternates between cutting each site and the discriminant direction. Gives both."""
    side = along > 0
    for _ in range(_ROUNDS):
        centred = _centred(1.0 * side, sites)
        if not centred.any():
            break
        along = basis @ (basis.T @ centred)
        distance = along @ centred / (centred @ centred)
        variance = np.square(along - distance * centred).sum() / (len(sites) - sites.max() - 1)
        side, before = _cut(along, sites, distance, variance + 1e-12), side
        if (side == before).all():
            break
    return side, along


def _cut(along: np.ndarray, sites: np.ndarray, distance: float, variance: float) -> np.ndarray:
    """Marks the rows above each site's likeliest cut. A site of one cluster has none."""
    order, sizes = np.lexsort((-along, sites)), np.bincount(sites)
    starts, at = sizes.cumsum() - sizes, sites[order]
    above, size = np.arange(len(at)) - starts[at] + 1, sizes[at]
    sums = along[order].cumsum()  # each site's add up to 0
    gains = distance * (sums - distance * above * (size - above) / size / 2) / variance
    gains -= _log_choices(size, above)
    cuts = above[np.lexsort((-gains, at))[starts]] % sizes
    side = np.empty(len(at), bool)
    side[order] = above <= cuts[at]
    return side


def _log_choices(size: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Gives the cost of saying which rows of a site lie above, if neither all nor none do."""
    ways = gammaln(size + 1) - gammaln(chosen + 1) - gammaln(size - chosen + 1)
    return ways + np.log(size) * (chosen % size > 0)


def _evidence(side: np.ndarray, basis: np.ndarray, sites: np.ndarray) -> float:
    """Gives the log Bayes factor of this division against one cluster, under Zellner's g-prior."""
    centred, free = _centred(1.0 * side, sites), len(sites) - sites.max() - 1
    explained, prior = np.square(basis.T @ centred).sum() / (centred @ centred + 1e-12), 4 * free
    fit = -free / 2 * np.log1p(-prior / (1 + prior) * explained)
    choices = _log_choices(np.bincount(sites), np.bincount(sites, side)).sum()
    return float(fit - basis.shape[1] / 2 * np.log1p(prior) - choices)


def _has_gap(side: np.ndarray, along: np.ndarray, sites: np.ndarray, least: float) -> bool:
    """Tells whether rows are scarce half way, as they are not where a long tail was cut off."""
    centred = _centred(1.0 * side, sites)
    place = (side + along / (along @ centred / (centred @ centred)) - centred)[centred != 0]
    low, middle, high = ((np.abs(place - at) < 0.15).sum() for at in (0, 0.5, 1))
    sizes, mode = np.bincount(side[centred != 0]), min(low, high)
    # Few rows prove no valley by their numbers, but may by lying close together.
    sure = binom.cdf(middle, middle + mode, 0.5) < 0.02 or ([low, high] >= 0.75 * sizes).all()
    return bool(sizes.min() >= least and _VALLEY * middle < mode and sure)


def _stand_out(side: np.ndarray, within: np.ndarray, sites: np.ndarray) -> bool:
    """Tells whether the clusters also lie apart along the line between their means.

    If only some faint direction parts them, that line is mostly noise, and would move whole sites.
    """
    centred = _centred(1.0 * side, sites)
    line = centred @ within / (centred @ centred)
    return bool(_APART * np.std(within @ line / (line @ line) - centred) < 1)


def _matched(centres: np.ndarray, sites: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Gives the population of each cluster. Sites join the one that shows the most clusters."""
    variety = np.bincount(sites, np.sqrt(sizes)) ** 2 / np.bincount(sites, sizes)
    first, *waiting = np.argsort(-variety, kind="stable")
    populations, shifts = np.full(len(sites), MISSING), np.zeros((len(variety), centres.shape[1]))
    populations[sites == first] = np.arange((sites == first).sum())
    for site in 2 * waiting:  # a later site may bring the population that an earlier one needs
        own, placed = sites == site, populations != MISSING
        if placed[own].any():
            continue
        moved = (centres - shifts[sites] + shifts[np.unique(sites[placed])].mean(0))[placed]
        totals = np.eye(populations.max() + 1)[populations[placed]].T * sizes[placed]
        known = totals @ moved / totals.sum(1, keepdims=True)
        if found := _joined(centres[own], sizes[own], known):
            shifts[site] = found[0] + shifts[np.unique(sites[placed])].mean(0)
            new = len(known) + np.cumsum(found[1] == MISSING) - 1
            populations[own] = np.where(found[1] == MISSING, new, found[1])
    alone = len(np.unique(sites[populations != MISSING])) < 2
    return np.full(len(sites), MISSING) if alone else populations


def _joined(
    centres: np.ndarray, sizes: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Finds the shift that lays a site's clusters on known populations, and the one each meets.

    A single pair can always be made to meet, so it counts only if it is clearly the nearest.
    """
    # A site may change one population more than the rest, so half the usual distance is allowed.
    reach = np.median(np.sort(cdist(known, known), 1)[:, 1:], 1) / 2
    shifts = (centres[:, None] - known).reshape(-1, known.shape[1])
    weights, unit = np.sqrt(sizes / sizes.max()), np.median(reach) / 2

    def cost(shift: np.ndarray) -> float:
        apart = cdist(centres - shift, known).min(1)
        return weights @ np.log1p((apart / unit) ** 2) + np.log1p(shift @ shift / unit**2)

    shift = min(shifts, key=cost)
    for _ in range(3):
        distances = cdist(centres - shift, known)
        nearest = distances.argmin(1)
        if not (meets := distances.min(1) < reach[nearest]).any():
            return None
        shift = np.average((centres - known[nearest])[meets], 0, sizes[meets])
    if len(set(nearest[meets])) < 2 or sizes[meets].sum() < sizes.sum() / 2:
        others = shifts[cdist(shifts, shift[None])[:, 0] > reach[nearest[meets]].min()]
        if (
            np.square(others).sum(1) - shift @ shift < _CLEARLY * np.square(others - shift).sum(1)
        ).any():
            return None
    return shift, np.where(meets, nearest, MISSING)
