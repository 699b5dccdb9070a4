"""How often a model's answer changes when only a picture's style does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unbraid.core.seeds import stream
from unbraid.data.inputs import Rendered
from unbraid.data.predictions import Predictions
from unbraid.sites.leaning.cells import interval_of
from unbraid.sites.leaning.suspects import Suspect, truth_design

_MIN_LEVEL = 10  # pictures, below which a level's look is mostly that of its few pictures


class Flip(NamedTuple):
    """A picture and its changed copy, with the model's answer for each and the truth."""

    pictures: Sequence[Rendered]
    answers: Sequence[str]
    truth: str


class Flips(NamedTuple):
    """What one `change` of style did to the answers for some `samples`.

    Attributes:
        changed: the share of them that got another class, or the mean absolute change of a
            number, with a 95% interval from `low` to `high`.
        before, after: their accuracy, or their mean absolute error.
        rows: those whose answer changed, the most changed first.
    """

    change: str
    samples: int
    changed: float
    low: float
    high: float
    before: float
    after: float
    rows: np.ndarray
    examples: Sequence[Flip] = ()


def flips_of(change: str, before: Predictions, after: Predictions, who: np.ndarray) -> Flips:
    """Compares two sets of answers for the same samples, whose subjects are `who`."""
    said = [dict(zip(one.classes or [""], one.scores.T, strict=True)) for one in (before, after)]
    # A changed picture may get a class that no other had.
    gaps = (said[0].get(name, 0) - said[1].get(name, 0) for name in said[0] | said[1])
    changes = distances = np.abs([*gaps]).sum(0)
    if before.classes:
        old, new = (np.array(one.classes)[one.said] for one in (before, after))
        changes = 1.0 * (old != new)
    ends = interval_of(changes, who, bool(before.classes))
    order = np.argsort(-distances, kind="stable")
    scores = float(before.outcomes.mean()), float(after.outcomes.mean())
    return Flips(change, len(who), float(changes.mean()), *ends, *scores, order[changes[order] > 0])


def other_looks(
    styles: np.ndarray, predictions: Predictions, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Gives for each picture the mean (N, S) style at its level of a suspect, and at another level.

    The levels are compared at the same truth, or a confounded one would bring its class's look.
    """
    levels, known = Suspect.of(values).levels, truth_design(predictions)
    if len(common := np.flatnonzero(levels.counts >= _MIN_LEVEL)) < 2:
        return None
    design = np.c_[np.eye(len(levels.names))[levels.numbers], known - known.mean(0)]
    looks = np.linalg.lstsq(design, styles, 1e-9)[0][: len(levels.names)]
    draws = stream(0, "looks").random((len(known), len(common)))
    others = common[(draws + (common == levels.numbers[:, None])).argmin(1)]
    return looks[levels.numbers], looks[others]
