"""Weighing the candidates by how they do on combinations that they were not fitted to."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.heads.candidates import Candidate, Labelled, Scorer, fit_candidates, summed
from unbraid.splits.folds import Fold, cell_folds, row_folds

_MAX_ROWS = 4000
_ROW_FOLDS, _CELL_FOLDS = 3, 6
_MARGIN = 3.0  # between a row's two highest logits, as a rule; it makes candidates comparable
_SMALL_CELL = 10
# A fold shows each class in fewer groups than the final fit does, and so undervalues the offset.
_BONUS_FOR_STRENGTH = 0.12
_TEMPERATURE = 0.04  # scores this close are within the folds' noise, so such candidates are mixed
_MIN_SHARE = 0.02


@dataclass(frozen=True)
class Selection:
    """What cross-validation found. The arrays of candidates follow `tried`.

    Attributes:
        on_cells, on_rows: each candidate's score on held-out cells, and on held-out rows.
        shares: its share of the mixture.
        factors: what its logits are multiplied by in the mixture.
        rows: the positions of the rows that were used.
        logits: (candidates, rows, classes), each from a fit without that row, or NaN.
    """

    tried: Sequence[Candidate]
    on_cells: np.ndarray
    on_rows: np.ndarray
    shares: np.ndarray
    factors: np.ndarray
    rows: np.ndarray
    logits: np.ndarray

    @property
    def mixed_logits(self) -> np.ndarray:
        """(rows, classes), those of the mixture."""
        return np.tensordot(self.factors, self.logits, 1)

    def fit(self, data: Labelled) -> Scorer:
        """The mixture, fitted to these rows."""
        chosen = np.flatnonzero(self.shares).tolist()
        scorers = fit_candidates([self.tried[number] for number in chosen], data)
        return summed(scorers, self.factors[chosen].tolist())


def select(tried: Sequence[Candidate], whole: Labelled, are_styles: bool = True) -> Selection:
    """Held-out cells reward a candidate for ignoring the group. Held-out rows punish a weak one.

    Unless the groups are known to be styles, they make no folds, and their offsets get no bonus.
    """
    data = whole[rows := at_most(np.arange(len(whole.y)), _MAX_ROWS, whole.seed)]
    are_styles = are_styles and len(set(data.groups)) > 1
    groups = data.groups if are_styles else _clusters_within_classes(data)
    cells = np.unique(groups * data.classes + data.y, return_inverse=True)[1]
    by_row = row_folds(cells, data.subjects, _ROW_FOLDS, data.seed)
    by_cell = cell_folds(data.y, groups, data.subjects, _CELL_FOLDS, data.seed)
    of_rows, of_cells = (out_of_fold(tried, data, folds) for folds in (by_row, by_cell))

    top = np.sort(of_rows[:, ~np.isnan(of_rows[0, :, 0])], axis=2)[..., -2:]
    gaps = np.diff(top)[..., 0]
    # The median, since LDA's few huge gaps would make it look unsure of all the other rows.
    usual = np.maximum(np.median(gaps, 1), 0.1 * gaps.mean(1)) if gaps.size else np.nan
    scales = np.full(len(tried), _MARGIN) / np.where(usual > 0, usual, _MARGIN)
    weights = 1 / (np.bincount(cells)[cells] + _SMALL_CELL)
    weights /= np.bincount(data.y, weights)[data.y]
    strengths, places = np.array([one.strength for one in tried]), np.arange(len(data.y))
    # A probability moves more smoothly than a count of hits, so fewer cells decide it.
    right = softmax(of_cells * scales[:, None, None], 2)[:, places, data.y]
    # With its offsets back, a candidate is not punished for leaving the shortcut unused.
    hinted = of_rows + strengths[:, None, None] * data.offsets
    hits = np.where(np.isnan(hinted[..., 0]), np.nan, hinted.argmax(2) == data.y)
    on_cells, on_rows = _mean(right, weights), _mean(hits, weights)
    bonus = _BONUS_FOR_STRENGTH * strengths * are_styles
    shares = softmax((on_cells + on_rows + bonus) / _TEMPERATURE)
    shares = np.where(shares >= min(_MIN_SHARE, shares.max()), shares, 0)
    shares /= shares.sum()
    return Selection(tried, on_cells, on_rows, shares, shares * scales, rows, of_rows)


def out_of_fold(tried: Sequence[Candidate], data: Labelled, folds: Sequence[Fold]) -> np.ndarray:
    """(candidates, N, classes) logits. NaN marks a row that no fold could test."""
    logits = np.full((len(tried), len(data.y), data.classes), np.nan, np.float32)
    with progress("Cross-validating", len(folds)) as advance:
        for train, test in folds:
            test = test[np.isin(data.y[test], data.y[train])]
            if len(set(data.y[train])) > 1:
                scorers = fit_candidates(tried, data[train])
                logits[:, test] = [scorer(data.x[test]) for scorer in scorers]
            advance(1)
    return logits


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    tested = ~np.isnan(values[0])
    return values[:, tested] @ weights[tested] / (weights[tested].sum() or 1)


def _clusters_within_classes(data: Labelled) -> np.ndarray:
    """Where no styles are known, a third of a class that lies apart stands in for a cell."""
    from sklearn.cluster import KMeans

    clusters = np.zeros_like(data.y)
    for label in np.flatnonzero(np.bincount(data.y) >= 12):
        with warnings.catch_warnings(action="ignore"):  # of rows that repeat
            finder = KMeans(3, n_init=1, random_state=data.seed % 2**32)
            clusters[data.y == label] = finder.fit_predict(data.x[data.y == label])
    return clusters
