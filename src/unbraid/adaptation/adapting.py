"""Deciding at which sites to adapt a classifier, and applying the result."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from unbraid.adaptation.cells import Cells, distances
from unbraid.adaptation.displacement import displacement
from unbraid.adaptation.em import SiteFit, fit_sites
from unbraid.adaptation.novelty import Novelty, centres_of, novelty
from unbraid.core.errors import some_of, warn
from unbraid.data.dataset import MISSING, Categories

UNNAMED = ""  # the site of samples that came without one
MIN_ROWS = 25
_MIN_DISPLACED_ROWS = 15
_MAX_OVERLAP, _NEIGHBOURS = 0.06, 3  # the share of a class that passes for each of its neighbours
_FAVOUR = 12.0  # in squared distance: an adapted run is mostly used at the sites it was adapted to
Decision = Literal["adapted", "displaced", "few", "overlapping", "ambiguous", "number"]


class Outcome(NamedTuple):
    """What adapting found and did at one site. `centres` let `predict` know it again."""

    site: str
    rows: int
    novelty: Novelty
    decision: Decision
    centres: np.ndarray
    changed: int = 0

    @classmethod
    def of(cls, site: str, cells: Cells, z: np.ndarray, decision: Decision) -> "Outcome":
        """From its whitened rows."""
        return cls(site, len(z), novelty(cells, z), decision, centres_of(cells, z))


@dataclass(frozen=True)
class Adaptation:
    """The `fits` of the `sites` at which the classifier was changed, and every site's outcome."""

    sites: tuple[str, ...] = ()
    fits: tuple[SiteFit, ...] = ()
    outcomes: tuple[Outcome, ...] = ()

    def logits(
        self,
        cells: Cells,
        groups: tuple[str, ...],
        z: np.ndarray,
        logits: np.ndarray,
        sites: Categories | None,
    ) -> np.ndarray:
        """The classifier's logits for whitened rows, corrected where their site has a fit.

        A row whose site is not known goes by the nearest class mean, of a fit or of a group.
        """
        plain = [name for name in groups if name not in self.sites]
        means = [fit.means for fit in self.fits]
        means += [cells.means[n][cells.counts[n] > 0] for n, g in enumerate(groups) if g in plain]
        nearest = np.array([distances(z, m).min(1, initial=np.inf) for m in means])
        nearest[: len(self.fits)] -= _FAVOUR
        chosen = nearest.argmin(0)
        if sites is not None:
            left = [one.site for one in self.outcomes if one.site not in self.sites]
            # Samples that came without names may have been from the training sites.
            names = [*self.sites, *left, *([] if UNNAMED in self.sites else plain)]
            named = sites.matched_to(names).numbers
            chosen = np.where(named == MISSING, chosen, named)
        logits = logits.copy()
        for number, fit in enumerate(self.fits):
            logits[chosen == number] = fit.logits(z[chosen == number], logits[chosen == number])
        return logits


def adapt_classifier(
    cells: Cells,
    groups: tuple[str, ...],
    z: np.ndarray,
    logits: np.ndarray,
    sites: Categories,
    are_codes: bool = False,
) -> Adaptation:
    """From whitened rows, the classifier's logits and the rows' sites. `groups` are training's.

    Rows that `are_codes` were trained to gather by class, so their clusters prove little.
    """
    separated = 1 - cells.accuracy <= _MAX_OVERLAP * min(logits.shape[1] - 1, _NEIGHBOURS)
    known, guides = sites.matched_to(groups).numbers, logits.astype(float)
    numbers = np.where(known == MISSING, len(groups) + sites.numbers, known)
    decisions: dict[int, Outcome] = {}
    for place, name in enumerate(sites.names):
        rows = np.flatnonzero(sites.numbers == place)
        decision: Decision = "adapted" if separated else "overlapping"
        decision = "few" if len(rows) < MIN_ROWS else decision
        if len(rows) >= _MIN_DISPLACED_ROWS:
            found = displacement(cells, z[rows], logits[rows])
            if found.logits is not None:
                decision, guides[rows] = "displaced", found.logits
            elif found.is_ambiguous and decision == "adapted" and known[rows[0]] == MISSING:
                decision = "ambiguous"
        decisions[int(numbers[rows[0]])] = Outcome.of(name, cells, z[rows], decision)
    used = [n for n, one in decisions.items() if one.decision in ("adapted", "displaced")]
    if not (rows := np.flatnonzero(np.isin(numbers, used))).size:
        return Adaptation(outcomes=tuple(decisions.values()))
    moved = {number for number in used if decisions[number].decision == "displaced"}
    wary = are_codes or sites.names == (UNNAMED,)  # unnamed samples may be from several sites
    fits = fit_sites(cells, z[rows], guides[rows], numbers[rows], moved, wary)
    names = tuple(decisions[number].site for number in fits)
    return Adaptation(names, tuple(fits.values()), tuple(decisions.values()))


def warn_of_new_sites(
    cells: Cells,
    adaptation: Adaptation | None,
    z: np.ndarray,
    sites: Categories | None,
    adapts: bool,
) -> None:
    """Warns if whitened rows look like no site that the run was trained at, or adapted to.

    `adapts` is False for a run whose predictions `adapt` never changes.
    """
    names = sites.spelled() if sites else np.full(len(z), UNNAMED)
    tried = adaptation.outcomes if adaptation and adapts else ()
    more = [one.centres for one in tried if one.centres.size]
    new = [
        name
        for name in sorted(set(names.tolist()) - {one.site for one in tried if one.site})
        if novelty(cells, z[names == name], more).is_new
    ]
    if new:
        which = f"The samples of {some_of(new)}" if all(new) else "These samples"
        remedy = "fit the run to them with `unbraid adapt`" if adapts else "train with some of them"
        warn(
            f"{which} look like none of the training sites, so their predictions may be poor. "
            f"Check that their units and processing are as in training, or {remedy}."
        )
