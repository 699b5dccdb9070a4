"""Each column's effect of the label and the covariates, before and after harmonising."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import members, numbered
from unbraid.data.dataset import MISSING
from unbraid.sites.describing.variables import is_number, levels_of
from unbraid.sites.harmonizing.regression import regress

# The fewest values of a column in a class, and the least share of a variable's variance that must
# lie within the sites. Chosen by judgement.
_MIN_VALUES, _MIN_WITHIN = 2, 0.1


class Effects(NamedTuple):
    """A variable's effects `before`, with the site in the model, and `after`, without it.

    They are in standard deviations of the first model's residuals. A number's effect is that of
    one standard deviation. That of two classes is their difference, and of more each one's
    difference from their mean.
    """

    before: np.ndarray
    after: np.ndarray

    @property
    def slope(self) -> float:
        """Gives the least-squares slope through 0, which is 1 where effects keep their size."""
        return float(self.before @ self.after / (self.before @ self.before))

    @property
    def correlation(self) -> float:
        """Gives their correlation about 0."""
        return self.slope * float(np.linalg.norm(self.before) / np.linalg.norm(self.after))


def effect_sizes(
    before: np.ndarray, after: np.ndarray, sites: np.ndarray, variables: Mapping[str, np.ndarray]
) -> dict[str, Effects]:
    """Gives the effects on (N, F) tables of each variable that varies within the sites."""
    found = {}
    for name, values in variables.items():
        rows = levels_of(values).numbers != MISSING
        tables = np.where(np.isnan(before + after), np.nan, [before, after])[:, rows]
        effects = _effects(tables, numbered(sites[rows]), values[rows])
        if effects.before.any() and effects.after.any():
            found[name] = effects
    return found


def _effects(tables: np.ndarray, sites: np.ndarray, values: np.ndarray) -> Effects:
    known, tables, one = ~np.isnan(tables[0]), np.nan_to_num(tables), 0 * sites
    weights = 1.0 * (known[:, :1] if known.all() else known)
    if is_number(values):
        groups, design = one, (values[:, None] - values.mean()) / values.std()
    else:
        groups, design = levels_of(values).numbers, np.zeros((len(values), 0))
    fits = [
        regress(x, weights, groups, at, design) for x, at in zip(tables, (sites, one), strict=True)
    ]
    means, shifts, slopes = fits[0]
    squares = (known * np.square(tables[0] - means[groups] - shifts[sites] - design @ slopes)).sum(
        0
    )
    counts, by_site = members(groups) @ (1.0 * known), members(sites) @ (1.0 * known)
    free = known.sum(0) - (counts > 0).sum(0) - (by_site > 0).sum(0) + 1 - design.shape[1]
    shown = (counts >= _MIN_VALUES) & (free > 0) & (squares > 1e-9 * np.square(tables[0]).sum(0))
    shown &= _within(groups, design, sites, known) >= _MIN_WITHIN
    if design.size:
        both = np.array([fit[2] for fit in fits])
    else:
        both = np.array([fit[0] - (shown * fit[0]).sum(0) / shown.sum(0).clip(1) for fit in fits])
        shown &= shown.sum(0) > 1
        if len(counts) == 2:
            both, shown = 2 * both[:, 1:], shown[1:]
    return Effects(*(both / np.sqrt(squares / free.clip(1)).clip(1e-300))[:, shown])


def _within(
    groups: np.ndarray, design: np.ndarray, sites: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Gives for each class or number, and each column, the share of its variance within sites."""
    shares, weights = [], 1.0 * known
    sizes = (by_site := members(sites)) @ weights
    for values in design.T if design.size else members(groups).toarray():
        sums, squares = (by_site * values) @ weights, np.square(values) @ weights
        within = squares - (np.square(sums) / sizes.clip(1)).sum(0)
        shares.append(within / (squares - np.square(sums.sum(0)) / sizes.sum(0).clip(1)).clip(1e-9))
    return np.array(shares)
