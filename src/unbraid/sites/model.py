"""What a run knows of its classes and sites, and predicting with that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from unbraid.core.sequences import as_vectors
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.inputs import Inputs
from unbraid.groups.groups import Groups
from unbraid.sites.adapting.adaptation import Adaptation, Placed
from unbraid.sites.adapting.regression import Predictions
from unbraid.sites.adapting.rehearsal import Rehearsal
from unbraid.sites.auditing.assessment import Assessment
from unbraid.sites.effects import SiteEffects
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.predicting.candidates import Scorer

Prior = Literal["balanced", "training"]


class Seen(NamedTuple):
    """A predictor's view of N samples.

    Attributes:
        vectors: (N, F) by which they are compared with the training data.
        outputs: (N, classes) logits, or (N, 1) numbers, before any adaptation.
    """

    vectors: np.ndarray
    outputs: np.ndarray


class Predictor(NamedTuple):
    """A map from preprocessed samples to outputs, by a `scorer` of vectors or else a `network`.

    Attributes:
        columns: the places in a vector to compare samples by. Pixels go by their codes instead.
        network: gives a batch's codes and outputs.
    """

    columns: np.ndarray | None
    scorer: Scorer | None
    network: Callable[[np.ndarray], Seen] | None

    def __call__(self, x: np.ndarray) -> Seen:
        if self.scorer:
            seen = Seen(x := as_vectors(x), self.scorer(x.astype(float)))
        else:
            assert self.network is not None
            seen = self.network(x)
        return seen if self.columns is None else Seen(as_vectors(x)[:, self.columns], seen.outputs)

    def of_rows(self, inputs: Inputs, rows: np.ndarray) -> Seen:
        """Sees these rows, a batch at a time."""
        parts = [self(x) for x in inputs.chunks(rows)]
        return Seen(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class SiteModel:
    """The statistics of a run. A part is None where the data did not allow it.

    Attributes:
        scorer: the classifier or regressor that was selected, unless a network predicts.
        groups: the sites, or else the groups of similar style that were found.
        offsets: (groups, classes) log shares, with a single row where training used no groups.
        effects: where each class lay at each site.
        rehearsal, predicted: how well adapting a classifier, or a regressor, can be expected to do.
    """

    scorer: Scorer | None = None
    groups: Groups | None = None
    offsets: np.ndarray | None = None
    assessment: Assessment | None = None
    effects: SiteEffects | None = None
    rehearsal: Rehearsal | None = None
    predicted: Predictions | None = None
    harmonization: Harmonization | None = None
    adaptation: Adaptation | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """Names the sites that the predictor was trained with."""
        return self.groups.names if self.groups and self.groups.from_styles else ()

    @property
    def debiased(self) -> bool:
        """Tells whether training used an offset for each of several groups."""
        return self.offsets is not None and len(self.offsets) > 1

    def logits(self, seen: Seen, sites: Categories | None) -> np.ndarray:
        """Gives the (N, classes) logits, corrected where the model was adapted."""
        if self.adaptation and self.adaptation.fits:
            return self.adaptation.logits(self._placed(seen, sites), seen.outputs)
        return seen.outputs

    def adapted_rows(self, seen: Seen, sites: Categories | None) -> list[tuple[str, np.ndarray]]:
        """Gives each adapted site that some of these rows belong to, with a mask of them."""
        assert self.adaptation is not None
        each = zip(
            self.adaptation.sites, self.adaptation.masks(self._placed(seen, sites)), strict=True
        )
        return [(name, at) for name, at in each if at.any()]

    def numbers(self, seen: Seen, sites: Categories | None) -> np.ndarray:
        """Gives a regressor's (N,) predictions, corrected where the model was adapted."""
        if self.adaptation and self.adaptation.fits:
            return self.adaptation.numbers(self._placed(seen, sites), seen.outputs[:, 0])
        return seen.outputs[:, 0]

    def training_prior(self, x: np.ndarray, sites: Categories | None) -> np.ndarray:
        """Gives what to add to a batch's logits for data that is like the training data."""
        assert self.offsets is not None
        if not (self.debiased and self.groups):
            return self.offsets[:1]
        known = np.full(len(x), MISSING)
        if self.groups.from_styles and sites:
            known = sites.matched_to(self.groups.names).numbers
        return self.offsets[np.where(known == MISSING, self.groups.assign(x), known)]

    def _placed(self, seen: Seen, sites: Categories | None) -> Placed:
        assert self.effects is not None
        return Placed(self.effects, self.effects.whitened(seen.vectors), self.names, sites)
