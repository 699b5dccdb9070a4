"""What is known of each row, by name: numbers with NaN for gaps, or text with "" for gaps."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import rankdata

from unbraid.core.grouping import centred_by, numbered
from unbraid.data.dataset import Categories
from unbraid.sites.harmonizing.covariates import without_usual_codes
from unbraid.sites.harmonizing.observations import TARGET, Observations

SITE, ORDER = "the site", "the run order"


def is_number(values: np.ndarray) -> bool:
    """Tells whether a variable is a quantity. Two values are two categories."""
    return values.dtype.kind == "f" and len(np.unique(values[np.isfinite(values)])) > 2


def levels_of(values: np.ndarray) -> Categories:
    """Takes a variable for categories."""
    return Categories.of(values.tolist())


def kept_variables(table: Observations, columns: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Gives those of the label, target and covariates that vary. `columns` names the roles."""
    found = {columns.get("label", "the class"): table.labels.spelled()} if table.labels else {}
    for name, values in table.covariates.items():
        if values.dtype.kind == "f":
            values = without_usual_codes(np.where(np.isinf(values), np.nan, values))
        found[columns.get("target", "the target") if name == TARGET else name] = values
    return {name: values for name, values in found.items() if len(levels_of(values).names) > 1}


def all_variables(table: Observations, columns: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Gives the site, the `kept_variables`, and how far through its site's run each row was."""
    found = {SITE: table.sites.spelled()} if len(table.sites.present) > 1 else {}
    found |= kept_variables(table, columns)
    if table.order is not None and is_number(table.order):
        found[ORDER] = np.full(len(table), np.nan)
        for site in np.unique(table.sites.numbers):
            at = (table.sites.numbers == site) & ~np.isnan(table.order)
            found[ORDER][at] = (rankdata(table.order[at]) - 0.5) / max(1, at.sum())
    return found


def between_sites(x: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Gives the adjusted R² of the site for each of the (N, F) columns, which have no gaps."""
    sites = numbered(sites)
    within = np.square(centred_by(x, sites)).sum(0)
    total = np.square(x - x.mean(0)).sum(0)
    ratio = np.divide(within, total, out=np.ones(len(total)), where=total > 1e-12)
    return (1 - ratio * (len(x) - 1) / max(1, len(x) - sites.max() - 1)).clip(0)
