"""Adapting a predictor to the sites of some unlabelled samples."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from unbraid.data.dataset import MISSING, Categories
from unbraid.sites.adapting.adaptation import UNNAMED, Adaptation, Outcome
from unbraid.sites.adapting.deciding import Decided, Sites
from unbraid.sites.adapting.em import Arrivals, SiteFit
from unbraid.sites.adapting.novelty import centres_of, novelty
from unbraid.sites.adapting.pseudo_labels import decided_on, offsets_against_drift
from unbraid.sites.adapting.rehearsal import LEAVE
from unbraid.sites.effects import SiteEffects
from unbraid.sites.model import Seen, SiteModel

# From a site's name and a mask of its rows, to their logits after self-training.
SelfTraining = Callable[[str, np.ndarray], np.ndarray]


def adapted(
    model: SiteModel,
    seen: Seen,
    sites: Categories,
    subjects: np.ndarray,
    self_train: SelfTraining | None = None,
) -> tuple[Adaptation, np.ndarray | None]:
    """Gives the model's adaptation with these sites in it, and a classifier's new probabilities."""
    assert (effects := model.effects) is not None
    (x, before), regresses = seen, seen.outputs.shape[1] == 1
    # A known site keeps its number among the cells, and the new ones follow.
    numbers = Categories(np.arange(len(sites.names)), sites.names).matched_to(model.names).numbers
    numbers = np.where(numbers == MISSING, len(effects.counts) + np.arange(len(numbers)), numbers)
    new = Arrivals(effects.whitened(x), before, numbers[sites.numbers])
    decided = _decided(model, effects, new, subjects, bool(self_train))
    # Samples without a name may be from several of the training sites, which no one shift suits.
    if sites.names == (UNNAMED,) and model.names and not novelty(effects, new.z, subjects).is_new:
        decided = {site: Decided("alike") if one.fit else one for site, one in decided.items()}
    after, fits, outcomes = before.copy(), dict[str, SiteFit](), []
    for number, name in zip(numbers.tolist(), sites.names, strict=True):
        (decision, method, fit), at = decided[number], new.sites == number
        z, changed = new.z[at], 0
        if fit and self_train:
            after[at] = self_train(name, at)
            fit = fit._replace(offsets=offsets_against_drift(before[at], after[at]))
        if fit:
            fits[name], changed = fit, at.sum()
        if fit and not regresses:
            after[at] = fit.logits(z, after[at])
            changed = (after[at].argmax(1) != before[at].argmax(1)).sum()
        found, centres = novelty(effects, z, subjects[at]), centres_of(effects, z)
        outcomes.append(Outcome(name, len(z), found, decision, centres, int(changed), method))
    adaptation = Adaptation(tuple(fits), tuple(fits.values()), tuple(outcomes))
    return _merged(model.adaptation, adaptation), None if regresses else softmax(after, 1)


def _decided(
    model: SiteModel, effects: SiteEffects, new: Arrivals, subjects: np.ndarray, self_trains: bool
) -> dict[int, Decided]:
    """Decides whether and how to adapt at each site, by the site's number."""
    rows = {site: new.sites == site for site in np.unique(new.sites).tolist()}
    if self_trains:
        return {
            site: decided_on(effects, new.z[at], new.logits[at], subjects[at])
            for site, at in rows.items()
        }
    if known := model.predicted:
        # A known site's targets may differ from the others', which only a drift puts in doubt.
        return {
            site: known.adapted(effects, new.z[at], new.logits[at, 0], subjects[at])
            if site >= len(effects.counts) or novelty(effects, new.z[at], subjects[at]).is_new
            else Decided("alike")
            for site, at in rows.items()
        }
    if model.rehearsal is None:
        return dict.fromkeys(rows, Decided("pixels"))
    usual, rehearsed = model.rehearsal.usual, model.rehearsal.method
    methods = {site: usual if site < len(effects.counts) else rehearsed for site in rows}
    sites = Sites(effects, model.rehearsal.separation, new, subjects)
    found = {method: sites.adapted(method) for method in set(methods.values()) - {LEAVE}}
    return {
        site: Decided("harmful") if method == LEAVE else found[method][site]
        for site, method in methods.items()
    }


def _merged(old: Adaptation | None, new: Adaptation) -> Adaptation:
    if old is None:
        return new
    again = {one.site for one in new.outcomes}
    fits = {name: fit for name, fit in zip(old.sites, old.fits, strict=True) if name not in again}
    outcomes = [one for one in old.outcomes if one.site not in again]
    return Adaptation((*fits, *new.sites), (*fits.values(), *new.fits), (*outcomes, *new.outcomes))
