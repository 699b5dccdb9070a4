"""The rows that the main fit cannot take, for want of a label or of memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from unbraid.data.dataset import MISSING
from unbraid.harmonizing.fitting import Fit
from unbraid.harmonizing.model import SiteModel
from unbraid.harmonizing.new_sites import Placed, estimate_site, placed, pooled
from unbraid.harmonizing.rows import Rows
from unbraid.harmonizing.sums import Sums

_MAX_VALUES, _MIN_ROWS = 2**24, 2000  # that are worked on at once


def capacity(width: int) -> int:
    """How many rows of this width are worked on together."""
    return max(_MIN_ROWS, _MAX_VALUES // width)


def at_once(
    sites: np.ndarray, width: int, y: np.ndarray | None = None, most: int | None = None
) -> np.ndarray:
    """The first rows of each site, as many as fit in memory together.

    Small sites stay whole, and even a rare class among `y` has some rows.
    """
    turns = turns_of(sites) if y is None else np.minimum(turns_of(sites), 4 * turns_of(y) + 0.5)
    return np.sort(np.argsort(turns, kind="stable")[: most or capacity(width)])


def turns_of(sites: np.ndarray) -> np.ndarray:
    """Each row's place among those of its site."""
    order, turns = np.argsort(sites, kind="stable"), np.empty(len(sites), int)
    turns[order] = np.arange(len(sites)) - np.searchsorted(sites[order], sites[order])
    return turns


def chunks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """The rows in parts that take little memory."""
    return filter(len, np.array_split(rows, 1 + 4 * len(rows) * width // _MAX_VALUES))


def by_site(rows: Rows, wanted: np.ndarray) -> Iterator[Rows]:
    """The `wanted` rows in such parts, each of which is from one site."""
    for site in np.unique(rows.sites[wanted]):
        yield from (
            rows[few] for few in chunks(wanted[rows.sites[wanted] == site], rows.x.shape[1])
        )


def with_further_rows(fit: Fit, core: Rows, further: Iterable[Rows], classes: int) -> SiteModel:
    """Adds what the rows outside the main fit's `core` show. They come as `by_site` gives them."""
    model, sums, overflows = fit.model, Sums(fit.model), False
    estimates = {number: [site] for number, site in enumerate(model.sites)}
    for few in further:
        rows, site = _placed(model, few, classes), int(few.sites[0])
        # Replicates know a site better than any number of other rows.
        if site not in core.sites[core.travelled]:
            known = estimates.setdefault(site, [])
            known.append(estimate_site(model, rows, shrinks=not known))
        sums.add(site, rows)
        overflows |= (few.y != MISSING).any() or sums.rows + len(core) > capacity(few.x.shape[1])
    whole = replace(model, sites=tuple(pooled(estimates[n]) for n in range(len(estimates))))
    if not (overflows and sums.columns.any()):
        return whole
    for few in by_site(core, np.arange(len(core))):
        sums.add(int(few.sites[0]), _placed(model, few, classes))
    return sums.refitted(whole, core, fit.doubts)


def _placed(model: SiteModel, rows: Rows, classes: int) -> Placed:
    shares = 1.0 * (rows.y[:, None] == np.arange(classes)) if classes else None
    return placed(model, rows.x, rows.design, shares)
