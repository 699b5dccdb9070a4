"""Assessing a labelled run: how much the site matters, and what to expect of the classifier."""

from dataclasses import replace

import numpy as np

from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING
from unbraid.groups.confounding import measure_confounding
from unbraid.heads.candidates import Candidate, Labelled, fit_candidates
from unbraid.heads.features import Features
from unbraid.heads.selection import out_of_fold
from unbraid.networks.model import Model
from unbraid.pipeline.classifier import Selected, logits_of
from unbraid.pipeline.forecasting import NoForecast, cells_at_risk, forecast
from unbraid.pipeline.plan import Plan
from unbraid.pipeline.sites import describe_sites, known_sites
from unbraid.pipeline.supervision import Labelling
from unbraid.pipeline.vectors import vectors_of
from unbraid.runs.assessment import Assessment, Forecast, Tried
from unbraid.splits.folds import cell_folds, row_folds
from unbraid.splits.splits import units_of

PLAIN = Candidate("logistic", 0.2, 0.0)
_MAX_PLAIN_ROWS, _MAX_PLAIN_WIDTH = 3000, 128
_FORECAST_FOLDS, _FORECAST_CANDIDATES = 12, 3


def assess(plan: Plan, labelling: Labelling, model: Model, selected: Selected | None) -> Assessment:
    """Nothing that it finds reaches the model, so it may read the styles and the held-out rows."""
    sites = describe_sites(plan, labelling.groups)
    counts, tried = np.array(sites.counts) if sites else labelling.groups.counts, []
    if selected:
        found = selected.selection
        scores = zip(found.on_cells, found.on_rows, found.shares, strict=True)
        for one, (cells, rows, share) in zip(found.tried, scores, strict=True):
            tried.append(Tried(**one._asdict(), on_cells=cells, on_rows=rows, share=share))
    known = Assessment(sites=sites, tried=tried, half_blind=plan.half_blind, leak=plan.dataset.leak)
    if plan.dataset.targets is not None:
        return known
    try:
        if plan.half_blind and not sites and measure_confounding(counts).verdict == "none":
            raise NoForecast("the styles of photographs cannot be seen without a backbone")
        if selected:
            expected = _from_folds(plan, labelling, selected, counts, bool(sites))
        else:
            expected = _from_held_out(plan, labelling, model, counts, bool(sites))
    except NoForecast as reason:
        return known.model_copy(update={"no_forecast": str(reason)})
    return known.model_copy(update={"forecast": expected})


def _styles(plan: Plan, labelling: Labelling, rows: np.ndarray, named: bool) -> np.ndarray:
    if named:
        return known_sites(plan, rows)[1]
    return np.concatenate([labelling.groups.assign(x) for x in plan.inputs.chunks(rows)])


def _from_folds(
    plan: Plan, labelling: Labelling, selected: Selected, counts: np.ndarray, named: bool
) -> Forecast:
    (selection, rows, data), (basis, at_risk) = selected, cells_at_risk(counts)
    styles = _styles(plan, labelling, rows, named)
    if basis == "unseen":
        # More folds than selection has, so that each takes less away from the final fit.
        folds = cell_folds(data.y, styles, data.subjects, _FORECAST_FOLDS, data.seed)
        best = np.argsort(-selection.shares)[:_FORECAST_CANDIDATES]
        *each, plain = out_of_fold([*(selection.tried[n] for n in best), PLAIN], data, folds)
        ours = np.tensordot(selection.factors[best], each, 1)
    else:
        folds = row_folds(styles * data.classes + data.y, data.subjects, 3, data.seed)
        ours, plain = selection.mixed_logits, out_of_fold([PLAIN], data, folds)[0]
    kept = (styles != MISSING) & at_risk[styles, data.y]
    return forecast(basis, replace(data, groups=styles)[kept], ours[kept], plain[kept])


def _from_held_out(
    plan: Plan, labelling: Labelling, model: Model, counts: np.ndarray, named: bool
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
    styles = _styles(plan, labelling, rows, named)
    kept = np.flatnonzero((y != MISSING) & (styles != MISSING) & at_risk[styles, y])
    rows, y, styles = (part[at_most(kept, _MAX_PLAIN_ROWS)] for part in (rows, y, styles))
    if not len(rows):
        raise NoForecast("no held-out sample shows a rare combination")
    few = at_most(np.arange(len(labelling.rows)), _MAX_PLAIN_ROWS)
    x, known = vectors_of(plan.inputs, labelling.rows[few]), labelling.labels[few]
    features = Features.fit(x, max_width=_MAX_PLAIN_WIDTH)
    data = Labelled(features(x), known, 0 * known, few, len(plan.classes))
    (plain,) = fit_candidates([PLAIN], data)
    new = features(vectors_of(plan.inputs, rows))
    tested = Labelled(new, y, styles, units_of(plan.dataset, rows), len(plan.classes))
    return forecast(basis, tested, logits_of(plan, model, rows), plain(new))
