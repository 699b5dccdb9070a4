"""Trying the correction on rows that a fit has not seen, and finding the strongest that is safe."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from unbraid.core.grouping import centred_by, means_by, numbered
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.components import components, standardised
from unbraid.sites.harmonizing.fitting import fit_model
from unbraid.sites.harmonizing.model import STRENGTHS, Corrections
from unbraid.sites.harmonizing.rows import Rows, are_controls, at_own_sites, per_unit

# The fewest rows to judge on, and caps on time and memory; the components that stand for structure,
# and the fewest scores to compare. All but the caps, and the limits below, were chosen by
# judgement.
_MIN_ROWS, _MAX_ROWS, _MAX_VALUES = 16, 2000, 2**22
_COMPONENTS, _MIN_SUBJECTS = 5, 5
_SURE = 3.0  # standard errors
STRUCTURE, REPLICATES = "what varies most within a site", "the agreement of replicates"
SITES = "the likeness of the sites"
# The share of a score that may go, and the standard errors by which a loss must be sure. Evening
# out the spreads rightly changes what varies most, while replicates should only come closer.
_LIMITS = {STRUCTURE: (0.15, _SURE), REPLICATES: (0.015, 1.5), SITES: (0.5, _SURE)}
_USUAL_LIMITS = 0.05, _SURE
Scores = dict[str, np.ndarray]  # higher is better, with a value for each row, subject or column


class Verdict(NamedTuple):
    """The place in `STRENGTHS` to use, what stronger corrections lost, and the rows judged."""

    strength: int = 0
    lost: tuple[str, ...] = ()
    rows: int = 0


def halves(sites: np.ndarray, y: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Marks every other subject of each site and class, or row where a site would be left whole.

    A control is in both halves.
    """
    each, is_control = np.arange(len(sites)), are_controls(subjects, sites)
    for units in (numbered(np.where(is_control, -1 - each, subjects)), each):
        order = np.lexsort((per_unit(y, units), per_unit(sites, units)))
        half = (np.argsort(order) % 2 == 0)[units]
        if np.isin(sites, np.intersect1d(sites[half], sites[~half])).mean() > 0.5:
            break
    return half


def check(rows: Rows, kinds: Kinds, names: list[str]) -> Verdict:
    """Fits each half of the rows, and judges it on the other.

    `names` are those of the label and of each covariate.
    """
    most = min(_MAX_ROWS, max(_MAX_ROWS // 4, _MAX_VALUES // rows.x.shape[1]))
    # Replicates stay together, unless the subjects are too few to choose among.
    rows = rows[np.argsort(rows.subjects * (rows.subjects.max() > most / 8), kind="stable")[:most]]
    half = halves(rows.sites, rows.y, rows.subjects)
    trials = [trial for side in (half, ~half) for trial in _trial(rows, side, kinds)]
    if (judged := sum(len(test) for *_, test in trials)) < _MIN_ROWS:
        return Verdict()
    before, lost = _scores(trials, len(STRENGTHS) - 1, names), dict[str, None]()
    for strength in range(len(STRENGTHS) - 1):
        after = _scores(trials, strength, names)
        if not (now := [name for name in before if _is_lost(name, before[name], after[name])]):
            return Verdict(strength, tuple(lost), judged)
        lost |= dict.fromkeys(now)
    return Verdict(len(STRENGTHS) - 1, tuple(lost), judged)


def _trial(rows: Rows, side: np.ndarray, kinds: Kinds) -> Iterator[tuple[Corrections, Rows, Rows]]:
    """Fits one side, and gives the model with both sides' rows, if both show two sites."""
    count = rows.sites.max() + 1
    shown = np.minimum(*(np.bincount(rows.sites[at], minlength=count) for at in (side, ~side))) > 1
    if shown.sum() > 1:
        rows, side = rows[shown[rows.sites]], side[shown[rows.sites]]
        rows = replace(rows, sites=numbered(rows.sites))
        yield fit_model(rows[side], kinds).model, rows[side], rows[~side]


def _scores(
    trials: list[tuple[Corrections, Rows, Rows]], strength: int, names: list[str]
) -> Scores:
    found = [_scored(model.gentler(strength), fit, test, names) for model, fit, test in trials]
    return {name: np.concatenate([one[name] for one in found]) for name in found[0]}


def _scored(model: Corrections, fit: Rows, test: Rows, names: list[str]) -> Scores:
    """Scores how well a ridge regression reads each signal within sites, free of shortcuts."""
    x, sites = np.vstack([fit.x, test.x]), np.r_[fit.sites, test.sites]
    raw = standardised(model.kinds.features(x), sites)[0]
    z, means = standardised(model.kinds.features(model.transform(x, sites)), sites)
    y, first = np.r_[fit.y, test.y], len(fit)
    told = [np.eye(y.max() + 1)[y], *map(np.vstack, zip(fit.blocks, test.blocks, strict=True))]
    targets = dict(zip(names, told, strict=False))
    targets[STRUCTURE] = raw @ components(raw[:first], _COMPONENTS)[1]
    whole = centred_by(np.hstack(list(targets.values())), sites)
    read = Ridge(z.shape[1]).fit(z[:first], whole[:first]).predict(z[first:])
    ends = np.cumsum([target.shape[1] for target in targets.values()])[:-1]
    both = (np.split(part.reshape(len(test), -1), ends, 1) for part in (read, whole[first:]))
    scores = {n: _agreement(a, b, test.sites) for n, a, b in zip(targets, *both, strict=True)}
    z = (z + means[sites])[first:]
    return scores | {REPLICATES: _closeness(z, test), SITES: _likeness(z, test)}


def _agreement(read: np.ndarray, truth: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Gives each row's part in the correlation at its site, for sites where the truth varies."""
    read, truth = centred_by(read, sites), centred_by(truth, sites)
    sizes = [means_by(np.square(x), sites, sites.max() + 1).sum(1)[sites] for x in (read, truth)]
    return ((read * truth).sum(1) / np.sqrt(sizes[0] * sizes[1] + 1e-300))[sizes[1] > 1e-12]


def _closeness(z: np.ndarray, rows: Rows) -> np.ndarray:
    """Gives minus each subject's distance from itself at other sites, over that of the rest."""
    visits = numbered(rows.subjects, rows.sites)
    subjects, sites = per_unit(rows.subjects, visits), per_unit(rows.sites, visits)
    elsewhere, same = sites[:, None] != sites, subjects[:, None] == subjects
    # Or to take out a week would seem to part replicates that all lie within one.
    elsewhere &= at_own_sites(subjects, sites)
    used = (elsewhere & same).any(1) & (elsewhere & ~same).any(1)
    if len(np.unique(subjects[used])) < _MIN_SUBJECTS:
        return np.zeros(0)
    z = means_by(z, visits, len(sites))
    own, others = (np.average(cdist(z[used], z), 1, (elsewhere & at)[used]) for at in (same, ~same))
    who = numbered(subjects[used])
    return -np.bincount(who, own / (others + 1e-12)) / np.bincount(who)


def _likeness(z: np.ndarray, rows: Rows) -> np.ndarray:
    """Gives minus each column's variance between the sites, within a class.

    Replicates may rightly show that the sites' own subjects differ more than it seemed.
    """
    if rows.travelled.any():
        return np.zeros(0)
    return -np.square(centred_by(z, rows.y) - centred_by(z, numbered(rows.y, rows.sites))).mean(0)


def _is_lost(name: str, before: np.ndarray, after: np.ndarray) -> bool:
    if len(before) < _MIN_SUBJECTS:
        return False
    level, loss, root = before.mean(), before - after, np.sqrt(len(before))
    if name not in (REPLICATES, SITES) and level < _SURE * before.std() / root:
        return False  # there was nothing to lose
    share, sure = _LIMITS.get(name, _USUAL_LIMITS)
    return bool(loss.mean() > max(share * abs(level), sure * loss.std() / root))
