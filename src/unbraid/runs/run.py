"""A trained model with all that is needed to use it."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args

import numpy as np
import torch
from pydantic import BeforeValidator, SerializeAsAny
from torch import Tensor

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.core.posterior import Posterior
from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.core.settings import Settings
from unbraid.data.dataset import MISSING, Dataset, ValueType
from unbraid.data.inputs import Inputs, Rendered
from unbraid.data.table import InputSpec
from unbraid.groups.groups import Groups
from unbraid.groups.style_axes import as_vectors
from unbraid.methods.base import is_built_in
from unbraid.modalities.base import Modality
from unbraid.modalities.format import Format
from unbraid.modalities.registry import format_from, modality_named
from unbraid.modalities.renderer import Originals, Renderer, Trained
from unbraid.networks.model import Model
from unbraid.planning.config import RunConfig
from unbraid.runs.held_out import Packed
from unbraid.sites.adapting.adaptation import Adaptation, Placed, warn_of_new_sites
from unbraid.sites.adapting.cells import Cells
from unbraid.sites.adapting.regression import Predictions
from unbraid.sites.adapting.rehearsal import Rehearsal
from unbraid.sites.auditing.assessment import Assessment
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.splits.splits import Split, units_of
from unbraid.training.state import History

Prior = Literal["balanced", "training"]
_DRAWN_AT_ONCE, _WATCHED = 64, 2000
_T = TypeVar("_T")


class DataRecord(Settings):
    """What a run was trained on.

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


class _Part(Generic[_T]):
    """One of a run's `parts`. If its file could not be read, using it raises that error."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, run: "Run", _: type) -> _T:
        part: Any = run.parts.get(self._name) if run else self
        if isinstance(part, UnbraidError):
            raise UnbraidError(str(part))
        return part


@dataclass(frozen=True)
class Run:
    """Predicting needs only `config`, `data` and `model`. The other `parts` are read by name.

    `offsets` is (groups, classes), with a single row where training used no groups.
    """

    config: RunConfig
    data: DataRecord
    model: Model
    parts: Mapping[str, Any]

    history = _Part[History]()
    split = _Part[Split]()
    held_out = _Part[Dataset]()
    groups = _Part[Groups | None]()
    offsets = _Part[np.ndarray | None]()
    renderer = _Part[Renderer[Any]]()
    training_hashes = _Part[np.ndarray | None]()
    assessment = _Part[Assessment | None]()
    cells = _Part[Cells | None]()
    rehearsal = _Part[Rehearsal | None]()
    predicted = _Part[Predictions | None]()
    harmonization = _Part[Harmonization | None]()
    adaptation = _Part[Adaptation | None]()

    @property
    def site_names(self) -> tuple[str, ...]:
        """Of the sites that it was trained with."""
        return self.groups.names if self.groups and self.groups.from_styles else ()

    @property
    def why_not_harmonize(self) -> str:
        """What keeps it from changing its kind of samples, with the remedy, or else nothing."""
        if self.data.format.measured:
            return ""
        if not self.modality.redraws:
            return f"Only pictures and numbers can be harmonised. {self.modality.redraw_hint}"
        if not (self.config.method.decodes and self.renderer.draws_details):
            return f"This run cannot draw pictures. {self.modality.redraw_hint}"
        return ""

    @property
    def debiased(self) -> bool:
        """Whether training used an offset for each of several groups."""
        return self.offsets is not None and len(self.offsets) > 1

    @property
    def modality(self) -> Modality[Any]:
        """The kind of data that it was trained on."""
        return modality_named(self.data.format.kind)

    @property
    def input_spec(self) -> InputSpec:
        """What a reader must find in new files."""
        sites = getattr(self.parts.get("harmonization"), "sites", ())
        names = (*self.data.classes, *sites, *getattr(self.parts.get("groups"), "names", ()))
        features = tuple(dict.fromkeys((*self.data.format.features, *self.data.format.measured)))
        codes = self.data.missing_codes
        return InputSpec(self.modality.holds, self.data.columns, features, names, codes)

    def inputs(self, dataset: Dataset) -> Inputs:
        """The samples, checked and ready for the network."""
        if isinstance(dataset.samples, Packed):
            return self.modality.unpack(self.data.format, dataset.samples.arrays)
        self.data.format.check(dataset.samples)
        return self.data.format.inputs(dataset.samples)

    def chunks(
        self, dataset: Dataset, inputs: Inputs | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Row numbers and their inputs, a few at a time and in order."""
        rows, start = dataset.rows, 0
        inputs = inputs or self.inputs(dataset)
        with progress("Encoding", len(rows)) as advance:
            for x in inputs.chunks(rows):
                yield rows[start : start + len(x)], x
                start += len(x)
                advance(len(x))

    @torch.no_grad()
    def encode(self, x: Tensor) -> Posterior:
        """The posterior of a preprocessed batch, without gradients."""
        return self.model.encode(x)

    def vectors(self, x: Tensor, code: Tensor | None = None) -> np.ndarray:
        """(B, F) what a batch is compared with the training data by: its features, or its codes."""
        if self.modality.is_vector:
            return as_vectors(x).numpy()[:, self.data.format.signal_columns]
        return (self.encode(x).mean if code is None else code).numpy()

    @torch.no_grad()
    def vectors_and_outputs(
        self, inputs: Inputs, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those vectors, and the (N, classes) logits or (N, 1) numbers before any adaptation."""
        head, vectors, outputs = self._numbers if self.data.cuts else self.logits, [], []
        for x in inputs.chunks(rows):
            vectors.append(self.vectors(x, code := self.encode(x).mean))
            outputs.append(head(code).double().numpy().reshape(len(x), -1))
        return np.concatenate(vectors), np.concatenate(outputs)

    def codes(self, dataset: Dataset) -> np.ndarray:
        """(N, D) posterior means."""
        return np.concatenate([self.encode(x).mean.numpy() for _, x in self.chunks(dataset)])

    def require_whole(self) -> None:
        """Raises the error of the first part that could not be read."""
        for name in self.parts:
            getattr(self, name)

    def require_decoder(self) -> None:
        """Refuses a run that cannot draw samples."""
        if not self.config.method.decodes:
            raise UnbraidError(
                f"{self.config.method.name} has no decoder, so it cannot draw samples. Train an "
                "autoencoder, such as clear-debiased."
            )

    @torch.no_grad()
    def draw(
        self, code: Tensor, source: Posterior | None = None, originals: Originals | None = None
    ) -> list[Rendered]:
        """A sample for each code. A text takes its wording from the same row of `source`.

        `originals` is for a renderer that restyles.
        """
        self.require_decoder()
        drawn: list[Rendered] = []
        for start in range(0, len(code), _DRAWN_AT_ONCE):
            rows = slice(start, start + _DRAWN_AT_ONCE)
            if originals:
                few = Originals(*(part[rows] for part in originals))
                drawn += self.renderer.restyle(self.trained, code[rows], few)
            else:
                own = source.rows(rows) if source else None
                drawn += self.renderer.draw(self.trained, code[rows], own)
        return drawn

    @torch.no_grad()
    def logits(self, code: Tensor) -> Tensor:
        """(B, classes), from whole codes and with the balanced prior."""
        return self.trained.logits(code)

    @property
    def trained(self) -> Trained:
        """The model, as a renderer takes it."""
        return Trained(self.model, self.config.method.content)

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

    def classify(
        self, code: Tensor, x: Tensor, dataset: Dataset, rows: np.ndarray, prior: str
    ) -> np.ndarray:
        """(rows, classes) probabilities, from the rows' inputs and codes."""
        logits = self.logits(code)
        if self.adaptation and self.adaptation.fits:
            placed = self._placed(code, x, dataset, rows)
            logits = torch.from_numpy(self.adaptation.logits(placed, logits.double().numpy()))
        if prior == "training" and self.offsets is not None:
            logits = logits + torch.from_numpy(self.offsets[self._groups_of(x, dataset, rows)])
        return logits.double().softmax(1).numpy()

    def regress(self, code: Tensor, x: Tensor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        """(rows,) the predicted numbers, from the rows' inputs and codes."""
        numbers = self._numbers(code).double().numpy()
        if self.adaptation and self.adaptation.fits:
            return self.adaptation.numbers(self._placed(code, x, dataset, rows), numbers)
        return numbers

    @torch.no_grad()
    def _numbers(self, code: Tensor) -> Tensor:
        return self.model["regressor"](code[:, : self.config.method.content])

    def _placed(self, code: Tensor, x: Tensor, dataset: Dataset, rows: np.ndarray) -> Placed:
        assert self.cells is not None
        z, sites = (
            self.cells.whitened(self.vectors(x, code)),
            dataset.styles and dataset.styles[rows],
        )
        return Placed(self.cells, z, self.site_names, sites)

    def predictions(
        self, dataset: Dataset, prior: str = "balanced"
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Row numbers with their class probabilities, or with their numbers, a few at a time."""
        self.check_prior(prior)
        # In float32 a row's result depends a little on the rows beside it. For vectors float64
        # costs next to nothing, but a user's own network may not take it.
        exact = self.data.format.shape == (self.data.format.vector_width,)
        exact &= self.config.network.own == "none" and is_built_in(type(self.config.method))
        run = replace(self, model=copy.deepcopy(self.model).double()) if exact else self
        cells, watched, vectors = self.parts.get("cells"), at_most(dataset.rows, _WATCHED), []
        for rows, x in self.chunks(dataset):
            code = run.encode(x.double() if exact else x).mean
            vectors.append(self.vectors(x, code)[np.isin(rows, watched)])
            yield (
                rows,
                run.regress(code, x, dataset, rows)
                if self.data.cuts
                else run.classify(code, x, dataset, rows, prior),
            )
        if isinstance(cells, Cells) and not isinstance(dataset.samples, Packed):
            sites = dataset.styles and dataset.styles[watched]
            z = cells.whitened(np.concatenate(vectors))
            known = z, sites, units_of(dataset, watched)
            warn_of_new_sites(cells, self.adaptation, *known, adapts=self.modality.is_vector)

    def predict_proba(self, dataset: Dataset, prior: str = "balanced") -> np.ndarray:
        """(N, classes), in the order of `data.classes`."""
        return np.concatenate([shares for _, shares in self.predictions(dataset, prior)])

    def _groups_of(self, x: Tensor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
        if not (self.debiased and self.groups):
            return np.zeros(len(x), np.int64)
        known = np.full(len(x), MISSING)
        if self.groups.from_styles and dataset.styles:
            known = dataset.styles[rows].matched_to(self.groups.names).numbers
        return np.where(known == MISSING, self.groups.assign(x), known)
