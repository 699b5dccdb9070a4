"""Adapting a run that predicts a number: how much of a site's mean prediction is its instrument's.

A site's mean target may really differ from training's, and so may its instrument. The instrument's
size is seen in the directions that say nothing of the target, and the two variances share out the
difference in the mean prediction.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.stats import chi2

from unbraid.core.grouping import centred_by
from unbraid.sites.adapting.deciding import MIN_ROWS, SURE, Decided
from unbraid.sites.adapting.em import SiteFit
from unbraid.sites.adapting.novelty import centres_of
from unbraid.sites.effects import SiteEffects

# Chosen by judgement.
_UNMET = 0.25  # of the target's variance: a new site's mean is taken to differ by half a deviation
_NARROW = 0.75  # of the predictions' deviation in training; two thirds of a range give about 0.65


class Predictions(NamedTuple):
    """A summary of what a run predicted for labelled rows like its training rows.

    Attributes:
        mean, deviation: of the predictions. The latter is within the sites.
        error: their mean squared error.
        between: the variance to expect of a site's mean target.
    """

    mean: float
    deviation: float
    error: float
    between: float

    @classmethod
    def of(cls, predicted: np.ndarray, targets: np.ndarray, sites: np.ndarray) -> Self:
        """Summarises (N,) predictions, given their targets and sites."""
        deviations = centred_by(np.c_[predicted, targets], sites).std(0)
        between = (1 + _UNMET) * targets.var() - deviations[1] ** 2
        error = np.square(predicted - targets).mean()
        return cls(*map(float, (predicted.mean(), deviations[0], error, between)))

    def adapted(
        self, effects: SiteEffects, z: np.ndarray, predicted: np.ndarray, subjects: np.ndarray
    ) -> Decided:
        """Decides on an offset for one new site, from its whitened rows and their predictions."""
        if (count := len(set(subjects))) < MIN_ROWS:
            return Decided("few")
        if predicted.std() < _NARROW * self.deviation:  # the site may cover only part of the range
            return Decided("ambiguous")
        # What follows the prediction within the site is the target's doing, and so is taken out.
        centred = predicted - predicted.mean()
        rest = z - np.outer(predicted - self.mean, centred @ z / (centred @ centred + 1e-300))
        along = rest @ effects.noise.axes
        sizes = np.square(along.mean(0)) / ((z @ effects.noise.axes).var(0) + 1e-12)
        shift = np.median(sizes) / chi2.median(1) if len(sizes) else 0.0
        instrument, chance = self.error * max(0, shift - 1 / count), predicted.var() / count
        apart = self.mean - predicted.mean()
        offset = apart * instrument / (instrument + self.between + chance + 1e-300)
        if abs(offset) <= SURE * chance**0.5:
            return Decided("alike")
        return Decided("adapted", "centring", SiteFit(centres_of(effects, z), np.array([offset])))
