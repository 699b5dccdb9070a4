"""A trained model with all that is needed to use it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, get_args

import numpy as np
from pydantic import BeforeValidator, SerializeAsAny
from scipy.special import softmax

from unbraid.codes.linear import LinearAutoencoder
from unbraid.core.damage import Damaged, intact
from unbraid.core.errors import UnbraidError, suggestion
from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.core.settings import Settings
from unbraid.data.dataset import Categories, Dataset, ValueType
from unbraid.data.inputs import Inputs
from unbraid.data.table import InputSpec
from unbraid.modalities.base import Modality
from unbraid.modalities.format import Format, TrainingData
from unbraid.modalities.registry import format_from, modality_named
from unbraid.planning.config import RunConfig
from unbraid.runs.held_out import Packed
from unbraid.sites.adapting.adaptation import warn_of_new_sites
from unbraid.sites.model import Predictor, Prior, Seen, SiteModel
from unbraid.sites.predicting.candidates import Scorer
from unbraid.splits.splits import Split, units_of

if TYPE_CHECKING:
    from unbraid.codes.model import CodeModel

_WATCHED = 2000


class DataRecord(Settings):
    """The record of what a run was trained on.

    Attributes:
        cuts: where the run predicts a number, the ends of the ranges that are its `classes`.
        adapted: `adapt` made the run, so it must not predict without its adaptation.
        missing_codes: the values that the user said stand for a missing one.
        warnings: those given while the data was read and prepared.
    """

    source: str
    fingerprint: str
    format: Annotated[SerializeAsAny[Format], BeforeValidator(format_from)]
    classes: tuple[str, ...]
    label_type: ValueType
    columns: dict[str, str] = {}
    cuts: tuple[float, ...] = ()
    adapted: bool = False
    missing_codes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """A trained model. Any part whose file could not be read is `Damaged`.

    Attributes:
        sites: the predictor, and all that is known of the sites.
        networks: those that a method trained, unless it is `linear`, which has its own part.
        held_out: the run's own copy of some samples, to score and to show.
        out_of_fold: where no row was held out, rows with the outputs of fits that left them out.
        training_hashes: by which it knows the samples that it trained on.
    """

    config: RunConfig
    data: DataRecord
    sites: SiteModel
    networks: "CodeModel | None"
    split: Split
    held_out: Dataset
    training_hashes: np.ndarray | None
    linear: LinearAutoencoder | None = None
    out_of_fold: Dataset | None = None

    @cached_property
    def codes(self) -> "CodeModel":
        """Gives the model that encodes and draws samples."""
        if self.networks:
            return self.networks
        from unbraid.codes.linear_networks import as_networks  # and with it PyTorch

        assert self.linear
        return as_networks(self.linear, self.sites.scorer, self.config.method, self.data.format)

    @property
    def predictor(self) -> Predictor:
        """Gives what turns preprocessed samples into logits or numbers."""
        return predictor_for(self.data.format, self.sites.scorer, self.networks)

    @property
    def modality(self) -> Modality[Any]:
        """Gives the kind of data that the run was trained on."""
        return modality_named(self.data.format.kind)

    @property
    def self_trains(self) -> bool:
        """Tells whether `adapt` trains a copy of the encoder for each new site."""
        return self.modality.self_trains and not self.data.cuts

    @property
    def input_spec(self) -> InputSpec:
        """Says what a reader must find in new files."""
        sites, groups = intact(self.sites.harmonization), intact(self.sites.groups)
        names = self.data.classes + (sites.sites if sites else ())
        names += groups.names if groups else ()
        features = tuple(dict.fromkeys((*self.data.format.features, *self.data.format.measured)))
        codes = self.data.missing_codes
        return InputSpec(self.modality.holds, self.data.columns, features, names, codes)

    @property
    def held_out_data(self) -> TrainingData[Any]:
        """Gives the held-out samples, preprocessed."""
        data, inputs = self.data, self.inputs(self.held_out)
        return TrainingData(self.held_out, self.split, data.format, inputs, data.classes)

    @property
    def faults(self) -> list[str]:
        """Says why each part that is damaged could not be read."""
        parts = [*vars(self).values(), *vars(self.sites).values()]
        parts += vars(self.networks).values() if self.networks else ()
        return list(dict.fromkeys(part.fault for part in parts if isinstance(part, Damaged)))

    def require_whole(self) -> None:
        """Refuses a run of which a part could not be read."""
        for fault in self.faults:
            raise UnbraidError(fault)

    def inputs(self, dataset: Dataset) -> Inputs:
        """Checks the samples, and makes them ready to be preprocessed."""
        if isinstance(dataset.samples, Packed):
            return self.modality.unpack(self.data.format, dataset.samples.arrays)
        self.data.format.check(dataset.samples)
        return self.data.format.inputs(dataset.samples)

    def chunks(
        self, dataset: Dataset, inputs: Inputs | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Gives row numbers and their preprocessed samples, a few at a time and in order."""
        rows, start = dataset.rows, 0
        inputs = inputs or self.inputs(dataset)
        with progress("Encoding", len(rows)) as advance:
            for x in inputs.chunks(rows):
                yield rows[start : start + len(x)], x
                start += len(x)
                advance(len(x))

    def encoded(self, dataset: Dataset) -> np.ndarray:
        """Gives the samples' (N, D) codes, as posterior means."""
        return np.concatenate([self.encode(x) for _, x in self.chunks(dataset)])

    def encode(self, x: np.ndarray) -> np.ndarray:
        """Gives the (B, D) codes of a preprocessed batch."""
        if self.linear:
            return self.linear.codes(x, self.sites.scorer, self.config.method.code_size)
        return self.codes.encode(x).mean.numpy()

    def harmonized_values(self, dataset: Dataset, rows: np.ndarray, inputs: Inputs) -> np.ndarray:
        """Gives what harmonising changes: a table's numbers, or the styles of pictures."""
        if self.data.format.measured:
            return self.data.format.measurements(dataset.samples, rows)
        if self.data.format.matches_styles:
            return self.data.format.styles(dataset.samples, rows)
        return self.codes.styles(inputs, rows)

    def check_prior(self, prior: str) -> None:
        """Refuses a run without a classifier, and a prior that does not exist."""
        if not self.data.classes:
            raise UnbraidError(
                "This run was trained without labels, so it has no classifier. Use encode, or "
                "train on labelled data."
            )
        if self.data.cuts and prior != "balanced":
            raise UnbraidError("This run predicts a number, so it has no prior. Leave that out.")
        if prior not in get_args(Prior):
            raise UnbraidError(f"There is no prior {prior!r}. {suggestion(prior, get_args(Prior))}")

    def logits(self, x: np.ndarray, seen: Seen, sites: Categories | None) -> np.ndarray:
        """Gives a batch's logits, from what the predictor has `seen` and from any adaptation."""
        if self.self_trains and self.sites.adaptation:
            outputs = seen.outputs.copy()
            for name, at in self.sites.adapted_rows(seen, sites):
                outputs[at] = self.codes.at_site(name, x[at], outputs[at])
            seen = seen._replace(outputs=outputs)
        return self.sites.logits(seen, sites)

    def predictions(
        self, dataset: Dataset, prior: str = "balanced"
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Gives row numbers with their class probabilities, or their numbers, a few at a time."""
        self.check_prior(prior)
        model, predictor = self.sites, self.predictor
        watched, vectors = at_most(dataset.rows, _WATCHED), []
        for rows, x in self.chunks(dataset):
            seen, sites = predictor(x), dataset.styles and dataset.styles[rows]
            vectors.append(seen.vectors[np.isin(rows, watched)])
            if self.data.cuts:
                yield rows, model.numbers(seen, sites)
            else:
                offsets = model.training_prior(x, sites) if prior == "training" else 0
                yield rows, softmax(self.logits(x, seen, sites) + offsets, 1)
        if (cells := intact(model.effects)) and not isinstance(dataset.samples, Packed):
            sites = dataset.styles and dataset.styles[watched]
            known = cells.whitened(np.concatenate(vectors)), sites, units_of(dataset, watched)
            adapts = self.modality.is_vector or self.self_trains
            warn_of_new_sites(cells, model.adaptation, *known, adapts=adapts)

    def predict_proba(self, dataset: Dataset, prior: str = "balanced") -> np.ndarray:
        """Gives the (N, classes) probabilities, in the order of `data.classes`."""
        return np.concatenate([shares for _, shares in self.predictions(dataset, prior)])


def predictor_for(
    format_: Format, scorer: Scorer | None, networks: "CodeModel | None"
) -> Predictor:
    """Gives what predicts in a run with these parts."""
    columns = format_.signal_columns if modality_named(format_.kind).is_vector else None
    return Predictor(columns, scorer, networks.see if networks else None)


def why_not_harmonize(format_: Format, networks: "CodeModel | None") -> str:
    """Says what keeps such a run from changing its samples, with the remedy, or else nothing."""
    if format_.measured or format_.matches_styles:
        return ""
    if not ((modality := modality_named(format_.kind)).redraws and networks):
        return f"Only pictures and numbers can be harmonised. {modality.redraw_hint}"
    if not (networks.method.decodes and networks.renderer.draws_details):
        return f"This run cannot draw pictures. {modality.redraw_hint}"
    return ""
