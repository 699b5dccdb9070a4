"""Fitting the regressor of a run that predicts a number."""

from collections.abc import Callable

import numpy as np

from unbraid.core.seeds import at_most
from unbraid.core.sequences import as_vectors
from unbraid.planning.plan import Plan
from unbraid.sites.auditing.signal import known_sites
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.predicting.classifier import OutOfFold
from unbraid.sites.predicting.features import Features
from unbraid.sites.predicting.regression import fit_regression
from unbraid.splits.splits import units_of

# Caps on the memory and the time of the fit.
_MAX_FITTED_VALUES, _MAX_FITTED_ROWS = 2**25, 50_000


def fit_regressor(
    plan: Plan, rows: np.ndarray, encode: Callable[[np.ndarray], np.ndarray] | None = None
) -> tuple[Scorer, OutOfFold]:
    """Fits a regressor to these rows' vectors, or to the codes that `encode` makes of a batch."""
    assert plan.dataset.targets is not None
    format_, seed = plan.format, plan.config.seed
    most = _MAX_FITTED_ROWS if encode else _MAX_FITTED_VALUES // format_.vector_width
    rows = at_most(rows, min(_MAX_FITTED_ROWS, most), seed)
    x, gaps = plan.inputs.vectors(rows, encode or as_vectors), format_.gap_columns
    columns = np.r_[format_.signal_columns, gaps[: len(gaps) * plan.config.classifier.gaps]]
    features, subjects = Features.fit(x, None if encode else columns), units_of(plan.dataset, rows)
    sites = known_sites(plan, rows)[1] if plan.dataset.has_sites else 0 * rows
    found = fit_regression(features(x), plan.dataset.targets[rows], sites, subjects, seed)
    tested = OutOfFold(rows[found.places], found.numbers[:, None], 0 * found.places)
    return features.absorbed(found.scorer, x.shape[1]), tested
