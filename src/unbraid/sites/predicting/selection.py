"""Mixing the candidates by stacking (Wolpert, 1992), on rows and cells that they did not see."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.sites.predicting.candidates import Candidate, Labelled, Scorer, fit_candidates, summed
from unbraid.splits.folds import Fold, cell_folds, row_folds

# Caps on the time of cross-validation.
_MAX_ROWS = 4000
_ROW_FOLDS, _CELL_FOLDS = 3, 6
# Selection was tuned as a whole. "Sensitivity" in benchmarks/RESULTS.md tries other values.
_MARGIN = 3.0  # between a row's two highest logits, as a rule; it makes candidates comparable
_SMALL_CELL = 10  # rows, added to a cell's count so that a tiny cell weighs less
_SURE, _MANY_TESTED = 2.0, 1000  # standard errors of a sign test; rows
_RIDGE = 0.03  # spreads the weight over candidates that the folds cannot tell apart
_MIN_SHARE = 0.02  # less is not worth a fit


@dataclass(frozen=True)
class Selection:
    """The result of cross-validation. The arrays of candidates follow `tried`.

    Attributes:
        on_cells, on_rows: each candidate's balanced accuracy on held-out cells, and on held-out
            rows. The first is NaN where no cell can be held out.
        shares: its share of the mixture.
        factors: what its logits are multiplied by in the mixture.
        rows: the positions of the rows that were used.
        logits: (rows, classes), each from fits and shares that did not see that row, or NaN.
    """

    tried: Sequence[Candidate]
    on_cells: np.ndarray
    on_rows: np.ndarray
    shares: np.ndarray
    factors: np.ndarray
    rows: np.ndarray
    logits: np.ndarray

    def fit(self, data: Labelled) -> Scorer:
        """Fits the mixture to these rows."""
        chosen = np.flatnonzero(self.shares).tolist()
        scorers = fit_candidates([self.tried[number] for number in chosen], data)
        return summed(scorers, self.factors[chosen].tolist())


class _Test(NamedTuple):
    """The (candidates, N, classes) log-probabilities of held-out rows, and what those are given."""

    logs: np.ndarray
    offsets: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, logits: np.ndarray, offsets: np.ndarray, y: np.ndarray, cells: np.ndarray
    ) -> "_Test":
        """Takes the tested rows. Classes weigh alike, and so do their cells, unless small."""
        at = ~np.isnan(logits[0, :, 0])
        weights = 1 / (np.bincount(cells)[cells[at]] + _SMALL_CELL)
        weights /= np.bincount(y[at], weights)[y[at]] * len(set(y[at]))
        return cls(log_softmax(logits[:, at], 2), offsets[at], y[at], weights)

    @property
    def accuracies(self) -> np.ndarray:
        """Gives each candidate's weighted accuracy, as (candidates,)."""
        right = self.logs.argmax(2) == self.y
        return right @ self.weights if len(self.y) else np.full(len(right), np.nan)

    def brier_score(self, mixture: np.ndarray) -> tuple[float, np.ndarray]:
        """Gives the Brier score and its gradient. Unlike log-loss, it bears a few sure errors."""
        shares = softmax(np.tensordot(mixture.astype(np.float32), self.logs, 1) + self.offsets, 1)
        errors = shares - (self.y[:, None] == np.arange(shares.shape[1]))
        slopes = 2 * shares * (errors - (errors * shares).sum(1, keepdims=True))
        gradient = np.tensordot(self.logs, (slopes * self.weights[:, None]).astype(np.float32))
        return float(self.weights @ np.square(errors).sum(1)), gradient


def select(tried: Sequence[Candidate], whole: Labelled) -> Selection:
    """Finds the best mixture of these candidates, by cross-validation.

    Held-out cells reward a candidate for ignoring the group. Held-out rows punish a weak one.
    """
    data = whole[rows := at_most(np.arange(len(whole.y)), _MAX_ROWS, whole.seed)]
    cells = np.unique(data.groups * data.classes + data.y, return_inverse=True)[1]
    by_row = row_folds(cells, data.subjects, _ROW_FOLDS, data.seed)
    by_cell = cell_folds(data.y, data.groups, data.subjects, _CELL_FOLDS, data.seed)
    tried = _worth_trying(tried, data, by_row[:1])
    of_rows, of_cells = (out_of_fold(tried, data, folds) for folds in (by_row, by_cell))

    top = np.sort(of_rows[:, ~np.isnan(of_rows[0, :, 0])], axis=2)[..., -2:]
    gaps = np.diff(top)[..., 0]
    # The median, since LDA's few huge gaps would make it look unsure of all the other rows.
    usual = np.maximum(np.median(gaps, 1), 0.1 * gaps.mean(1)) if gaps.size else np.nan
    scales = np.full(len(tried), _MARGIN, np.float32) / np.where(usual > 0, usual, _MARGIN)
    of_rows, of_cells = (part * scales[:, None, None].astype("f") for part in (of_rows, of_cells))

    def tests(rows: np.ndarray) -> list[_Test]:
        # Rows come with their offsets, so a candidate gains nothing there by using the shortcut.
        both = (of_rows, data.offsets), (of_cells, 0 * data.offsets)
        return [
            _Test.of(part[:, rows], added[rows], data.y[rows], cells[rows]) for part, added in both
        ]

    on_rows, on_cells = tests(np.arange(len(rows)))
    shares, logits = _stacked([on_rows, on_cells], len(tried)), np.full(of_rows.shape[1:], np.nan)
    for train, test in by_row:  # or the shares would flatter the scores of a small table
        logits[test] = np.tensordot(_stacked(tests(train), len(tried)), of_rows[:, test], 1)
    scores = on_cells.accuracies, on_rows.accuracies
    return Selection(tried, *scores, shares, shares * scales, rows, logits)


def _worth_trying(tried: Sequence[Candidate], data: Labelled, first: list[Fold]) -> list[Candidate]:
    """Drops the perceptrons, which take most of the time, where a line leaves them no room."""
    slow = [one for one in tried if one.family == "mlp"]
    lines = [one for one in tried if one.family == "logistic"]
    rivals = [one for one in lines if slow and one.strength == slow[-1].strength]
    if not (rivals and first):
        return list(tried)
    logits = out_of_fold([slow[-1], *rivals], data, first) + slow[-1].strength * data.offsets
    ours, *others = (logits.argmax(2) == data.y)[:, ~np.isnan(logits[0, :, 0])]
    best = max(others, key=np.sum)
    # One that merely ties is kept: dropping those cost 0.02 to 0.05 at new sites of three tables.
    behind = best.sum() - ours.sum() > _SURE * np.sqrt((best != ours).sum())
    flawless = best.all() and len(best) >= _MANY_TESTED
    return [one for one in tried if one not in slow or not (behind or flawless)]


def _stacked(tests: Sequence[_Test], count: int) -> np.ndarray:
    """Gives the shares of the mixture with the lowest Brier score over all tests."""

    def loss(mixture: np.ndarray) -> tuple[float, np.ndarray]:
        scores, gradients = zip(*(test.brier_score(mixture) for test in tests), strict=True)
        return sum(scores) + _RIDGE * mixture @ mixture, sum(gradients) + 2 * _RIDGE * mixture

    start, bounds = np.full(count, 1 / count), [(1e-9, None)] * count
    found = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    found = np.where(found >= min(_MIN_SHARE * found.sum(), found.max()), found, 0)
    return np.asarray(found / found.sum())


def out_of_fold(tried: Sequence[Candidate], data: Labelled, folds: Sequence[Fold]) -> np.ndarray:
    """Gives out-of-fold (candidates, N, classes) logits. NaN marks a row that no fold tested."""
    logits = np.full((len(tried), len(data.y), data.classes), np.nan, np.float32)
    with progress("Cross-validating", len(folds)) as advance:
        for train, test in folds:
            test = test[np.isin(data.y[test], data.y[train])]
            if len(set(data.y[train])) > 1:
                scorers = fit_candidates(tried, data[train])
                logits[:, test] = [scorer(data.x[test]) for scorer in scorers]
            advance(1)
    return logits
