"""Deciding at which sites a classifier may be changed."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import entropy

from unbraid.core.grouping import numbered
from unbraid.sites.adapting.em import Arrivals, Mixture, SiteFit
from unbraid.sites.adapting.separation import Separation, largest_variance
from unbraid.sites.effects import SiteEffects

Decision = Literal["adapted", "few", "ambiguous", "alike", "harmful", "pixels"]
# Each with the weight of the centred classifier. The rest goes to the Gaussians that EM finds.
METHODS = {"centring": 1.0, "centring and EM": 0.5, "EM": 0.0}
# The fewest independent rows to adapt to, the usual two standard errors, and two tolerances.
# Adapting was tuned as a whole. "Sensitivity" in benchmarks/RESULTS.md tries other values.
MIN_ROWS = 15
SURE = 2.0  # standard errors
_USUAL_GAIN = 1.2  # in variance; sites differ by so much without any
_STRAY = 0.1  # of an even share: a class with fewer rows is taken to be absent


class Decided(NamedTuple):
    """The decision for one site. If it was adapted, that was by the `method`, with the `fit`."""

    decision: Decision
    method: str = ""
    fit: SiteFit | None = None


class Sites:
    """Unlabelled rows from some sites, ready for any of the `METHODS`."""

    def __init__(
        self, effects: SiteEffects, separation: Separation, new: Arrivals, subjects: np.ndarray
    ) -> None:
        # A subject's rows of one class count as one, unless the subject is all that a site has.
        alone = np.bincount(np.unique(np.c_[new.sites, subjects], axis=0)[:, 0])[new.sites] == 1
        apart = np.where(alone, np.arange(len(alone)), new.logits.argmax(1))
        self._new, self._units = new, numbered(subjects, apart)
        self._trained = effects.counts > 0
        self._refused: dict[int, Decided] = {}
        noise = dict[int, float]()
        for site in np.unique(new.sites).tolist():
            at = new.sites == site
            along = new.z[at] @ effects.axes / separation.deviation
            count = len(set(self._units[at]))
            # Noise adds to a class's variance, and a clear gain multiplies it.
            noisier = noise[site] = separation.noisier(effects, new.z[at])
            widest = max(separation.widest + noisier - 1, separation.widest * noisier / _USUAL_GAIN)
            if count < MIN_ROWS:
                self._refused[site] = Decided("few")
            elif not _shows_several_classes(along, count, widest):
                self._refused[site] = Decided("ambiguous")
        used = ~np.isin(new.sites, list(self._refused))
        rest = Arrivals(*(part[used] for part in new))
        self._mixture = Mixture(effects, separation, rest, noise) if used.any() else None

    def adapted(self, method: str) -> dict[int, Decided]:
        """Adapts by this method, and gives the decision for each site by its number."""
        fits = self._mixture.fit(METHODS[method]) if self._mixture else {}
        return self._refused | {site: self._judged(site, method, fits[site]) for site in fits}

    def _judged(self, site: int, method: str, fit: SiteFit) -> Decided:
        """Accepts a fit that finds most classes, and claims clearly more rows won than lost."""
        z, logits, units = (part[self._new.sites == site] for part in (*self._new[:2], self._units))
        shares, old = softmax(fit.logits(z, logits), 1), logits.argmax(1)
        sizes = np.bincount(shares.argmax(1), minlength=shares.shape[1])
        found = sizes > max(1, _STRAY * sizes.mean())
        if known := site < len(self._trained):
            found |= self._trained[site]
        if found.mean() <= 0.5:  # so a shift could as well lay one class on another
            return Decided("ambiguous")
        # EM can spread a few classes over many. A classifier that is a guide shows that.
        if METHODS[method] and known and np.exp(entropy(np.bincount(old))) < len(sizes) / 2:
            return Decided("ambiguous")
        if METHODS[method] and not known and self._mixture:
            before, after = (self._mixture.fit_of(z, one) for one in (softmax(logits, 1), shares))
            if after < before:
                return Decided("alike")
        gain = (shares.max(1) - shares[np.arange(len(z)), old]).sum()
        # As in a sign test: by chance, each change would be as often wrong as right.
        error = np.linalg.norm(np.bincount(units, shares.argmax(1) != old))
        return Decided("adapted", method, fit) if gain > SURE * error else Decided("alike")


def _shows_several_classes(along: np.ndarray, units: int, widest: float) -> bool:
    """Tells whether the rows spread further than one class does, beyond chance.

    If not, a shift cannot be told from a site that holds mostly one class. The largest variance of
    n rows in p dimensions reaches about (1 + √(p / n))² by chance (Johnstone, 2001).
    """
    return largest_variance(along) > widest * (1 + np.sqrt((along.shape[1] + 1) / units)) ** 2
