"""Judging each suspect: does the model lean on it, and where does the model do worst?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.grouping import numbered
from unbraid.data.dataset import MISSING, Categories, as_codes
from unbraid.data.inputs import Rendered
from unbraid.data.predictions import Predictions
from unbraid.metrics.classification import recalls
from unbraid.sites.leaning.cells import Cell, cells_of, worst_of
from unbraid.sites.leaning.dependence import Dependence, dependence, holm
from unbraid.sites.leaning.flips import Flips
from unbraid.sites.leaning.slices import Slice
from unbraid.sites.leaning.suspects import Suspect, may_be_codes

LEVEL = 0.025  # for all suspects together, so that false alarms stay clearly under 5%
# With enough samples, any real model's answers depend a little on the site. This is about Cohen's
# small effect (f² = 0.02), and parted the models of confounded PACS from those of even PACS.
LEAST_SHIFT = 0.3
_PERMUTATIONS = 2000, 400  # at least, and for each suspect
_MIN_SAMPLES = 10
_FIRST = 0.8  # of the level: most dependence on a number is a trend, which a line finds sooner
Verdict = Literal["leans", "depends", "not shown", "cannot tell"]


class Finding(NamedTuple):
    """What was found for one suspect.

    Attributes:
        effect: its share of the variance that the truth leaves in the predictions.
        shift: how far it moves the answers for all classes alike, in standard deviations.
        p: the p-value, adjusted for the number of suspects.
        is_text: its values were taken as names, even if they are numbers.
    """

    name: str
    verdict: Verdict
    effect: float
    shift: float
    p: float
    cells: list[Cell]
    is_text: bool

    @property
    def worst(self) -> Cell:
        """Gives the cell with the lowest accuracy, or the largest error."""
        return worst_of(self.cells)


@dataclass(frozen=True)
class ModelAudit:
    """The `findings`, with those that the model leans on first, and the strongest of them first.

    Attributes:
        score: the balanced accuracy, or without `classes` the mean absolute error.
        note: as in `Predictions`.
        slices: where it fails, if that was searched for, with some `examples` of each.
        flips: for a model of pictures, what each change of style did.
    """

    findings: list[Finding]
    classes: tuple[str, ...]
    samples: int
    subjects: int
    score: float
    note: str
    slices: list[Slice] | None = None
    examples: list[Sequence[Rendered]] = field(default_factory=list)
    flips: list[Flips] = field(default_factory=list)

    def named(self, verdict: Verdict) -> list[str]:
        """Names the suspects with this verdict."""
        return [one.name for one in self.findings if one.verdict == verdict]


def subjects_at(subjects: Categories | None, rows: np.ndarray) -> np.ndarray:
    """Numbers the subjects of these rows from 0. A row without one is a subject of its own."""
    who = -1 - rows if subjects is None else subjects.numbers[rows]
    return numbered(np.where(who == MISSING, -1 - rows, who))


def _either(first: Dependence, second: Dependence) -> Dependence:
    """Joins two tests of one suspect, of which the first gets most of the level."""
    if np.isnan(first.p):
        return second
    p = np.fmin(first.p / _FIRST, second.p / (1 - _FIRST)).clip(max=1)
    effect, shift = np.fmax(first.effect, second.effect), np.fmax(first.shift, second.shift)
    return Dependence(float(effect), float(p), first.least_p / _FIRST, float(shift))


def _tested(
    predictions: Predictions, values: np.ndarray, who: np.ndarray, count: int
) -> tuple[Dependence, np.ndarray]:
    """Tests a suspect. It also gives its values, as text if they act as codes."""
    one = Suspect.of(values)
    found = dependence(predictions, one.design, who, count)
    if one.line is None:
        return found, values
    found = _either(dependence(predictions, one.line, who, count), found)
    if not may_be_codes(values):
        return found, values
    coded = dependence(predictions, Suspect.of(codes := as_codes(values)).design, who, count)
    are_codes = coded.p <= LEVEL * (1 - _FIRST) and coded.effect > 2 * found.effect
    return _either(found, coded), codes if are_codes else values


def audit_model(
    predictions: Predictions, suspects: Mapping[str, np.ndarray], subjects: Categories | None
) -> ModelAudit:
    """Tests each suspect singly. Its values are numbers with NaN for gaps, or text with ""."""
    used = predictions.complete
    if used.sum() < _MIN_SAMPLES or len(np.unique(predictions.truth[used])) < 2:
        raise UnbraidError(
            f"{used.sum():,} samples have both a prediction and the truth. Give at least "
            f"{_MIN_SAMPLES}, whose truth is not all the same."
        )
    if not used.all():
        warn(f"{(~used).sum():,} samples lack a prediction or the truth, and are left out.")
    predictions, who = predictions[used], subjects_at(subjects, np.flatnonzero(used))
    count = max(_PERMUTATIONS[0], _PERMUTATIONS[1] * len(suspects))
    tests = [_tested(predictions, values[used], who, count) for values in suspects.values()]
    adjusted, findings = holm(np.array([test.p for test, _ in tests])).tolist(), []
    for name, (test, values), p in zip(suspects, tests, adjusted, strict=True):
        verdict: Verdict = "not shown" if test.least_p * len(tests) <= LEVEL else "cannot tell"
        if p <= LEVEL:
            verdict = "leans" if test.shift >= LEAST_SHIFT else "depends"
        cells = cells_of(predictions, Suspect.of(values).levels, who)
        findings.append(
            Finding(name, verdict, test.effect, test.shift, p, cells, values.dtype.kind != "f")
        )
    findings.sort(
        key=lambda one: (
            one.verdict != "leans",
            not one.p <= LEVEL,
            -np.nan_to_num(one.effect, nan=-1),
        )
    )
    if predictions.classes:
        score = float(recalls(predictions.said, predictions.truth).mean())
    else:
        score = float(predictions.outcomes.mean())
    sizes = len(who), int(who.max()) + 1
    return ModelAudit(findings, predictions.classes, *sizes, score, predictions.note)
