"""What a run learns in training, so that it can later adapt to other sites."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING
from unbraid.modalities.format import TrainingData
from unbraid.sites.adapting.regression import Predictions
from unbraid.sites.adapting.rehearsal import Rehearsal, rehearse
from unbraid.sites.adapting.separation import Separation, Unseen, cross_validated
from unbraid.sites.effects import SiteEffects
from unbraid.sites.model import Predictor, SiteModel
from unbraid.sites.predicting.classifier import Selected
from unbraid.splits.splits import units_of

# Caps on the memory and the time of fitting the effects, and of the rehearsal.
_MAX_VALUES, _MAX_ROWS, _MAX_CLASSES = 2**24, 10_000, 200
_MAX_REHEARSED = 2000


class _Rows(NamedTuple):
    """Labelled rows of a data set, with a predictor's vectors and outputs for them."""

    x: np.ndarray
    outputs: np.ndarray
    y: np.ndarray
    sites: np.ndarray
    subjects: np.ndarray
    targets: np.ndarray | None

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        data: TrainingData[Any],
        names: tuple[str, ...],
        rows: np.ndarray,
    ) -> Self:
        """Takes those of these rows that have a class, and a site among any `names`."""
        dataset = data.dataset
        assert dataset.labels is not None
        y, sites = dataset.labels[rows].matched_to(data.classes).numbers, 0 * rows
        if names and dataset.styles:
            sites = dataset.styles[rows].matched_to(names).numbers
        rows, y, sites = (part[(y != MISSING) & (sites != MISSING)] for part in (rows, y, sites))
        targets = None if dataset.targets is None else dataset.targets[rows]
        seen = predictor.of_rows(data.inputs, rows)
        return cls(*seen, y, sites, units_of(dataset, rows), targets)


def rehearsed(
    model: SiteModel,
    predictor: Predictor,
    data: TrainingData[Any],
    rows: np.ndarray,
    selected: Selected | None,
) -> SiteModel:
    """Adds `effects`, and `rehearsal` or `predicted`, from these labelled training rows."""
    width = predictor.of_rows(data.inputs, rows[:1]).vectors.shape[1]
    if not (shape := _shape(model, data, width)):
        return model
    size = width if predictor.columns is not None else math.prod(data.format.shape)  # a picture's
    rows = at_most(rows, most := min(_MAX_ROWS, max(500, _MAX_VALUES // size)))
    known = _Rows.of(predictor, data, model.names, rows)
    effects = SiteEffects.fit(known.x, known.y, known.sites, shape)
    model = replace(model, effects=effects)
    if predictor.columns is None or known.targets is not None:
        return _with_predicted(model, predictor, known)
    places = at_most(np.arange(len(known.y)), _MAX_REHEARSED)
    x, outputs, y, sites, subjects = (part[places] for part in known[:-1])
    unseen = cross_validated(effects, x, y, sites, subjects)
    separation = Separation.of(effects, unseen, y, sites, outputs)
    if not (selected and shape[0] > 1):
        return replace(model, rehearsal=Rehearsal(separation))
    places = at_most(np.arange(len(selected.rows)), min(most, _MAX_REHEARSED))
    given = selected.data[places]
    few = _Rows.of(predictor, data, model.names, selected.rows[places])

    def refitted(fit: np.ndarray) -> np.ndarray:
        return selected.selection.fit(given[fit])(given.x).astype(float)

    found = rehearse(separation, few.x, few.y, few.sites, few.subjects, refitted)
    return replace(model, rehearsal=found)


def with_rehearsal(
    model: SiteModel, predictor: Predictor, held_out: TrainingData[Any]
) -> SiteModel:
    """Fits what `rehearsed` adds to the held-out rows, where a stored run lacks it."""
    if model.effects and (model.rehearsal or model.predicted or predictor.columns is None):
        return model
    held = _Rows.of(predictor, held_out, model.names, held_out.dataset.rows)
    if not (shape := _shape(model, held_out, held.x.shape[1])) or len(set(held.y)) < 2:
        raise UnbraidError(
            "This run has too many classes and sites to adapt, or keeps too few samples. Train on "
            f"at most {_MAX_CLASSES} classes."
        )
    effects = model.effects or SiteEffects.fit(held.x, held.y, held.sites, shape)
    if predictor.columns is None or held.targets is not None:
        return _with_predicted(replace(model, effects=effects), predictor, held)
    unseen = Unseen.of(effects, held.x, held.sites)
    if not model.effects:
        unseen = cross_validated(effects, held.x, held.y, held.sites, held.subjects)
    separation = Separation.of(effects, unseen, held.y, held.sites, held.outputs)
    return replace(model, effects=effects, rehearsal=Rehearsal(separation))


def _shape(model: SiteModel, data: TrainingData[Any], width: int) -> tuple[int, int] | None:
    """Gives the shape of the cells, unless they would be too large."""
    sites, classes = max(1, len(model.names)), len(data.classes)
    fits = classes <= _MAX_CLASSES and 0 < sites * classes * max(width, classes) <= _MAX_VALUES
    return (sites, classes) if fits and width else None


def _with_predicted(model: SiteModel, predictor: Predictor, known: _Rows) -> SiteModel:
    if known.targets is None or predictor.columns is None:
        return model
    return replace(model, predicted=Predictions.of(known.outputs[:, 0], known.targets, known.sites))
