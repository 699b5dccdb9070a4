"""Training a planned run."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.seeds import at_most
from unbraid.core.supervision import Needs
from unbraid.core.threads import cpu_setup
from unbraid.data.dataset import Dataset
from unbraid.data.targets import cuts_of
from unbraid.planning.labelling import Labelling, fit_label_offsets
from unbraid.planning.plan import Plan
from unbraid.runs.fingerprint import sample_hashes
from unbraid.runs.held_out import pack_held_out, unpack_held_out
from unbraid.runs.run import DataRecord, Run, predictor_for, why_not_harmonize
from unbraid.sites.adapting.preparing import rehearsed
from unbraid.sites.auditing.assessing import assess
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.datasets import fit_harmonization, harmonized_table, style_table
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.harmonizing.observations import Observations
from unbraid.sites.model import SiteModel
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.predicting.classifier import Selected, select_classifier
from unbraid.sites.predicting.regressor import fit_regressor

if TYPE_CHECKING:
    from unbraid.codes.model import CodeModel

_STAND_INS = 2000  # training samples to score and show when none is held out


def record_of(plan: Plan) -> DataRecord:
    """What the run's data.json will hold."""
    return DataRecord(
        source=Path(plan.dataset.source).name or plan.dataset.source,
        warnings=plan.dataset.told_warnings,
        fingerprint=plan.fingerprint,
        format=plan.format,
        classes=plan.classes,
        label_type=plan.dataset.labels.value_type if plan.dataset.labels else "text",
        columns=plan.dataset.columns,
        missing_codes=plan.dataset.missing_codes,
        cuts=()
        if (targets := plan.dataset.targets) is None
        else cuts_of(targets[plan.split.train]),
    )


def fit(
    plan: Plan, on_start: Callable[[], Path] | None = None, own: Mapping[str, Any] | None = None
) -> Run:
    """Fits the predictor, the codes and what is known of the sites.

    `on_start` is called once every check has passed, and names the checkpoint. `own` holds the
    user's own networks.
    """
    from unbraid.codes.fitting import fit_networks, with_possible_drawing

    plan = with_possible_drawing(plan)
    with cpu_setup(plan.config.training.threads):
        labelling, table = fit_label_offsets(plan), harmonized_table(plan)
        scorer, selected = _select(plan, labelling)
        networks, labelling = fit_networks(plan, labelling, scorer, on_start, own)
        sites = SiteModel(scorer)
        if labelling := selected.labelling if selected else labelling:
            predictor = predictor_for(plan.format, scorer, networks)
            found = assess(plan, labelling, predictor, selected)
            sites = SiteModel(scorer, labelling.groups, labelling.offsets, found)
            sites = rehearsed(sites, predictor, plan, labelling.rows, selected)
        sites = replace(sites, harmonization=_harmonization(plan, table, networks))
        return Run(plan.config, record_of(plan), sites, networks, plan.split, *_kept(plan))


def _select(plan: Plan, labelling: Labelling | None) -> tuple[Scorer | None, Selected | None]:
    if not labelling or plan.config.classifier.select == "none":
        return None, None
    if plan.dataset.targets is not None:
        return fit_regressor(plan, labelling.rows).scorer, None
    return (selected := select_classifier(plan, labelling)).scorer, selected


def _harmonization(
    plan: Plan, table: tuple[Observations, Kinds] | None, networks: "CodeModel | None"
) -> Harmonization | None:
    if not plan.dataset.has_sites or why_not_harmonize(plan.format, networks):
        return None
    try:
        if table is None:
            assert networks is not None
            table = style_table(plan, partial(networks.styles, plan.inputs))
        return fit_harmonization(plan, table)
    except UnbraidError as error:
        warn(f"This run will not be able to harmonise. {error}")
        return None


def _kept(plan: Plan) -> tuple[Dataset, np.ndarray | None]:
    """Gives the samples to score and show, and the hashes of those that trained."""
    split, hashes = plan.split, None
    scored = split.held_out if len(split.held_out) else at_most(split.train, _STAND_INS)
    if plan.config.method.needs is Needs.LABELS or plan.dataset.has_sites:
        hashes = sample_hashes(plan.dataset.samples, plan.format, split.train)
    return unpack_held_out(pack_held_out(plan, scored)), hashes
