"""A trained model with all that is needed to use it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.core.posterior import Posterior
from unbraid.core.progress import progress
from unbraid.core.seeds import torch_stream
from unbraid.core.settings import Settings
from unbraid.data.dataset import MISSING, Dataset, ValueType
from unbraid.data.groups import Groups
from unbraid.data.inputs import Inputs
from unbraid.data.pictures import PictureFormat
from unbraid.data.splits import Split
from unbraid.losses.likelihoods import Pixels
from unbraid.networks.choice import build_decoder, build_encoder
from unbraid.networks.layers import classifier_head
from unbraid.networks.model import Model
from unbraid.runs.config import RunConfig
from unbraid.runs.held_out import Preprocessed
from unbraid.training.state import History

Prior = Literal["balanced", "training"]


class DataRecord(Settings):
    """What a run was trained on."""

    source: str
    fingerprint: str
    format: PictureFormat
    classes: tuple[str, ...]
    label_type: ValueType
    columns: dict[str, str] = {}


@dataclass(frozen=True)
class Run:
    """`offsets` is (groups, classes), with a single row where training used no groups."""

    config: RunConfig
    data: DataRecord
    model: Model
    history: History
    split: Split
    held_out: Dataset
    groups: Groups | None = None
    offsets: np.ndarray | None = None

    @property
    def debiased(self) -> bool:
        return self.offsets is not None and len(self.offsets) > 1

    def inputs(self, dataset: Dataset) -> Inputs:
        if isinstance(dataset.samples, Preprocessed):
            return Inputs(dataset.samples.__getitem__)
        self.data.format.check(dataset.samples)
        return self.data.format.inputs(dataset.samples)

    def chunks(self, dataset: Dataset) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Row numbers and their inputs, a few at a time and in order."""
        rows, start = dataset.rows, 0
        inputs = self.inputs(dataset)
        with progress("Encoding", len(rows)) as advance:
            for x in inputs.chunks(rows):
                yield rows[start : start + len(x)], x
                start += len(x)
                advance(len(x))

    @torch.no_grad()
    def encode(self, x: Tensor) -> Posterior:
        return self.model.encode(x)

    def codes(self, dataset: Dataset) -> np.ndarray:
        """(N, D) posterior means."""
        return np.concatenate([self.encode(x).mean.numpy() for _, x in self.chunks(dataset)])

    @torch.no_grad()
    def decode(self, code: Tensor) -> Tensor:
        """Samples in the network's form."""
        if not self.config.method.decodes:
            raise UnbraidError(
                f"{self.config.method.name} has no decoder, so it cannot draw samples. Train an "
                "autoencoder, such as clear-debiased."
            )
        return torch.cat(
            [self.model.likelihood.mean(self.model.decode(few)) for few in code.split(256)]
        )

    @torch.no_grad()
    def probabilities(
        self, dataset: Dataset, prior: str = "balanced"
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Row numbers and their (rows, classes) probabilities, a few at a time."""
        if self.offsets is None:
            raise UnbraidError(
                "This run was trained without labels, so it has no classifier. Use encode, or "
                "train on labelled data."
            )
        if prior not in get_args(Prior):
            raise UnbraidError(f"There is no prior {prior!r}. {suggestion(prior, get_args(Prior))}")
        known = np.full(len(dataset), MISSING)
        if self.groups and self.groups.given and dataset.styles:
            known = dataset.styles.matched_to(self.groups.names).numbers
        for rows, x in self.chunks(dataset):
            logits = self.model["classifier"](self.encode(x).mean[:, : self.config.method.content])
            if prior == "training":
                logits = logits + torch.from_numpy(self.offsets[self._groups_of(x, known[rows])])
            yield rows, logits.double().softmax(1).numpy()

    def predict_proba(self, dataset: Dataset, prior: str = "balanced") -> np.ndarray:
        return np.concatenate([shares for _, shares in self.probabilities(dataset, prior)])

    def _groups_of(self, x: Tensor, known: np.ndarray) -> np.ndarray:
        if not (self.debiased and self.groups):
            return np.zeros(len(x), np.int64)
        return np.where(known == MISSING, self.groups.assign(x), known)


def build_model(config: RunConfig, data: DataRecord, with_probe: bool = False) -> Model:
    """`with_probe` adds the classifier that is fitted after training, where there is one."""
    method, shape = config.method, data.format.shape
    with torch_stream(config.seed, "weights"):
        networks = {"encoder": build_encoder(config.network, shape, method.code_size)}
        if method.decodes:
            networks["decoder"] = build_decoder(config.network, shape, method.code_size)
        networks |= method.extra_networks(shape, len(data.classes))
        if with_probe and data.classes and "classifier" not in networks:
            networks["classifier"] = classifier_head(
                method.content or method.code_size, len(data.classes)
            )
    return Model(networks, Pixels())
