"""What adapting did at each site, and applying that to new rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import some_of, warn
from unbraid.data.dataset import MISSING, Categories
from unbraid.sites.adapting.deciding import MIN_ROWS, Decision
from unbraid.sites.adapting.em import SiteFit
from unbraid.sites.adapting.novelty import Novelty, novelty
from unbraid.sites.effects import SiteEffects, distances

UNNAMED = ""  # the site of samples that came without one
# The head start of an adapted site for a row without one. "Sensitivity" in benchmarks/RESULTS.md
# tries other values.
_FAVOUR = 12.0  # in squared distance: an adapted run is mostly used at the sites it was adapted to
_REFUSED = ("few", "ambiguous", "harmful")  # such a site is as doubtful as before


class Outcome(NamedTuple):
    """The record of adapting at one site. `centres` let `predict` know that site again."""

    site: str
    rows: int
    novelty: Novelty
    decision: Decision
    centres: np.ndarray
    changed: int = 0
    method: str = ""


class Placed(NamedTuple):
    """Rows as the `effects` whiten them, with the sites that `trained` and the rows' own."""

    effects: SiteEffects
    z: np.ndarray
    trained: tuple[str, ...]
    sites: Categories | None


@dataclass(frozen=True)
class Adaptation:
    """The `fits` of the `sites` at which predictions were changed, and every site's outcome."""

    sites: tuple[str, ...] = ()
    fits: tuple[SiteFit, ...] = ()
    outcomes: tuple[Outcome, ...] = ()

    def logits(self, rows: Placed, logits: np.ndarray) -> np.ndarray:
        """Gives the classifier's logits, corrected where a row's site has a fit."""
        logits = logits.copy()
        for fit, at in self._fitted(rows, _FAVOUR):
            logits[at] = fit.logits(rows.z[at], logits[at])
        return logits

    def numbers(self, rows: Placed, predicted: np.ndarray) -> np.ndarray:
        """Gives a regressor's predictions, corrected where a row's site has a fit."""
        return predicted + sum(fit.offsets[0] * at for fit, at in self._fitted(rows, 0))

    def masks(self, rows: Placed) -> list[np.ndarray]:
        """Marks for each of the `sites` the rows whose logits it corrects."""
        return [at for _, at in self._fitted(rows, _FAVOUR)]

    def _fitted(self, rows: Placed, favour: float) -> Iterator[tuple[SiteFit, np.ndarray]]:
        """Gives each fit with a mask of its rows. A row with no site goes by the nearest mean."""
        effects, z, trained, sites = rows
        again = [n for n, name in enumerate(trained) if name in self.sites]
        held = np.delete(effects.counts > 0, again, 0)
        means = [*(fit.means for fit in self.fits), np.delete(effects.means, again, 0)[held]]
        nearest = np.array([distances(z, some).min(1, initial=np.inf) for some in means])
        nearest[: len(self.fits)] -= favour
        chosen = nearest.argmin(0)
        if sites is not None:
            # Samples that came without names may have been from the training sites.
            left = [one.site for one in self.outcomes] + list(trained) * (UNNAMED not in self.sites)
            named = sites.matched_to(list(dict.fromkeys([*self.sites, *left]))).numbers
            chosen = np.where(named == MISSING, chosen, named)
        return ((fit, chosen == number) for number, fit in enumerate(self.fits))


def warn_of_new_sites(
    effects: SiteEffects,
    adaptation: Adaptation | None,
    z: np.ndarray,
    sites: Categories | None,
    subjects: np.ndarray,
    adapts: bool,
) -> None:
    """Warns if whitened rows look like no site that the run was trained at, or adapted to.

    `adapts` is False for a run whose predictions `adapt` never changes.
    """
    names = sites.spelled() if sites else np.full(len(z), UNNAMED)
    tried = adaptation.outcomes if adaptation and adapts else ()
    more = [one.centres for one in tried if one.centres.size and one.decision not in _REFUSED]
    suited = {one.site for one in tried if one.site and one.decision not in _REFUSED}
    moved = any(one.decision == "adapted" and one.novelty.is_new for one in tried)
    if moved and sites is None and len(z) >= MIN_ROWS and not novelty(effects, z, subjects).is_new:
        warn(
            "These samples name no site and look like the training data, yet some may get the "
            "correction of a site that the run was adapted to. Name their sites, or predict with "
            "the run that was not adapted."
        )
    new = [
        name
        for name in sorted(set(names.tolist()) - suited)
        if novelty(effects, z[names == name], subjects[names == name], more).is_new
    ]
    if new:
        which = f"The samples of {some_of(new)}" if all(new) else "These samples"
        untried = adapts and not {one.site for one in tried} >= set(new)
        remedy = (
            f"fit the run to them with {either('`unbraid adapt`', 'adapt')}"
            if untried
            else "train with some of them"
        )
        warn(
            f"{which} look like none of the training sites, so their predictions may be poor. "
            f"Check that their units and processing are as in training, or {remedy}."
        )
