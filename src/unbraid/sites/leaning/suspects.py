"""A column that a model may lean on, as a design for a test and as levels for a table."""

from typing import NamedTuple, Self

import numpy as np

from unbraid.data.dataset import MISSING, Categories
from unbraid.data.predictions import Predictions
from unbraid.data.targets import ranges
from unbraid.sites.harmonizing.covariates import Covariate, without_usual_codes

_MAX_CODES = 12  # distinct numbers, which may stand for categories. Chosen by judgement
_MAX_LEVELS = 100  # a cap on time
_GAP, _OTHERS = "(missing)", "(all others)"


def spline_of(values: np.ndarray) -> np.ndarray:
    """Gives the (N, Q) basis of a smooth curve in these numbers, with a gap at their mean."""
    coded = Covariate.fit("", values)
    return np.hstack([coded.linear(values), coded.curved(values)])


def truth_design(predictions: Predictions) -> np.ndarray:
    """Gives columns that span what the truth explains: its classes, or a smooth curve."""
    if predictions.classes:
        return np.eye(len(predictions.classes))[predictions.truth]
    return spline_of(predictions.truth)


def may_be_codes(values: np.ndarray) -> bool:
    """Tells whether numbers are whole and recur, as those of sites or batches do."""
    known = values[np.isfinite(values)]
    return not (known % 1).any() and len(np.unique(known)) <= min(_MAX_LEVELS, len(known) / 5)


class Suspect(NamedTuple):
    """A column's `levels`, which for a number are its quartiles, and its (N, Q) `design`.

    A gap is a level like any other, since a model can lean on what is missing. A number also has
    the (N, 1) design of a straight `line`.
    """

    levels: Categories
    design: np.ndarray
    line: np.ndarray | None = None

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Codes numbers with NaN for gaps, or text with ""."""
        if values.dtype.kind == "f":
            numbers = without_usual_codes(np.where(np.isinf(values), np.nan, values))
            gaps = np.isnan(numbers)
            if len(distinct := np.unique(numbers[~gaps])) > _MAX_CODES:
                cuts = np.quantile(numbers[~gaps], [0.25, 0.5, 0.75], method="lower")
                levels = ranges(numbers, np.unique(cuts.clip(max=distinct[-2])).tolist())
                curve = spline_of(numbers)
                return cls(_with_gaps(levels), np.c_[curve, gaps], curve[:, :1])
        levels = Categories.of(values.tolist())
        if len(levels.names) > _MAX_LEVELS:
            common = np.sort(np.argsort(-levels.counts, kind="stable")[:_MAX_LEVELS])
            kept = levels.matched_to([levels.names[n] for n in common])
            rare = (kept.numbers == MISSING) & (levels.numbers != MISSING)
            levels = Categories(np.where(rare, _MAX_LEVELS, kept.numbers), (*kept.names, _OTHERS))
        levels = _with_gaps(levels)
        return cls(levels, np.eye(len(levels.names))[levels.numbers])


def _with_gaps(levels: Categories) -> Categories:
    if not (gaps := levels.numbers == MISSING).any():
        return levels
    return Categories(np.where(gaps, len(levels.names), levels.numbers), (*levels.names, _GAP))
