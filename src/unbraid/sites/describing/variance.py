"""How much of a table's variance the site, the label and each covariate explain."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import centred_by, numbered
from unbraid.core.seeds import at_most
from unbraid.sites.describing.variables import ORDER, SITE, is_number, levels_of
from unbraid.sites.harmonizing.covariates import Covariate, design
from unbraid.sites.harmonizing.regression import basis_of

SHARED, REST = "several of these at once", "none of these"
# A cap on time: columns with their own gaps each need a fit, so only some are used.
_WORK, _FITS = 2e8, (30, 300)


class _Term(NamedTuple):
    """A variable in a linear model: its (N,) `groups`, or for a number its (N, Q) `curve`."""

    groups: np.ndarray
    curve: np.ndarray

    @property
    def width(self) -> int:
        return int(self.groups.max()) + self.curve.shape[1]

    def design(self, rows: np.ndarray) -> np.ndarray:
        groups = self.groups[rows]
        return np.hstack([groups[:, None] == np.unique(groups)[1:], self.curve[rows]])


def variance_shares(
    tables: Sequence[np.ndarray], variables: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Gives each variable's share in each of these (N, F) tables, then `SHARED` and `REST`.

    A share is what the variable adds to a linear model of all the others, less what chance would
    add, over all columns together. Each column is fitted to the rows that all tables have.
    """
    if not variables:
        return {}
    terms = [_term(name, variables) for name in variables]
    sums = np.zeros((len(terms) + 2, len(tables)))
    for rows, columns in _alike_in_gaps(np.isnan(np.sum(tables, 0)), terms):
        x = np.stack([table[np.ix_(rows, columns)] for table in tables], 1)
        left, free = _residuals(x, rows, terms)
        if free > 0:
            fewer = [terms[:n] + terms[n + 1 :] for n in range(len(terms))] + [[]]
            each = [_residuals(x, rows, some) for some in fewer]
            sums += [*(more - left * freer / free for more, freer in each), each[-1][0]]
    if not sums[-1].all():
        return {}
    *own, whole = (sums[:-1] / sums[-1]).clip(0, 1)
    found = dict(zip(variables, own, strict=True))
    found |= {SHARED: (whole - sum(own)).clip(0)} if len(terms) > 1 else {}
    return found | {REST: 1 - whole}


def _term(name: str, variables: Mapping[str, np.ndarray]) -> _Term:
    values = variables[name]
    one = np.zeros(len(values), int)
    if name == ORDER:  # each site has a slope of its own
        sites = levels_of(variables[SITE]).numbers if SITE in variables else one
        slopes = np.nan_to_num(values - 0.5)[:, None] * (sites[:, None] == np.unique(sites))
        return _Term(one, slopes)
    if is_number(values):
        return _Term(one, np.hstack(design([Covariate.fit(name, values)], {name: values})))
    return _Term(numbered(levels_of(values).numbers), np.zeros((len(values), 0)))


def _alike_in_gaps(gaps: np.ndarray, terms: list[_Term]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the rows that some columns have, with those columns."""
    width = 1 + sum(term.width for term in terms) - max(term.groups.max() for term in terms)
    most, columns = int(np.clip(_WORK / len(gaps) / width**2, *_FITS)), np.arange(gaps.shape[1])
    patterns = np.array([hash(column.tobytes()) for column in np.packbits(gaps, 0).T])
    if len(set(patterns)) > most:
        columns = at_most(columns, most)
    for pattern in dict.fromkeys(patterns[columns]):
        own = columns[patterns[columns] == pattern]
        if len(rows := np.flatnonzero(~gaps[:, own[0]])):
            yield rows, own


def _residuals(x: np.ndarray, rows: np.ndarray, terms: list[_Term]) -> tuple[np.ndarray, int]:
    """Gives each table's residual sum of squares in (N, tables, F), and the degrees of freedom."""
    terms = sorted(terms, key=lambda term: -term.groups.max())
    # Centring takes out the term with the most groups, of which there may be hundreds.
    groups = numbered(terms[0].groups[rows] if terms else 0 * rows)
    others = [term.design(rows) if n else term.curve[rows] for n, term in enumerate(terms)]
    basis = basis_of(centred_by(np.hstack([np.zeros((len(rows), 1)), *others]), groups))
    flat = centred_by(x.reshape(len(x), -1), groups)
    left = np.square(flat).sum(0) - np.square(basis.T @ flat).sum(0)
    return left.reshape(x.shape[1:]).sum(1), len(rows) - groups.max() - 1 - basis.shape[1]
