"""A new run from an old one and unlabelled samples."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from unbraid.adaptation.adapting import UNNAMED, Adaptation, Outcome, adapt_classifier
from unbraid.adaptation.cells import Cells
from unbraid.core.errors import UnbraidError, log
from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING, Categories, Dataset
from unbraid.data.inputs import Inputs
from unbraid.harmonizing.harmonization import Harmonization
from unbraid.harmonizing.stored import without_codes
from unbraid.pipeline.site_models import fit_cells, harmonized_values, observations
from unbraid.pipeline.sources import with_folder_sites
from unbraid.runs.run import Run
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
        parts, found, shares = dict(run.parts), Adaptation(), None
        if run.data.classes:
            parts["cells"], found, shares = _with_classifier(run, dataset, inputs, sites)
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


def _with_classifier(
    run: Run, dataset: Dataset, inputs: Inputs, sites: Categories
) -> tuple[Cells, Adaptation, np.ndarray | None]:
    """Also gives the adapted class probabilities. A run that predicts a number is left as it is."""
    cells, vectors, logits = _cells(run), [], []
    for _, x in run.chunks(dataset, inputs):
        vectors.append(run.vectors(x, code := run.encode(x).mean))
        logits.append(run.logits(code).double().numpy())
    z, before = cells.whitened(np.concatenate(vectors)), np.concatenate(logits)
    if run.data.cuts:
        each = enumerate(sites.names)
        left = (Outcome.of(name, cells, z[sites.numbers == n], "number") for n, name in each)
        return cells, Adaptation(outcomes=tuple(left)), None
    found = adapt_classifier(cells, run.group_names, z, before, sites, not run.modality.is_vector)
    after = found.logits(cells, run.group_names, z, before, sites) if found.fits else before
    changed = np.bincount(sites.numbers, after.argmax(1) != before.argmax(1))
    counted = (one._replace(changed=int(n)) for one, n in zip(found.outcomes, changed, strict=True))
    return cells, replace(found, outcomes=tuple(counted)), softmax(after, 1)


def _cells(run: Run) -> Cells:
    """Runs of the first release lack them, but their held-out part can stand in."""
    if run.cells:
        return run.cells
    held, named = run.held_out, run.groups and run.groups.from_styles
    assert held.labels is not None
    y = held.labels.matched_to(run.data.classes).numbers
    sites = held.styles.matched_to(run.group_names).numbers if named and held.styles else None
    rows = np.flatnonzero((y != MISSING) & (sites is None or sites != MISSING))
    known = None if sites is None else sites[rows]
    cells = fit_cells(run, run.inputs(held), rows, y[rows], known) if len(rows) else None
    if cells is None:
        raise UnbraidError(
            "This run has too many classes and sites to adapt, or keeps too few samples. Train on "
            "at most 200 classes."
        )
    return cells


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
