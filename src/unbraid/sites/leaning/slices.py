"""The slices of the data on which a model fails, where no suspect is named.

The slices are cut without looking at the errors, so Fisher's test of each is exact.
Bonferroni's correction allows for all that were tried.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom
from sklearn.cluster import KMeans

from unbraid.core.grouping import numbered
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.predictions import Predictions
from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.rows import per_unit
from unbraid.sites.leaning.suspects import Suspect

_AXES, _CLUSTERS, _MIN_ROWS = 16, (2, 4, 8, 16), 10  # chosen by judgement
_MAX_SLICES = 5
WHOLE = "the whole class"
_NEIGHBOURS = 20  # samples whose true numbers count as the same
_LARGE = 0.75  # the quantile from which a number's error counts as a failure


class Slice(NamedTuple):
    """Some `rows`, of the class `label` or of any, on which the model does worse than on the rest.

    Attributes:
        rule: what they share, such as "age: over 60". A cluster of a table has its most
            typical values, and any other cluster nothing.
        score: their accuracy or mean absolute error, and `rest` that of the others of that class.
        p: the p-value, adjusted for all slices that were tried.
    """

    rule: str
    label: str
    rows: np.ndarray
    score: float
    rest: float
    p: float


def partitions_of(
    vectors: np.ndarray, columns: Mapping[str, np.ndarray], predictions: Predictions
) -> Iterator[Categories]:
    """Yields the ways to cut the samples: by each column, and into ever finer clusters."""
    for name, values in columns.items():
        levels = Suspect.of(values).levels
        yield Categories(levels.numbers, tuple(f"{name}: {level}" for level in levels.names))
    for rows in _strata(predictions).values():
        z = components(vectors[rows] - vectors[rows].mean(0), _AXES)[0]
        most = len(np.unique(z, axis=0)) // _MIN_ROWS if z.size else 0
        for count in (count for count in _CLUSTERS if count <= most):
            numbers = np.full(len(vectors), MISSING)
            numbers[rows] = KMeans(count, random_state=0).fit_predict(z)
            yield Categories(numbers, ("",) * count)


def failing_slices(
    predictions: Predictions, partitions: Sequence[Categories], subjects: np.ndarray, level: float
) -> list[Slice]:
    """Takes the clearest slice, and looks again among the other samples."""
    outcomes, found = predictions.outcomes, list[Slice]()
    failed = 1 - outcomes if predictions.classes else _large_errors(predictions)
    left, strata, tried = np.ones(len(outcomes), bool), _strata(predictions), 0
    while len(found) < _MAX_SLICES:
        tests = [
            (_p_values(failed[rows], cut.numbers[rows], subjects[rows]), cut, label, rows)
            for label, own in strata.items()
            for cut in partitions
            if len(rows := own[left[own]]) and (cut.numbers[rows] != MISSING).all()
        ]
        tried = tried or sum(len(p) for p, *_ in tests)
        if not tests:
            break
        p, cut, label, rows = min(tests, key=lambda test: test[0].min())
        if tried * p.min() > level:
            break
        inside = cut.numbers[rows] == p.argmin()
        own, rest = (float(outcomes[rows[side]].mean()) for side in (inside, ~inside))
        rule = cut.names[p.argmin()] or _described(rows[inside], rows[~inside], partitions)
        found.append(Slice(rule, label, rows[inside], own, rest, tried * p.min()))
        left[rows[inside]] = False
    return _worst_class(predictions, subjects, level) + found


def _large_errors(predictions: Predictions) -> np.ndarray:
    """Marks those that are large for their true number, since any model misses the extremes."""
    errors, order = predictions.outcomes, predictions.truth.argsort(kind="stable")
    large = np.zeros(len(errors))
    for rows in np.array_split(order, max(1, len(errors) // _NEIGHBOURS)):
        large[rows] = errors[rows] > np.quantile(errors[rows], _LARGE)
    return large


def _worst_class(predictions: Predictions, subjects: np.ndarray, level: float) -> list[Slice]:
    """Gives a class or a range of the truth that fails as a whole, which no other cut shows."""
    outcomes, truth, names = predictions.outcomes, predictions.truth, predictions.classes
    failed = 1 - outcomes if names else 1.0 * (outcomes > np.quantile(outcomes, _LARGE))
    levels = Categories(truth, names) if names else Suspect.of(truth).levels
    p = len(levels.names) * _p_values(failed, levels.numbers, subjects)
    if p[worst := int(p.argmin())] > level:
        return []
    inside, name = levels.numbers == worst, levels.names[worst]
    rule = (WHOLE, name) if names else (f"true value: {name}", "")
    scores = outcomes[inside].mean(), outcomes[~inside].mean()
    return [Slice(*rule, np.flatnonzero(inside), *scores, p[worst])]


def _described(inside: np.ndarray, outside: np.ndarray, partitions: Sequence[Categories]) -> str:
    """Names the two values of a table's columns that most set a cluster apart."""
    leads = {}
    for cut in (cut for cut in partitions if cut.names[0]):
        own, others = (cut[rows].counts / len(rows) for rows in (inside, outside))
        leads[cut.names[(own - others).argmax()]] = (own - others).max()
    return "often " + ", ".join(sorted(leads, key=leads.__getitem__)[:-3:-1]) if leads else ""


def _strata(predictions: Predictions) -> dict[str, np.ndarray]:
    """Gives all rows under an empty name, and those of each class."""
    each = {name: predictions.truth == k for k, name in enumerate(predictions.classes)}
    present = {name: np.flatnonzero(marks) for name, marks in each.items() if marks.any()}
    return {"": np.arange(len(predictions.truth))} | present


def _p_values(failed: np.ndarray, levels: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Tests each level for more failures than the others. A subject counts once at each."""
    units = numbered(levels, subjects)
    shares, levels = np.bincount(units, failed) / np.bincount(units), per_unit(levels, units)
    counts, failures = np.bincount(levels), np.bincount(levels, shares).round()
    p = hypergeom.sf(failures - 1, len(shares), failures.sum(), counts.clip(1))
    return np.asarray(p)
