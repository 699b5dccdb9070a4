"""What accuracy to expect when the combinations of class and style change."""

import numpy as np

from unbraid.core.seeds import stream
from unbraid.groups.confounding import measure_confounding, representation
from unbraid.metrics.classification import recalls
from unbraid.metrics.intervals import balanced_accuracy_draws
from unbraid.sites.auditing.assessment import Basis, Forecast, Interval
from unbraid.sites.predicting.candidates import Labelled

# The shares below which a cell is rare or empty, the expected count from which it matters, and the
# fewest rows and the least share of the classes to test on. Chosen by judgement.
_RARE = 0.5  # of the count that a cell would have without confounding
_EMPTY = 0.02
_MIN_EXPECTED, _MIN_TESTED = 3, 10
_MIN_TESTED_CLASSES = 0.9


class NoForecast(Exception):
    """A sign that the data cannot support a forecast. The message says why."""


def cells_at_risk(counts: np.ndarray) -> tuple[Basis, np.ndarray]:
    """Gives the basis of a forecast, and a (groups, classes) mask of the cells to test."""
    verdict = measure_confounding(counts).verdict
    if verdict == "none":
        return "all", counts > 0
    if verdict == "coincide":
        raise NoForecast("each style holds only one class, so no other combination can be tested")
    share, expected = representation(counts)
    notable = expected >= _MIN_EXPECTED
    rare, empty = notable & (share < _RARE), notable & (share < _EMPTY)
    if 2 * (expected * empty).sum() > (expected * rare).sum():
        return "unseen", counts > 0
    # Every class takes part, with its rarest cell, or guessing the rare class would look perfect.
    share = np.where(notable & (counts > 0), share, np.inf)
    return "rare", (share < _RARE) | (share == share.min(0))


def forecast(basis: Basis, tested: Labelled, ours: np.ndarray, plain: np.ndarray) -> Forecast:
    """Forecasts accuracy from (N, classes) out-of-sample logits, or NaN.

    `plain` has those of several baselines, of which the best counts.
    """
    known = ~np.isnan(ours[:, 0] + plain[0, :, 0])
    y = (tested := tested[known]).y
    # The classes that cannot be tested are those most at risk, so few may be missing.
    if len(y) < _MIN_TESTED or len(set(y)) < _MIN_TESTED_CLASSES * tested.classes:
        raise NoForecast(
            "some classes come in only one style, so they cannot be tested in another"
            if basis == "unseen"
            else "too few samples are there to test it on"
        )
    own, *others = (_interval(part[known].argmax(1) == y, tested, basis) for part in (ours, *plain))
    best = max(others, key=lambda one: one.value)
    return Forecast(basis=basis, ours=own, plain=best, samples=len(y))


def _interval(right: np.ndarray, rows: Labelled, basis: Basis) -> Interval:
    """Gives the interval for a test of the same size. Unseen cells also differ from these."""
    y, groups = rows.y, rows.groups
    # Half the weight doubles the variance, since the samples to come are a draw too.
    draws = balanced_accuracy_draws(right, y, rows.subjects, 0.5)
    value = float(recalls(np.where(right, y, -1), y).mean())
    if basis == "unseen":
        cell = np.unique(groups * (y.max() + 1) + y, return_inverse=True)[1]
        counts = np.bincount(cell)
        variance = np.average((np.bincount(cell, right) / counts - value) ** 2, weights=counts)
        effective = counts.sum() ** 2 / np.square(counts).sum()
        # Twice, since the cells to come are a sample too.
        spread = np.sqrt(2 * variance / max(1, effective - 1))
        draws += stream(0, "unseen cells").normal(0, spread, len(draws))
    low, high = np.quantile(draws, [0.025, 0.975]).clip(0, 1)
    return Interval(value=value, low=min(low, value), high=max(high, value))
