"""Assessing a labelled run: how much the site matters, and what to expect of the classifier."""

from dataclasses import replace
from functools import partial

import numpy as np

from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING
from unbraid.groups.confounding import measure_confounding
from unbraid.planning.labelling import AUDITED_SAMPLES, Labelling
from unbraid.planning.plan import Plan
from unbraid.sites.auditing.assessment import Assessment, Forecast, Tried
from unbraid.sites.auditing.forecast import NoForecast, cells_at_risk, forecast
from unbraid.sites.auditing.looks import Assign, can_search, find_looks
from unbraid.sites.auditing.signal import by_subject, describe_sites, known_sites
from unbraid.sites.model import Predictor
from unbraid.sites.predicting.candidates import PENALTIES, Candidate, Labelled, fit_candidates
from unbraid.sites.predicting.classifier import Selected
from unbraid.sites.predicting.features import Features
from unbraid.sites.predicting.selection import Selection, out_of_fold
from unbraid.splits.folds import cell_folds, row_folds
from unbraid.splits.splits import units_of

# The baseline is the best of these, so that it is tuned as the run's classifier is.
_PLAIN = [Candidate("logistic", penalty, 0.0) for penalty in PENALTIES]
# Caps on the time of the baseline and of the forecast's cross-validation.
_MAX_PLAIN_ROWS, _MAX_PLAIN_WIDTH = 3000, 128
_FORECAST_FOLDS, _FORECAST_CANDIDATES = 12, 3


def assess(
    plan: Plan, labelling: Labelling, predictor: Predictor, selected: Selected | None
) -> Assessment:
    """Assesses how much the site matters, and what accuracy to expect.

    Nothing that it finds reaches the model, so it may read the styles and the held-out rows.
    """
    sites, (looks, sides) = describe_sites(plan, labelling.groups), find_looks(plan) or (None, None)
    known = Assessment(
        sites=sites,
        looks=looks,
        searched=can_search(plan),
        group_subjects=_group_subjects(plan, labelling),
        tried=_tried(selected.selection) if selected else [],
        half_blind=plan.half_blind,
        leak=plan.dataset.leak,
    )
    if plan.dataset.targets is not None:
        return known
    counts, styles = _tested_groups(plan, labelling, known)
    if looks and sides and measure_confounding(counts).verdict == "none":
        counts, styles = np.array(looks.subjects or looks.counts), sides
    try:
        if selected:
            expected = _from_folds(selected, counts, styles(selected.rows))
        else:
            expected = _from_held_out(plan, labelling, predictor, counts, styles)
    except NoForecast as reason:
        return known.model_copy(update={"no_forecast": str(reason)})
    expected = expected.model_copy(update={"of_looks": styles is sides})
    return known.model_copy(update={"forecast": expected})


def _tried(found: Selection) -> list[Tried]:
    on_cells = (None if np.isnan(score) else score for score in found.on_cells)
    each = zip(found.tried, on_cells, np.nan_to_num(found.on_rows), found.shares, strict=True)
    return [
        Tried(**one._asdict(), on_cells=cells, on_rows=rows, share=share)
        for one, cells, rows, share in each
    ]


def _tested_groups(
    plan: Plan, labelling: Labelling, known: Assessment
) -> tuple[np.ndarray, Assign]:
    """Gives the counts of the sites, or else of found styles, and what sorts rows into them."""
    if sites := known.sites:
        return np.array(sites.subjects or sites.counts), lambda rows: known_sites(plan, rows)[1]
    counts = np.array(known.group_subjects or labelling.groups.counts)
    if plan.modality.clusters_are_styles:
        return counts, partial(_assigned, plan, labelling)
    return counts.sum(0, keepdims=True), np.zeros_like


def _group_subjects(plan: Plan, labelling: Labelling) -> list[list[float]] | None:
    if plan.dataset.subjects is None:
        return None
    few = at_most(np.arange(len(labelling.rows)), AUDITED_SAMPLES)
    members = _assigned(plan, labelling, rows := labelling.rows[few])
    return by_subject(plan, rows, members, labelling.labels[few], len(labelling.groups.names))


def _assigned(plan: Plan, labelling: Labelling, rows: np.ndarray) -> np.ndarray:
    return np.concatenate([labelling.groups.assign(x) for x in plan.inputs.chunks(rows)])


def _from_folds(selected: Selected, counts: np.ndarray, styles: np.ndarray) -> Forecast:
    selection, data, (basis, at_risk) = selected.selection, selected.data, cells_at_risk(counts)
    scores = dict(zip(selection.tried, selection.on_rows, strict=True))
    lines = [max(_PLAIN, key=scores.__getitem__)] if _PLAIN[0] in scores else _PLAIN
    if basis == "unseen":
        # More folds than selection has, so that each takes less away from the final fit.
        folds = cell_folds(data.y, styles, data.subjects, _FORECAST_FOLDS, data.seed)
        best = np.argsort(-selection.shares)[:_FORECAST_CANDIDATES]
        logits = out_of_fold([*(selection.tried[n] for n in best), *lines], data, folds)
        each, plain = np.split(logits, [len(best)])
        ours = np.tensordot(selection.factors[best], each, 1)
    else:
        folds = row_folds(styles * data.classes + data.y, data.subjects, 3, data.seed)
        ours, plain = selection.logits, out_of_fold(lines, data, folds)
    kept = (styles != MISSING) & at_risk[styles, data.y]
    return forecast(basis, replace(data, groups=styles)[kept], ours[kept], plain[:, kept])


def _from_held_out(
    plan: Plan, labelling: Labelling, predictor: Predictor, counts: np.ndarray, assign: Assign
) -> Forecast:
    assert plan.dataset.labels is not None
    basis, at_risk = cells_at_risk(counts)
    if basis == "unseen":
        raise NoForecast("the missing combinations could only be tested by training many times")
    held = np.setdiff1d(plan.split.held_out, plan.split.train)
    rows = np.r_[held, labelling.set_aside[0]]
    if not len(rows):
        raise NoForecast("no sample was held out")
    y = plan.dataset.labels[rows].matched_to(plan.classes).numbers
    styles = assign(rows)
    kept = np.flatnonzero((y != MISSING) & (styles != MISSING) & at_risk[styles, y])
    rows, y, styles = (part[at_most(kept, _MAX_PLAIN_ROWS)] for part in (rows, y, styles))
    if not len(rows):
        raise NoForecast("no held-out sample shows a rare combination")
    few = at_most(np.arange(len(labelling.rows)), _MAX_PLAIN_ROWS)
    x, known = plan.inputs.vectors(labelling.rows[few]), labelling.labels[few]
    features = Features.fit(x, max_width=_MAX_PLAIN_WIDTH)
    data = Labelled(features(x), known, 0 * known, few, len(plan.classes))
    new = features(plan.inputs.vectors(rows))
    plain = np.array([scorer(new) for scorer in fit_candidates(_PLAIN, data)])
    tested = Labelled(new, y, styles, units_of(plan.dataset, rows), len(plan.classes))
    return forecast(basis, tested, predictor.of_rows(plan.inputs, rows).outputs, plain)
