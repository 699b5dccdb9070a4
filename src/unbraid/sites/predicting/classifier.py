"""Selecting and calibrating the classifier of a labelled run, on its samples' vectors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from unbraid.core.errors import log
from unbraid.core.grouping import log_priors
from unbraid.planning.labelling import Labelling
from unbraid.planning.plan import Plan
from unbraid.sites.predicting.candidates import Labelled, Scorer, candidates
from unbraid.sites.predicting.features import fitted_features
from unbraid.sites.predicting.selection import Selection, select
from unbraid.splits.splits import units_of

# The grids that calibration searches, for the logits' factor and for the share of the offsets.
_SCALES = np.geomspace(0.02, 20, 70)
_STRENGTHS = np.linspace(0, 1, 11)


class OutOfFold(NamedTuple):
    """Training rows with the outputs of fits that left them out, and each one's row of offsets."""

    rows: np.ndarray
    outputs: np.ndarray
    members: np.ndarray


class Selected(NamedTuple):
    """A classifier that was selected.

    Attributes:
        scorer: takes whole vectors.
        labelling: has offsets that suit it.
        rows, data: the rows that the `selection` cross-validated on, and what they were given as.
    """

    scorer: Scorer
    labelling: Labelling
    selection: Selection
    rows: np.ndarray
    data: Labelled

    @property
    def out_of_fold(self) -> OutOfFold:
        """Gives the rows that could be tested."""
        at = ~np.isnan(self.selection.logits[:, 0])
        return OutOfFold(self.rows[at], self.selection.logits[at], self.data.groups[at])


def select_classifier(plan: Plan, labelling: Labelling) -> Selected:
    """Mixes the candidates that cross-validate best, and fits that mixture to the training rows."""
    config, width = plan.config, plan.format.vector_width
    gaps = plan.format.gap_columns
    if len(gaps) and not config.classifier.gaps:
        log.info(
            "The classifier ignores which numbers are missing, since that often gives the site "
            "away. To use it, set classifier.gaps=true"
        )
    columns = np.r_[plan.format.signal_columns, gaps[: len(gaps) * config.classifier.gaps]]
    features, places, x = fitted_features(plan.inputs.vectors, labelling.rows, columns, config.seed)
    rows, y, groups = labelling.rows[places], labelling.labels[places], labelling.members[places]
    data = Labelled(x, y, groups, units_of(plan.dataset, rows), len(plan.classes))
    data = replace(data, seed=config.seed, max_steps=config.classifier.steps)
    if config.method.debiasing:
        data = replace(data, floor=config.method.debiasing.floor)
    tried = [one for one in candidates(data) if config.classifier.select in ("all", one.family)]
    log.info(f"Selecting among {len(tried)} classifiers, by cross-validation")
    selection = select(tried, data)
    used, logits = data[selection.rows], selection.logits
    known = ~np.isnan(logits[:, 0])
    scale, labelling = calibrated(labelling, logits[known], used.y[known], used.groups[known])
    selection = replace(selection, factors=scale * selection.factors, logits=scale * logits)
    scorer = features.absorbed(selection.fit(data), width)
    return Selected(scorer, labelling, selection, rows[selection.rows], used)


def calibrated(
    labelling: Labelling, logits: np.ndarray, y: np.ndarray, groups: np.ndarray
) -> tuple[float, Labelling]:
    """Gives the factor for these held-out logits, and offsets that suit them once scaled.

    With that factor, a probability of 0.8 is right four times in five.
    """
    if len(set(y)) < 2:
        return 1.0, labelling
    scale = inverse_temperature(logits, y)
    overall = log_priors(np.bincount(labelling.labels, minlength=logits.shape[1])[None])
    relative = labelling.offsets - overall
    strength = offset_strength(scale * logits + overall, relative[groups], y)
    return scale, replace(labelling, offsets=overall + np.float32(strength) * relative)


def inverse_temperature(logits: np.ndarray, y: np.ndarray) -> float:
    """Finds the factor with the lowest Brier score on these rows, which must not have trained.

    Every class counts alike. As in Platt's method the targets stop short of 1, so that a few rows
    without a mistake do not make the model certain.
    """
    doubt, weights = 1 / (len(y) + 2), 1 / np.bincount(y)[y]
    target = np.eye(logits.shape[1])[y] * (1 - doubt) + doubt / logits.shape[1]
    errors = [weights @ np.square(softmax(s * logits, 1) - target).sum(1) for s in _SCALES]
    return float(_SCALES[np.argmin(errors)])


def offset_strength(logits: np.ndarray, offsets: np.ndarray, y: np.ndarray) -> float:
    """Finds how much of the groups' offsets the logits still lack, for data like training's."""
    rows = np.arange(len(y))
    fits = [log_softmax(logits + share * offsets, 1)[rows, y].mean() for share in _STRENGTHS]
    return float(_STRENGTHS[np.argmax(fits)])
