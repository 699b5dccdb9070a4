"""Asking a model of pictures about them again, in other styles."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.data.dataset import Categories
from unbraid.data.inputs import Rendered
from unbraid.data.predictions import Predictions
from unbraid.runs.run import Run
from unbraid.sites.leaning.auditing import subjects_at
from unbraid.sites.leaning.flips import Flip, Flips, flips_of
from unbraid.sources.audited_model import AuditedModel
from unbraid.sources.model_pictures import pictures_in

_MAX_PICTURES, _MAX_SUSPECTS = 300, 3  # caps on time
_EXAMPLES = 5


def style_flips(
    audited: AuditedModel,
    suspects: Mapping[str, np.ndarray],
    subjects: Categories | None,
    swaps: Run | None,
) -> list[Flips]:
    """Tries each change of style, or none if the samples are no pictures. Suspects come ranked."""
    model, x, predictions = audited.model, audited.x, audited.predictions
    rows = at_most(np.flatnonzero(predictions.complete), _MAX_PICTURES)
    if model is None or (pictures := pictures_in(model, x, rows)) is None:
        if swaps:
            raise UnbraidError(
                "swaps= needs model=, and pictures of one size as X: an array, a tensor, Pillow "
                "images or a torch Dataset."
            )
        return []
    from unbraid.scoring.restyling import Restyling  # and with it PyTorch

    restyling, found = Restyling(pictures.array), []
    first = {name: suspects[name][rows] for name in [*suspects][:_MAX_SUSPECTS]}
    swapped = [restyling.swapped(swaps)] if swaps else []
    changes = chain(restyling.matched(predictions[rows], first), swapped, restyling.augmented())
    with progress("Changing the style", len(first) + len(swapped) + 2) as advance:
        # The first answers may be for other pictures, if a Dataset varies them at random.
        usual = _answers(audited, pictures.as_given(pictures.array), rows)
        for change, places, array in (one for one in changes if len(one.places)):
            if not (usual and (after := _answers(audited, pictures.as_given(array), rows[places]))):
                break
            known = np.flatnonzero(after.complete & usual.complete[places])
            places, array, after = places[known], array[known], after[known]
            if len(known):
                one = flips_of(change, usual[places], after, subjects_at(subjects, rows[places]))
                examples = [
                    _flip(
                        restyling.shown(np.array([pictures.array[places[n]], array[n]])),
                        usual[places[[n]]],
                        after[np.array([n])],
                    )
                    for n in one.rows[:_EXAMPLES]
                ]
                found.append(one._replace(rows=rows[places[one.rows]], examples=examples))
            advance(1)
    return found


def _answers(audited: AuditedModel, x: Any, rows: np.ndarray) -> Predictions | None:
    try:
        return audited.asked(x, rows)
    except Exception as error:  # the user's code may raise anything
        warn(f"The model gave no answers for changed pictures, so it has no flips: {error}")
        return None


def _flip(pictures: Sequence[Rendered], before: Predictions, after: Predictions) -> Flip:
    """Words the answers for one sample."""
    if not before.classes:
        said = [f"{one.scores[0, 0]:.3g}" for one in (before, after)]
        return Flip(pictures, said, f"{before.truth[0]:.3g}")
    said = [one.classes[one.said[0]] for one in (before, after)]
    return Flip(pictures, said, before.classes[before.truth[0]])
