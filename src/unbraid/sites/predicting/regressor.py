"""Fitting the regressor of a run that predicts a number."""

from collections.abc import Callable
from functools import partial

import numpy as np

from unbraid.core.sequences import as_vectors
from unbraid.planning.plan import Plan
from unbraid.sites.auditing.signal import known_sites
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.predicting.classifier import OutOfFold
from unbraid.sites.predicting.features import fitted_features
from unbraid.sites.predicting.regression import fit_regression
from unbraid.splits.splits import units_of


def fit_regressor(
    plan: Plan, rows: np.ndarray, encode: Callable[[np.ndarray], np.ndarray] | None = None
) -> tuple[Scorer, OutOfFold]:
    """Fits a regressor to these rows' vectors, or to the codes that `encode` makes of a batch."""
    assert plan.dataset.targets is not None
    format_, seed = plan.format, plan.config.seed
    vectors, gaps = partial(plan.inputs.vectors, convert=encode or as_vectors), format_.gap_columns
    columns = np.r_[format_.signal_columns, gaps[: len(gaps) * plan.config.classifier.gaps]]
    features, places, x = fitted_features(vectors, rows, None if encode else columns, seed)
    subjects = units_of(plan.dataset, rows := rows[places])
    sites = known_sites(plan, rows)[1] if plan.dataset.has_sites else 0 * rows
    found = fit_regression(x, plan.dataset.targets[rows], sites, subjects, seed)
    tested = OutOfFold(rows[found.places], found.numbers[:, None], 0 * found.places)
    return features.absorbed(found.scorer, vectors(rows[:1]).shape[1]), tested
