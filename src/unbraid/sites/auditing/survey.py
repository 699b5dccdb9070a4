"""The audit's overview of the data: its variance, principal components, covariates and gaps."""

import numpy as np

from unbraid.core.seeds import stream
from unbraid.data.dataset import MISSING, Categories
from unbraid.groups.groups import Groups
from unbraid.planning.plan import Plan
from unbraid.sites.auditing.signal import site_vectors
from unbraid.sites.describing.overview import MIN_ROWS, Overview, described_rows, in_deviations
from unbraid.sites.describing.variables import all_variables
from unbraid.sites.describing.variance import variance_shares
from unbraid.sites.harmonizing.datasets import observations

_MAPPED = 800  # a cap on time


def survey(plan: Plan, groups: Groups, rows: np.ndarray) -> tuple[Overview, dict[str, np.ndarray]]:
    """Describes some of these rows, and gives the share of the variance of each variable."""
    dataset, format_ = plan.dataset, plan.format
    sites = dataset.styles or Categories(np.zeros(len(dataset), int), ("",))
    if (sites.numbers[rows] != MISSING).any():
        rows = rows[sites.numbers[rows] != MISSING]
    rows = stream(0, "survey").permutation(rows)[: described_rows(format_.vector_width)]
    table = observations(dataset, rows, format_.measurements(dataset.samples, rows), sites[rows])
    x, parts = site_vectors(plan, groups, rows).astype(float), format_.parts
    if own := [(n, parts[name][0]) for n, name in enumerate(format_.measured) if name in parts]:
        measured, places = np.array(own).T
        x = np.where(np.isnan(table.x[:, measured]), np.nan, x[:, places])
    x, variables = in_deviations(x), all_variables(table, dataset.columns)
    variance = variance_shares([x], variables) if len(rows) >= MIN_ROWS else {}
    return Overview.of(table, dataset.columns, format_.measured, [x[:_MAPPED]]), variance
