"""A new run from an old one and unlabelled samples."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from unbraid.core.errors import UnbraidError, log
from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING, Categories, Dataset
from unbraid.data.inputs import Inputs
from unbraid.runs.rehearsing import with_rehearsal
from unbraid.runs.run import Run
from unbraid.runs.site_models import harmonized_values, observations
from unbraid.sites.adapting.adaptation import UNNAMED, Adaptation, Outcome
from unbraid.sites.adapting.cells import Cells
from unbraid.sites.adapting.deciding import Decided, Sites
from unbraid.sites.adapting.em import Arrivals, SiteFit
from unbraid.sites.adapting.novelty import novelty
from unbraid.sites.adapting.rehearsal import LEAVE
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.harmonizing.stored import without_codes
from unbraid.sources.opening import with_folder_sites
from unbraid.splits.splits import units_of
from unbraid.training.devices import cpu_setup

_MAX_VALUES, _MAX_ROWS = 2**25, 20_000


def adapt(run: Run, dataset: Dataset) -> Run:
    """No label or target is read. Sites from an earlier adaptation stay, unless they recur."""
    run.require_whole()
    dataset = with_folder_sites(dataset, run.data.classes)
    answers = [run.data.columns.get(role) for role in ("label", "target")]
    covariates = {name: part for name, part in dataset.covariates.items() if name not in answers}
    dataset = replace(dataset, labels=None, targets=None, covariates=covariates)
    if not (run.data.classes or run.harmonization):
        raise UnbraidError(
            "This run has neither a classifier nor sites, so there is nothing to adapt. Train with "
            "--label or --site."
        )
    most = min(_MAX_ROWS, max(1000, _MAX_VALUES // run.data.format.vector_width))
    dataset, inputs = dataset.only(at_most(dataset.rows, most)), run.inputs(dataset)
    sites = _sites(run, dataset)
    columns = dict(run.data.columns)
    if sites.names != (UNNAMED,) and "style" in dataset.columns:
        columns["style"] = dataset.columns["style"]
    run = replace(run, data=run.data.model_copy(update={"columns": columns, "adapted": True}))
    with cpu_setup(None):
        found, shares = Adaptation(), None
        if run.data.classes:
            found, shares = _adaptation(run := with_rehearsal(run), dataset, inputs, sites)
        parts = dict(run.parts)
        parts["adaptation"] = _merged(run.adaptation, found)
        if known := run.harmonization:
            parts["harmonization"] = _with_sites(run, known, dataset, inputs, sites, shares)
    return replace(run, parts=parts)


def _sites(run: Run, dataset: Dataset) -> Categories:
    """Styles count as sites where the user says so, now or in training."""
    trained = run.harmonization or (run.groups and run.groups.from_styles)
    if not (dataset.styles and (dataset.has_sites or trained)):
        log.info("The samples are taken as one new site. If they are from several, give --site")
        return Categories(np.zeros(len(dataset.rows), int), (UNNAMED,))
    dataset.require_sites()
    sites = dataset.styles[dataset.rows]
    return sites.matched_to(sites.present)


def _adaptation(
    run: Run, dataset: Dataset, inputs: Inputs, sites: Categories
) -> tuple[Adaptation, np.ndarray | None]:
    """Also gives a classifier's adapted probabilities."""
    assert (cells := run.cells) is not None
    x, before = run.vectors_and_outputs(inputs, dataset.rows)
    # A known site keeps its number among the cells, and the new ones follow.
    numbers = (
        Categories(np.arange(len(sites.names)), sites.names).matched_to(run.site_names).numbers
    )
    numbers = np.where(numbers == MISSING, len(cells.counts) + np.arange(len(numbers)), numbers)
    new = Arrivals(cells.whitened(x), before, numbers[sites.numbers])
    decided = _decided(run, cells, new, subjects := units_of(dataset, dataset.rows))
    # Samples without a name may be from several of the training sites, which no one shift suits.
    if sites.names == (UNNAMED,) and run.site_names and not novelty(cells, new.z, subjects).is_new:
        decided = {site: Decided("alike") if one.fit else one for site, one in decided.items()}
    after, fits, outcomes = before.copy(), dict[str, SiteFit](), []
    for number, name in zip(numbers.tolist(), sites.names, strict=True):
        (decision, method, fit), at, changed = decided[number], new.sites == number, 0
        if fit:
            fits[name], changed = fit, at.sum()
        if fit and not run.data.cuts:
            after[at] = fit.logits(new.z[at], before[at])
            changed = (after[at].argmax(1) != before[at].argmax(1)).sum()
        found = Outcome.of(name, cells, new.z[at], subjects[at], decision)
        outcomes.append(found._replace(changed=int(changed), method=method))
    adaptation = Adaptation(tuple(fits), tuple(fits.values()), tuple(outcomes))
    return adaptation, None if run.data.cuts else softmax(after, 1)


def _decided(run: Run, cells: Cells, new: Arrivals, subjects: np.ndarray) -> dict[int, Decided]:
    """By each site's number."""
    rows = {site: new.sites == site for site in np.unique(new.sites).tolist()}
    if known := run.predicted:
        # A known site's targets may differ from the others', which only a drift puts in doubt.
        return {
            site: known.adapted(cells, new.z[at], new.logits[at, 0], subjects[at])
            if site >= len(cells.counts) or novelty(cells, new.z[at], subjects[at]).is_new
            else Decided("alike")
            for site, at in rows.items()
        }
    if run.rehearsal is None:
        return dict.fromkeys(rows, Decided("pixels"))
    usual, rehearsed = run.rehearsal.usual, run.rehearsal.method
    methods = {site: usual if site < len(cells.counts) else rehearsed for site in rows}
    sites = Sites(cells, run.rehearsal.separation, new, subjects)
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


def _with_sites(
    run: Run,
    known: Harmonization,
    dataset: Dataset,
    inputs: Inputs,
    sites: Categories,
    shares: np.ndarray | None,
) -> Harmonization:
    x = harmonized_values(run, dataset, dataset.rows, inputs)
    x = without_codes(known, x, run.data.format.limits) if run.data.format.measured else x
    table = observations(dataset, dataset.rows, x, sites)
    return known.with_sites(table, shares if known.classes == run.data.classes else None)
