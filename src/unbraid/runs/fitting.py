"""Training a planned run."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unbraid.codes.linear import LinearAutoencoder
from unbraid.core.errors import UnbraidError, log, recording, warn
from unbraid.core.seeds import at_most
from unbraid.core.threads import cpu_setup
from unbraid.data.dataset import Dataset
from unbraid.data.targets import as_numbers, cuts_of, looks_continuous
from unbraid.modalities.base import Dotted
from unbraid.modalities.registry import modality_for
from unbraid.planning.config import learns_labels
from unbraid.planning.labelling import Labelling, fit_label_offsets
from unbraid.planning.photographs import AUTO
from unbraid.planning.plan import Plan
from unbraid.planning.preparing import make_plan
from unbraid.runs.fingerprint import sample_hashes
from unbraid.runs.held_out import pack_held_out, pack_known, unpack_held_out
from unbraid.runs.run import DataRecord, Run, predictor_for, why_not_harmonize
from unbraid.sites.adapting.preparing import rehearsed
from unbraid.sites.auditing.assessing import assess
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.datasets import fit_harmonization, harmonized_table, style_table
from unbraid.sites.harmonizing.findings import kinds_line
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.harmonizing.observations import Observations
from unbraid.sites.model import SiteModel
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.predicting.classifier import OutOfFold, Selected, select_classifier
from unbraid.sites.predicting.regressor import fit_regressor

if TYPE_CHECKING:
    from unbraid.codes.model import CodeModel

_STAND_INS, _KEPT_VALUES = 2000, 2**17  # training samples to show when none is held out


def plan_for(dataset: Dataset, settings: Dotted) -> Plan:
    """Makes the plan, after a trial of two encoders where the backbone is `AUTO`."""
    if settings.get("data.backbone") != AUTO:
        return make_plan(dataset, settings)
    from unbraid.codes.encoder_choice import plan_with_encoder  # and with it PyTorch

    with recording() as warnings:
        plan = plan_with_encoder(dataset, settings)
    return replace(plan, dataset=plan.dataset.warned(warnings))


def record_of(plan: Plan) -> DataRecord:
    """Gives what the run's data.json will hold."""
    targets = plan.dataset.targets
    return DataRecord(
        source=Path(plan.dataset.source).name or plan.dataset.source,
        warnings=plan.dataset.told_warnings,
        fingerprint=plan.fingerprint,
        format=plan.format,
        classes=plan.classes,
        label_type=plan.dataset.labels.value_type if plan.dataset.labels else "text",
        columns=plan.dataset.columns,
        missing_codes=plan.dataset.missing_codes,
        cuts=() if targets is None else cuts_of(targets[plan.split.train]),
    )


def fit(
    plan: Plan, on_start: Callable[[], Path] | None = None, own: Mapping[str, Any] | None = None
) -> Run:
    """Fits the predictor, the codes and what is known of the sites.

    `on_start` is called once every check has passed, and names the checkpoint. `own` holds the
    user's own networks.
    """
    config, networks, linear = plan.config, None, None
    if config.method.trains:
        from unbraid.codes.fitting import fit_networks, with_possible_drawing  # and PyTorch

        plan = with_possible_drawing(plan)
    with cpu_setup(config.training.threads):
        labelling, table = fit_label_offsets(plan), harmonized_table(plan)
        if table:
            log.info(kinds_line(table[1], plan.format.measured))
        scorer, selected, tested = _select(plan, labelling)
        if config.method.trains:
            networks, labelling = fit_networks(plan, labelling, scorer, on_start, own)
        else:
            linear = LinearAutoencoder.fit(plan, scorer)
            if on_start:
                on_start()
        sites = SiteModel(scorer)
        if labelling := selected.labelling if selected else labelling:
            predictor = predictor_for(plan.format, scorer, networks)
            found = assess(plan, labelling, predictor, selected)
            sites = SiteModel(scorer, labelling.groups, labelling.offsets, found)
            sites = rehearsed(sites, predictor, plan, labelling.rows, selected)
        sites = replace(sites, harmonization=_harmonization(plan, table, networks))
        scored = None
        if linear and tested and len(tested.rows) and not len(plan.split.held_out):
            outputs = {"outputs": tested.outputs, "group": tested.members}
            scored = unpack_held_out(pack_known(plan.dataset, tested.rows) | outputs)
        return Run(
            plan.config, record_of(plan), sites, networks, plan.split, *_kept(plan), linear, scored
        )


def with_label_to_keep(dataset: Dataset) -> Dataset:
    """Readies data for `fit_harmonizer`: a label of many numbers is a target, and ids are none."""
    if (labels := dataset.labels) and dataset.targets is None and looks_continuous(labels):
        return replace(dataset, labels=None, targets=as_numbers(labels, "The label"))
    if labels and labels.are_ids:
        warn("Nearly every row has a label of its own, so the labels are ids, and are not used.")
        return replace(dataset, labels=None)
    return dataset


def fit_harmonizer(dataset: Dataset, settings: Dotted) -> Run:
    """Fits a run that can do nothing but harmonise this data, and is never saved."""
    modality = modality_for(dataset.samples)
    if not (modality.is_linear or modality.on_pixels):
        raise UnbraidError(f"Only pictures and numbers can be harmonised. {modality.redraw_hint}")
    if not dataset.has_sites:
        raise UnbraidError(
            "Harmonising needs each sample's site. Name its column with --site, or for "
            "pictures pass --site style (<site>/<class>/<file>) or --site folder (<site>/<file>)."
        )
    labels, targets = dataset.labels, dataset.targets
    # No classifier is fitted, so the labels need not suit one.
    unlabelled = replace(dataset, labels=None, targets=None)
    pictures = {"method.name": "beta-vae", "network.kind": "resnet"}  # which is never built
    kind = pictures if modality.on_pixels else {"method.name": "linear"}
    plan = make_plan(unlabelled, {**settings, **kind}, "unsaved")
    plan = replace(plan, dataset=replace(plan.dataset, labels=labels, targets=targets))
    if (table := harmonized_table(plan)) is None and not modality.on_pixels:
        raise UnbraidError(
            f"{dataset.source} has no column of numbers to harmonise. Check --input."
        )
    sites = SiteModel(harmonization=fit_harmonization(plan, table or _styles(plan, None)))
    return Run(plan.config, record_of(plan), sites, None, plan.split, plan.dataset, None)


def _select(
    plan: Plan, labelling: Labelling | None
) -> tuple[Scorer | None, Selected | None, OutOfFold | None]:
    if not labelling or plan.config.classifier.select == "none":
        return None, None, None
    if plan.dataset.targets is not None:
        scorer, tested = fit_regressor(plan, labelling.rows)
        return scorer, None, tested
    selected = select_classifier(plan, labelling)
    return selected.scorer, selected, selected.out_of_fold


def _harmonization(
    plan: Plan, table: tuple[Observations, Kinds] | None, networks: "CodeModel | None"
) -> Harmonization | None:
    if not plan.dataset.has_sites or why_not_harmonize(plan.format, networks):
        return None
    try:
        return fit_harmonization(plan, table or _styles(plan, networks))
    except UnbraidError as error:
        warn(f"This run will not be able to harmonise. {error}")
        return None


def _styles(plan: Plan, networks: "CodeModel | None") -> tuple[Observations, Kinds]:
    if plan.format.matches_styles:
        return style_table(plan, partial(plan.format.styles, plan.dataset.samples))
    assert networks is not None
    return style_table(plan, partial(networks.styles, plan.inputs))


def _kept(plan: Plan) -> tuple[Dataset, np.ndarray | None]:
    """Gives the samples to score and show, and the hashes of those that trained."""
    split, method, hashes, most = plan.split, plan.config.method, None, _STAND_INS
    if not method.trains:  # it shows them, and scores by cross-validation
        fitting = _KEPT_VALUES // plan.format.vector_width
        most = np.clip(min(len(split.train) // 5, fitting), 5, most)
    scored = split.held_out if len(split.held_out) else at_most(split.train, most)
    if learns_labels(plan.config) or plan.dataset.has_sites:
        hashes = sample_hashes(plan.dataset.samples, plan.format, split.train)
    return unpack_held_out(pack_held_out(plan, scored)), hashes
