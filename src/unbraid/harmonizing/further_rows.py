"""The rows that the main fit cannot take, for want of a label or of memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unbraid.harmonizing.model import SiteModel
from unbraid.harmonizing.new_sites import estimate_site, pooled
from unbraid.harmonizing.rows import Rows

_MAX_VALUES, _MIN_ROWS = 2**24, 2000  # that are worked on at once


def at_once(sites: np.ndarray, width: int, most: int | None = None) -> np.ndarray:
    """The first rows of each site, as many as fit in memory together. Small sites stay whole."""
    most = most or max(_MIN_ROWS, _MAX_VALUES // width)
    return np.sort(np.argsort(turns_of(sites), kind="stable")[:most])


def turns_of(sites: np.ndarray) -> np.ndarray:
    """Each row's place among those of its site."""
    order, turns = np.argsort(sites, kind="stable"), np.empty(len(sites), int)
    turns[order] = np.arange(len(sites)) - np.searchsorted(sites[order], sites[order])
    return turns


def chunks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """The rows in parts that take little memory."""
    return filter(len, np.array_split(rows, 1 + 4 * len(rows) * width // _MAX_VALUES))


def with_further_rows(model: SiteModel, rows: Rows, used: np.ndarray, classes: int) -> SiteModel:
    """Adds what the rows that lack a label, or did not fit in memory, show of their sites."""
    further, core = np.setdiff1d(np.arange(len(rows)), used), replace(rows, x=rows.x[:, :0])[used]
    # Replicates know a site better than any number of other rows.
    further = further[~np.isin(rows.sites[further], core.sites[core.travelled])]
    for site in np.unique(rows.sites[further]).tolist():
        estimates = list(model.sites[site : site + 1])
        for few in chunks(further[rows.sites[further] == site], rows.x.shape[1]):
            shares = 1.0 * (rows.y[few, None] == np.arange(classes)) if classes else None
            estimates.append(
                estimate_site(model, rows.x[few], rows[few].design, shares, shrinks=not estimates)
            )
        model = model.with_site(site, pooled(estimates))
    return model
