"""Turning a table, with its names, into the numbered rows that the fits take."""

from collections.abc import Sequence

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.core.grouping import numbered
from unbraid.data.dataset import MISSING, Categories
from unbraid.sites.harmonizing.columns.judging import Told, judge_kinds
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.covariates import Columns, Covariate, design
from unbraid.sites.harmonizing.crossing import level_numbers
from unbraid.sites.harmonizing.drift import fit_drifts
from unbraid.sites.harmonizing.extending.further_rows import (
    at_once,
    capacity,
)
from unbraid.sites.harmonizing.model import Drift, unmeasured
from unbraid.sites.harmonizing.observations import Observations
from unbraid.sites.harmonizing.rows import Rows, travelled

# The rows under which a site draws a warning, and the most values of a covariate that the main fit
# must each see. Chosen by judgement.
_FEW_ROWS, _MAX_LEVELS = 4, 20


def first_rows(table: Observations, most: int) -> np.ndarray:
    """Picks at `most` so many rows for the main fit. No value of `table.x` is read."""
    levels = [
        np.unique(one.astype(str), return_inverse=True)[1] for one in table.covariates.values()
    ]
    levels = [one for one in levels if one.max() < _MAX_LEVELS]
    levels += [table.labels.numbers] if table.labels else []
    return at_once(table.sites.numbers, most, levels, table.subject_numbers)


def kinds_of(table: Observations, columns: Sequence[str], told: Told) -> Kinds:
    """Judges which kind each of the table's columns is."""
    order = table.shuffled
    rows = order[at_once(table.sites.numbers[order], capacity(len(columns)))]
    for beyond in (table.x < 0, table.x > 1) if len(rows) < len(order) else ():
        missed = beyond[:, beyond.any(0) & ~beyond[rows].any(0)]  # a bound must hold for all rows
        rows = np.r_[rows, order[np.unique(missed[order].argmax(0))]]
    return judge_kinds(table.x[rows], numbered(table.sites.numbers[rows]), columns, told)


def classes_of(table: Observations) -> tuple[tuple[str, ...], np.ndarray]:
    """Gives the label's names and each row's number, if it can be compared between sites.

    A replicate without a label has its subject's. Controls that have none are a further class.
    """
    labels = table.labels
    if not labels or len(names := labels.present) < 2:
        return (), np.zeros(len(table), int)
    if len(table.sites[labels.numbers != MISSING].present) < 2:
        return (), np.zeros(len(table), int)
    y, subjects = labels.matched_to(names).numbers, table.subject_numbers
    own = np.full(subjects.max() + 1, len(names))
    own[subjects[y != MISSING]] = y[y != MISSING]
    return names, np.where(
        (y == MISSING) & travelled(subjects, table.sites.numbers), own[subjects], y
    )


def rows_of(
    table: Observations, sites: Categories, classes: Sequence[str], coded: Sequence[Covariate]
) -> Rows:
    """Numbers a table's rows by these sites and classes, and codes its covariates."""
    y = table.labels.matched_to(classes).numbers if classes and table.labels else None
    numbers, blocks = table.sites.matched_to(sites.names).numbers, design(coded, table.covariates)
    known = numbers, np.zeros(len(table), int) if y is None else y, table.subject_numbers
    return Rows(table.x, *known, tuple(blocks), level_numbers(sites.parts_of_names)[numbers])


def drifts_of(table: Observations, rows: Rows, kinds: Kinds) -> tuple[Drift, ...]:
    """Fits the drift, if the run order is known, to as many rows as memory allows."""
    if table.order is None:
        return ()
    few = first_rows(table, capacity(rows.x.shape[1]))
    return fit_drifts(rows[few], table.order[few], kinds)


def combat_design(
    coded: Sequence[Covariate],
    classes: Sequence[str],
    covariates: Columns,
    labels: Categories | None,
    count: int,
) -> np.ndarray:
    """Builds ComBat's design: the covariates and then the label, with NaN for what is unknown."""
    blocks = [
        one.linear(covariates[one.name])
        if one.name in covariates
        else np.full((count, one.width), np.nan)
        for one in coded
    ]
    y = labels.matched_to(classes).numbers[:, None] if labels else np.full((count, 1), MISSING)
    return np.hstack([*blocks, np.where(y == MISSING, np.nan, y == np.arange(1, len(classes)))])


def combat_values(kinds: Kinds, x: np.ndarray, sites: np.ndarray | None = None) -> np.ndarray:
    """Gives the rows as ComBat takes them: without codes, nor what their site did not measure."""
    x = kinds.without_codes(x)
    x[:, kinds.names == "unchanged"] = np.nan
    if sites is not None:
        x[unmeasured(x, sites, kinds.whole)[sites]] = np.nan
    return x


def checked_sites(sites: Categories, first: tuple[str, ...]) -> Categories:
    """Puts these sites `first`. It refuses a single site, and warns of very small ones."""
    sites = sites.matched_to([*first, *(name for name in sites.present if name not in first)])
    if len(sites.names) < 2:
        raise UnbraidError(
            "Harmonising needs rows from two sites or more, and these are from "
            f"{some_of(sites.names) or 'none'}. Check the column of sites."
        )
    counts = sites.counts
    if (levels := level_numbers(sites.parts_of_names)).size:  # the others help a combination
        counts = np.min([np.bincount(column, counts)[column] for column in levels.T], 0)
    if small := [sites.names[number] for number in np.flatnonzero(counts < _FEW_ROWS)]:
        warn(f"The site {some_of(small)} has under {_FEW_ROWS} rows, too few to harmonise well.")
    return sites
