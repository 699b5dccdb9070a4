"""A new run from an old one and unlabelled samples."""

from dataclasses import replace

import numpy as np

from unbraid.core.errors import UnbraidError, log
from unbraid.core.seeds import at_most
from unbraid.core.threads import cpu_setup
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.inputs import Inputs
from unbraid.runs.run import Run
from unbraid.runs.stored_harmonization import without_codes
from unbraid.sites.adapting.adaptation import UNNAMED, Adaptation
from unbraid.sites.adapting.arriving import adapted
from unbraid.sites.adapting.preparing import with_rehearsal
from unbraid.sites.harmonizing.datasets import observations
from unbraid.sites.model import Seen, SiteModel
from unbraid.sources.opening import with_folder_sites
from unbraid.splits.splits import units_of

_MAX_VALUES, _MAX_ROWS = 2**25, 20_000


def adapt(run: Run, dataset: Dataset) -> Run:
    """Adapts a run to these samples, and gives the new run.

    No label or target is read. Sites from an earlier adaptation stay, unless they recur.
    """
    run.require_whole()
    dataset = with_folder_sites(dataset, run.data.classes)
    answers = [run.data.columns.get(role) for role in ("label", "target")]
    covariates = {name: part for name, part in dataset.covariates.items() if name not in answers}
    dataset = replace(dataset, labels=None, targets=None, covariates=covariates)
    if not (run.data.classes or run.sites.harmonization):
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
    model, adaptation, shares = run.sites, run.sites.adaptation or Adaptation(), None
    with cpu_setup(None):
        if run.data.classes:
            model = with_rehearsal(model, run.predictor, run.held_out_data)
            seen = run.predictor.of_rows(inputs, dataset.rows)
            arrived = seen, sites, units_of(dataset, dataset.rows)
            if run.self_trains:
                run, adaptation, shares = _self_trained(run, model, inputs, dataset.rows, *arrived)
            else:
                adaptation, shares = adapted(model, *arrived)
        if known := model.harmonization:
            x, format_ = run.harmonized_values(dataset, dataset.rows, inputs), run.data.format
            x = without_codes(known, x, format_.limits) if format_.measured else x
            table = observations(dataset, dataset.rows, x, sites)
            known = known.with_sites(table, shares if known.classes == run.data.classes else None)
    return replace(run, sites=replace(model, adaptation=adaptation, harmonization=known))


def _self_trained(
    run: Run,
    model: SiteModel,
    inputs: Inputs,
    rows: np.ndarray,
    seen: Seen,
    sites: Categories,
    subjects: np.ndarray,
) -> tuple[Run, Adaptation, np.ndarray | None]:
    """Adapts as `adapted` does, and gives the run an encoder for each site that it accepts."""
    from unbraid.codes.self_training import self_trained  # and with it PyTorch

    encoders = dict(run.codes.site_encoders)

    def self_train(name: str, at: np.ndarray) -> np.ndarray:
        own = inputs, rows[at], seen.outputs[at]
        encoders[name] = self_trained(run.codes, run.config, run.data.format, *own)
        codes = replace(run.codes, site_encoders=encoders)
        parts = np.split(seen.outputs[at], range(inputs.chunk, at.sum(), inputs.chunk))
        each = zip(inputs.chunks(rows[at]), parts, strict=True)
        return np.concatenate([codes.at_site(name, *part) for part in each])

    adaptation, shares = adapted(model, seen, sites, subjects, self_train)
    networks = replace(run.codes, site_encoders={name: encoders[name] for name in adaptation.sites})
    return replace(run, networks=networks), adaptation, shares


def _sites(run: Run, dataset: Dataset) -> Categories:
    """Gives the rows' sites. Styles count as sites where the user says so, now or in training."""
    trained = run.sites.harmonization or run.sites.names
    if not (dataset.styles and (dataset.has_sites or trained)):
        log.info("The samples are taken as one new site. If they are from several, give --site")
        return Categories(np.zeros(len(dataset.rows), int), (UNNAMED,))
    dataset.require_sites()
    sites = dataset.styles[dataset.rows]
    return sites.matched_to(sites.present)
