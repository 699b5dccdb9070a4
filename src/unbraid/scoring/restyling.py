"""The changes of style that a model of pictures is asked about."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from unbraid.core.errors import UnbraidError, recording
from unbraid.core.seeds import stream
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Rendered
from unbraid.data.predictions import Predictions
from unbraid.modalities.registry import modality_for
from unbraid.modalities.settings import DataSettings
from unbraid.runs.run import Run
from unbraid.scoring.editing import content_size
from unbraid.sites.leaning.flips import other_looks
from unbraid.sources.model_pictures import normalisation_of, unnormalised
from unbraid.splits.splits import Split

_AT_ONCE = 32


class Restyled(NamedTuple):
    """Those of the pictures that are at some `places`, after a `change` of style."""

    change: str
    places: np.ndarray
    array: np.ndarray


class Restyling:
    """An array of pictures, which it changes at their own size and on their own scale."""

    def __init__(self, array: np.ndarray) -> None:
        self._given, self._places = array, np.arange(len(array))
        self._level, self._unit = normalisation_of(array)
        self._array = array = unnormalised(array)
        self._parts = np.array_split(self._places, -(-len(array) // _AT_ONCE))
        self._modality = modality_for(array, {"network.kind": "resnet"})  # which is never built
        whole = Split(self._places, self._places[:0]), DataSettings(side=max(array.shape[1:]))
        with_channels = array[..., None] if array.ndim == 3 else array  # or it may pass for bags
        self._format = self._modality.fit(with_channels, *whole, "cpu")[0]
        self._inputs = self._format.inputs(array)

    def shown(self, array: np.ndarray) -> list[Rendered]:
        """Gives such pictures as a page shows them."""
        plain = (array - self._level) / self._unit
        return list(self._format.inputs(plain).show(np.arange(len(array))))

    def _changed(self, array: np.ndarray, added: Iterator[Any], format_: Any) -> np.ndarray:
        new = [format_.changed(array[few], x) for few, x in zip(self._parts, added, strict=True)]
        return np.concatenate(new).astype(array.dtype)

    def _with(self, change: str, added: Iterator[Any]) -> Restyled:
        new = self._changed(self._array, added, self._format)
        return Restyled(
            change, self._places, (new * self._unit + self._level).astype(self._given.dtype)
        )

    def augmented(self) -> Iterator[Restyled]:
        """Changes each picture at random, as a ResNet's training does, but moves nothing."""
        tones = "colours" if self._format.is_rgb else "brightness and contrast"
        for name, change in (("colour", f"other {tones}"), ("sharpness", "blur and grain")):
            how = self._format, DataSettings(vary=name), stream(0, name)
            batches = (torch.from_numpy(self._inputs.take(few)) for few in self._parts)
            yield self._with(change, (self._modality.varied(x, *how) - x for x in batches))

    def matched(
        self, predictions: Predictions, suspects: Mapping[str, np.ndarray]
    ) -> Iterator[Restyled]:
        """Gives each picture the colours and sharpness of another level of each suspect."""
        styles = self._format.styles(self._array, self._places) if suspects else None
        for name, values in suspects.items():
            if looks := other_looks(np.asarray(styles), predictions, values):
                own, new = looks
                added = (self._format.matched(self._array, n, own[n], new[n]) for n in self._parts)
                yield self._with(f"the look of another {name!r}", (both[1] for both in added))

    def swapped(self, run: Run) -> Restyled:
        """Gives each picture another's style code. It leaves out those whose content changed."""
        content_size(run)
        if not (run.data.format.picture_channels and run.codes.renderer.draws_details):
            raise UnbraidError("swaps cannot draw pictures. Fit it with drawing.steps=3000.")
        with recording() as doubts:
            inputs = run.inputs(before := Dataset(self._given))
        if any("on the scale" in doubt for doubt in doubts):
            raise UnbraidError("swaps was fitted on another scale than X's. Fit it on such as X.")
        own = run.codes.styles(inputs, self._places)
        order = stream(0, "donors").permutation(len(own))
        new = own[np.roll(order, 1)][order.argsort()]
        added = (run.codes.restyled(inputs, n, own[n], new[n])[1] for n in self._parts)
        swapped = self._changed(self._given, added, run.data.format)
        found = Restyled("another picture's style code", self._places, swapped)
        if run.data.cuts or not run.data.classes:
            return found
        said, again = (run.predict_proba(x).argmax(1) for x in (before, Dataset(found.array)))
        return Restyled(found.change, self._places[said == again], found.array[said == again])
