"""The rows that the main fit cannot take, for want of a label or of memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from unbraid.core.grouping import numbered, turns_of
from unbraid.data.dataset import MISSING
from unbraid.sites.harmonizing.extending.new_sites import Placed, estimate_site, placed, pooled
from unbraid.sites.harmonizing.extending.sums import Sums
from unbraid.sites.harmonizing.fitting import Fit
from unbraid.sites.harmonizing.model import Corrections
from unbraid.sites.harmonizing.rows import Rows

# A cap on memory, and the rows that even the widest table gets.
_MAX_VALUES, _MIN_ROWS = 2**24, 2000  # that are worked on at once


def capacity(width: int) -> int:
    """Says how many rows of this width are worked on together."""
    return max(_MIN_ROWS, _MAX_VALUES // width)


def at_once(
    sites: np.ndarray,
    most: int,
    levels: Iterable[np.ndarray] = (),
    subjects: np.ndarray | None = None,
) -> np.ndarray:
    """Picks at `most` so many of the first rows of each site. Small sites stay whole.

    Even a rare value among the `levels`, such as a class, has some rows, and `subjects` that were
    measured at several sites come with a row from each.
    """
    turns = np.min([1.0 * turns_of(sites), *(4 * turns_of(one) + 0.5 for one in levels)], 0)
    if subjects is not None:
        firsts = np.flatnonzero(turns_of(numbered(subjects, sites)) == 0)
        firsts = firsts[np.bincount(subjects[firsts])[subjects[firsts]] > 1]
        turns[firsts] = np.minimum(
            turns[firsts], np.unique(subjects[firsts], return_inverse=True)[1] / 2
        )
    return np.sort(np.argsort(turns, kind="stable")[:most])


def chunks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Splits the rows into parts that take little memory."""
    return filter(len, np.array_split(rows, 1 + 4 * len(rows) * width // _MAX_VALUES))


def by_site(rows: Rows, wanted: np.ndarray) -> Iterator[Rows]:
    """Splits the `wanted` rows into parts that take little memory, each from one site."""
    for site in np.unique(rows.sites[wanted]):
        yield from (
            rows[few] for few in chunks(wanted[rows.sites[wanted] == site], rows.x.shape[1])
        )


def with_further_rows(fit: Fit, core: Rows, further: Iterable[Rows], classes: int) -> Corrections:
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


def _placed(model: Corrections, rows: Rows, classes: int) -> Placed:
    shares = 1.0 * (rows.y[:, None] == np.arange(classes)) if classes else None
    return placed(model, rows.x, rows.design, shares)
