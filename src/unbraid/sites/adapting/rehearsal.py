"""Choosing how to adapt, by trying each method on training sites that are left out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from unbraid.core.seeds import stream
from unbraid.data.dataset import MISSING
from unbraid.metrics.classification import recalls
from unbraid.sites.adapting.deciding import METHODS, Sites
from unbraid.sites.adapting.em import Arrivals
from unbraid.sites.adapting.separation import Separation, mean_logits
from unbraid.sites.effects import SiteEffects
from unbraid.splits.folds import site_folds

LEAVE = "none"
CASES = ("all", "few classes", "uneven", "40 rows")
# Caps on time: the folds of sites, the rows of a trial, and the sites tried in a fold.
_FOLDS, _MAX_SITE_ROWS, _MAX_SITES = 4, 400, 3
# Adapting was tuned as a whole. "Sensitivity" in benchmarks/RESULTS.md tries other values.
_HARM, _HARM_COUNTS = 0.03, 5  # what a trial loses beyond that counts so many times over
_NOISE = 0.01  # in balanced accuracy; a method that is no further ahead does not replace the usual


@dataclass(frozen=True)
class Rehearsal:
    """The part of a run that training learned for adapting.

    Attributes:
        gains: (trials, METHODS) in balanced accuracy.
        accuracy: the classifier's own at the sites left out. It is 0 where no class occurs at two
            sites, since it may then have learned the sites instead.
    """

    separation: Separation
    gains: np.ndarray = field(default_factory=lambda: np.zeros((0, len(METHODS))))
    accuracy: float = 1.0

    @property
    def usual(self) -> str:
        """Names the method for a known site. A classifier that is mostly wrong is no guide."""
        return "EM" if self.accuracy < 0.5 else "centring and EM"

    @property
    def method(self) -> str:
        """Names the method for a new site: one of the `METHODS`, or `LEAVE`."""
        worth = self.gains + (_HARM_COUNTS - 1) * np.minimum(0, self.gains + _HARM)
        scores = dict(zip(METHODS, worth.sum(0) / max(1, len(worth)), strict=True)) | {LEAVE: 0.0}
        scores[self.usual] += _NOISE
        return max(scores, key=scores.__getitem__)


def skewed(y: np.ndarray, classes: int, case: str, rng: np.random.Generator) -> np.ndarray:
    """Gives the positions of the rows that arrive from one site, in one of the `CASES`."""
    if case == "few classes":
        some = rng.permutation(np.unique(y))[: np.clip(classes // 3, 1, 3)]
        return np.flatnonzero(np.isin(y, some))
    if case == "uneven":
        return np.flatnonzero(
            rng.random(len(y)) < rng.permutation(np.geomspace(0.05, 1, classes))[y]
        )
    return rng.permutation(len(y))[: 40 if case == "40 rows" else None]


def rehearse(
    separation: Separation,
    x: np.ndarray,
    y: np.ndarray,
    sites: np.ndarray,
    subjects: np.ndarray,
    refitted: Callable[[np.ndarray], np.ndarray],
) -> Rehearsal:
    """Tries each method of adapting on training sites that are left out.

    `refitted` fits the classifier to the rows at some positions, and gives all rows' logits.
    """
    gains, classes, rng = list[list[float]](), len(separation.logits), stream(0, "rehearsal")
    guesses = np.full(len(y), MISSING)
    for fit, test in site_folds(sites, subjects, _FOLDS):
        if len(set(y[fit])) < 2 or not (test := test[np.isin(y[test], y[fit])]).size:
            continue
        trained = np.unique(sites[fit], return_inverse=True)[1]
        effects = SiteEffects.fit(x[fit], y[fit], trained, (trained.max() + 1, classes))
        logits = refitted(fit)
        usual = mean_logits(logits[fit], y[fit])
        guesses[test] = logits[test].argmax(1)
        for rows in _trials(y, sites, test, classes, rng):
            new = Arrivals(
                effects.whitened(x[rows]), logits[rows], np.full(len(rows), len(effects.counts))
            )
            site = Sites(effects, separation._replace(logits=usual), new, subjects[rows])
            gains.append([_gain(site, method, new, y[rows]) for method in METHODS])
    tested, shared = guesses != MISSING, len(set(zip(y, sites, strict=True))) > len(set(y))
    accuracy = float(recalls(guesses[tested], y[tested]).mean()) if tested.any() else 1.0 * shared
    return Rehearsal(separation, np.array(gains).reshape(-1, len(METHODS)), accuracy)


def _trials(
    y: np.ndarray, sites: np.ndarray, test: np.ndarray, classes: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    names, sizes = np.unique(sites[test], return_counts=True)
    for site in names[np.argsort(-sizes, kind="stable")[:_MAX_SITES]]:
        rows = test[sites[test] == site]
        for case in CASES:
            if len(few := rng.permutation(rows[skewed(y[rows], classes, case, rng)])):
                yield few[:_MAX_SITE_ROWS]


def _gain(site: Sites, method: str, new: Arrivals, y: np.ndarray) -> float:
    ((*_, fit),) = site.adapted(method).values()
    after = fit.logits(new.z, new.logits) if fit else new.logits
    return float(recalls(after.argmax(1), y).mean() - recalls(new.logits.argmax(1), y).mean())
