"""The signal to keep: what the label, the covariates and the populations do to each column."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from unbraid.sites.harmonizing.regression import regress

# The rounds of the regression for counts, the most that a log rate moves in one, and the weight of
# a prior. "Sensitivity" in benchmarks/RESULTS.md tries other values.
_ROUNDS, _MAX_STEP = 6, 2.0
_PRIOR_ROWS = 4  # a column's dispersion is drawn to the usual one, as if by so many rows


class Effects(NamedTuple):
    """The effects of the classes and the design, on the columns' scales.

    A row is about `classes[k] + design @ slopes`, plus its site's shift.

    `dispersions` (F,) are those of the negative binomial law, for counts.
    """

    classes: np.ndarray
    slopes: np.ndarray
    dispersions: np.ndarray


class Terms(NamedTuple):
    """The rows' sites, classes and blocks of a design, with the evidence for each.

    Attributes:
        probabilities: (F,) for the classes, and then for each block.
        weights: (N, 1), less than 1 for rows that repeat a subject.
    """

    sites: np.ndarray
    y: np.ndarray
    blocks: Sequence[np.ndarray]
    probabilities: Sequence[np.ndarray]
    weights: np.ndarray

    def nested(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields each term with evidence: its probabilities, and the groups and design so far."""
        groups = self.y * self.probabilities[0].any()
        places = np.repeat(np.arange(len(self.blocks)), [b.shape[1] for b in self.blocks]) + 1
        shown = np.array([part.any() for part in self.probabilities])
        for place in np.flatnonzero(shown).tolist():
            yield self.probabilities[place], groups, shown[places] & (places <= place)

    @property
    def design(self) -> np.ndarray:
        """Joins all the blocks into an (N, Q) design."""
        return np.hstack([self.weights[:, :0], *self.blocks])


def fit_effects(
    scaled: np.ndarray, counts: np.ndarray, depths: np.ndarray, terms: Terms
) -> Effects:
    """Fits effects to (N, F) scaled rows, whose columns `counts` go with the (N, 1) depths.

    Effects come from differences within sites alone. What a term adds to the fit of those before it
    is kept in each column as far as there is evidence for it.
    """
    known, design = ~np.isnan(scaled), terms.design
    x = np.where(known, scaled, 0)
    weights = known * terms.weights if counts.any() or not known.all() else terms.weights
    dispersions = np.zeros(x.shape[1])
    if counts.any():
        fitted = _linearised(x[:, counts], weights[:, counts], depths, terms)
        x[:, counts], weights[:, counts], dispersions[counts] = fitted
    centre = (weights * x).sum(0) / weights.sum(0).clip(1e-300)
    x -= centre
    n_classes = terms.y.max() + 1
    kept = before = np.zeros((n_classes + design.shape[1], x.shape[1]))
    for probabilities, groups, used in terms.nested():
        found = np.zeros_like(kept)
        found[:n_classes], _, found[n_classes:][used] = regress(
            x, weights, groups, terms.sites, design[:, used]
        )
        kept, before = kept + probabilities * (found - before), found
    return Effects(kept[:n_classes] + centre, kept[n_classes:], dispersions)


def _linearised(
    x: np.ndarray, weights: np.ndarray, depths: np.ndarray, terms: Terms
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives a negative binomial regression's working values, weights and dispersions."""
    groups, used = 0 * terms.y, np.zeros(terms.design.shape[1], bool)
    if nested := list(terms.nested()):
        _, groups, used = nested[-1]
    design = terms.design[:, used]
    rates = _fitted(x / depths, weights * depths, groups, terms.sites, design)
    logs = np.log(rates.clip((x / depths).mean(0) / 20 + 1e-9))
    free = (weights > 0).sum(0) - terms.sites.max() - 1 - groups.max() - design.shape[1]
    dispersions = np.zeros(x.shape[1])
    for step in range(_ROUNDS + 1):
        means = depths * np.exp(logs)
        if step:
            dispersions = _dispersions(x, means, weights > 0, free, dispersions)
        working = logs + x / means - 1
        precisions = weights * means / (1 + dispersions * means)
        if step < _ROUNDS:
            fitted = _fitted(working, precisions, groups, terms.sites, design)
            logs = fitted.clip(logs - _MAX_STEP, logs + _MAX_STEP)
    return working, precisions, dispersions


def _fitted(
    x: np.ndarray, weights: np.ndarray, groups: np.ndarray, sites: np.ndarray, design: np.ndarray
) -> np.ndarray:
    classes, shifts, slopes = regress(x, weights, groups, sites, design)
    return classes[groups] + shifts[sites] + design @ slopes


def _dispersions(
    x: np.ndarray, means: np.ndarray, known: np.ndarray, free: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """Estimates dispersions by the method of moments, with the last estimate's weights."""
    weights, rows = known / np.square(1 + before * means), known.sum(0)
    excess = np.square(x - means) * (rows / free.clip(1)) - means
    own = ((weights * excess).sum(0) / (weights * means**2).sum(0).clip(1e-300)).clip(0, 100)
    return own + (np.median(own) - own) * _PRIOR_ROWS / (_PRIOR_ROWS + free.clip(0))
