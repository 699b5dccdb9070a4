"""How the covariates and the gaps go with the site."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from unbraid.core.grouping import contingency_table, numbered
from unbraid.data.dataset import MISSING
from unbraid.sites.describing.variables import between_sites, is_number, levels_of
from unbraid.sites.harmonizing.observations import Observations

NOTABLE = 0.1  # a share of the variance. Chosen by judgement
_LEVELS = 3  # that are spelled out


class Balance(NamedTuple):
    """A variable's summary at each site, the `share` of its variance between them, and a p-value.

    The test is a one-way analysis of variance for a number, and Pearson's χ² for categories.
    """

    cells: list[str]
    share: float
    p: float


class Gaps(NamedTuple):
    """Each site's share of empty cells, and the columns whose gaps go with it, the most first."""

    shares: np.ndarray
    columns: list[str]


def balances(table: Observations, variables: Mapping[str, np.ndarray]) -> dict[str, Balance]:
    """Describes each variable at the sites that occur. A subject counts once at each."""
    sites = table.sites.matched_to(table.sites.present)
    first = np.unique(numbered(table.subject_numbers, sites.numbers), return_index=True)[1]
    found = {}
    for name, values in variables.items():
        at = first[(levels_of(values).numbers[first] != MISSING) & (sites.numbers[first] >= 0)]
        if len(at):
            describe = _of_number if is_number(values) else _of_categories
            found[name] = describe(values[at], sites.numbers[at], len(sites.names))
    return found


def _of_number(values: np.ndarray, sites: np.ndarray, count: int) -> Balance:
    each = [values[sites == site] for site in range(count)]
    form = f"{{:,.{max(0, 1 - int(np.floor(np.log10(values.std() or 1))))}f}}".format
    cells = [f"{form(v.mean())} ± {form(v.std(ddof=len(v) > 1))}" if len(v) else "" for v in each]
    each = [own for own in each if len(own)]
    p = stats.f_oneway(*each).pvalue if 1 < len(each) < len(values) and np.ptp(values) else np.nan
    return Balance(cells, float(between_sites(values[:, None], sites)[0]), float(p))


def _of_categories(values: np.ndarray, sites: np.ndarray, count: int) -> Balance:
    levels = levels_of(values)
    counts = contingency_table(sites, levels.numbers, (count, len(levels.names)))
    cells = []
    for own in counts:
        shown = sorted(n for n in np.argsort(-own, kind="stable")[:_LEVELS] if own[n])
        cells.append(", ".join(f"{levels.names[n]} {own[n] / own.sum():.0%}" for n in shown))
    seen, size = counts[counts.any(1)], len(values)
    p = stats.chi2_contingency(seen, correction=False).pvalue if min(seen.shape) > 1 else np.nan
    # The variances of the categories' indicators, summed.
    within = sum(own.sum() - own @ own / own.sum() for own in seen) / max(1, size - len(seen))
    total = (size - np.square(seen.sum(0)).sum() / size) / max(1, size - 1)
    return Balance(cells, max(0.0, 1 - within / total) if total else 0.0, float(p))


def gaps_by_site(table: Observations, columns: Sequence[str]) -> Gaps | None:
    """Describes the empty cells at the sites that occur, if there are any."""
    sites = table.sites.matched_to(table.sites.present).numbers
    gaps, sites = np.isnan(table.x[sites != MISSING]), sites[sites != MISSING]
    if not (len(columns) and gaps.any()):
        return None
    some = np.flatnonzero(gaps.any(0))
    shares = between_sites(1.0 * gaps[:, some], sites)
    named = [columns[some[n]] for n in np.argsort(-shares, kind="stable") if shares[n] > NOTABLE]
    return Gaps(np.bincount(sites, gaps.mean(1)) / np.bincount(sites), named)
