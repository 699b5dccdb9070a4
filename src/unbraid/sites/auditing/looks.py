"""Searching a plan's pictures for a look or a mark that goes with the label."""

from collections.abc import Callable

import numpy as np

from unbraid.core.grouping import contingency_table
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs
from unbraid.groups.confounding import measure_confounding
from unbraid.groups.shortcuts import MIN_PER_CLASS, MIN_PICTURES, MIN_SIDE, find_shortcut
from unbraid.planning.plan import Plan
from unbraid.sites.auditing.assessment import Looks
from unbraid.sites.auditing.signal import by_subject

# Caps on time and memory: the pictures and values searched, and the held-out pictures sorted.
_MAX_PICTURES, _MAX_VALUES, _MAX_SHOWN = 1500, 2**24, 300
Assign = Callable[[np.ndarray], np.ndarray]  # from rows to their groups


def can_search(plan: Plan) -> bool:
    """Tells whether the samples are pictures, and are enough and large enough."""
    rows = plan.labelled()[0]
    needed = max(MIN_PICTURES, MIN_PER_CLASS * len(plan.classes))
    if not plan.format.picture_channels or len(rows) < needed:
        return False
    return min(_pictures(plan.inputs, rows[:1]).shape[2:]) >= MIN_SIDE


def find_looks(plan: Plan) -> tuple[Looks, Assign] | None:
    """Seeks a look or mark in the labelled training rows, and gives what sorts other rows too."""
    if not can_search(plan):
        return None
    rows, y = plan.labelled()
    first = _pictures(plan.inputs, rows[:1])
    few = at_most(
        np.arange(len(rows)), np.clip(_MAX_VALUES // first.size, MIN_PICTURES, _MAX_PICTURES)
    )
    rows, y = rows[few], y[few]
    if not (found := find_shortcut(_pictures(plan.inputs, rows), y)):
        return None

    def assign(rows: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, -(-len(rows) // plan.inputs.chunk))
        return np.concatenate([found.assign(_pictures(plan.inputs, part)) for part in parts])

    sides, shown = 1 * found.gap.sides, plan.split.held_out[:_MAX_SHOWN]
    looks = Looks(
        box=found.box and np.divide(found.box, first.shape[2:] * 2).tolist(),
        counts=contingency_table(sides, y, (2, len(plan.classes))).tolist(),
        subjects=by_subject(plan, rows, sides, y, 2),
        held_out=assign(shown).tolist() if len(shown) else [],
    )
    # A few subjects with a look of their own may follow the label by chance.
    verdict = measure_confounding(np.array(looks.subjects or looks.counts)).verdict
    return None if verdict == "none" else (looks, assign)


def _pictures(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    return np.array(inputs.show(rows), np.float32)
