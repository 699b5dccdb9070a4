"""A run's trained networks: encoding with them, and drawing samples from codes."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.core.errors import UnbraidError
from unbraid.core.posterior import Posterior
from unbraid.data.inputs import Inputs, Rendered
from unbraid.methods.base import Method, is_built_in
from unbraid.modalities.format import Format
from unbraid.modalities.renderer import Originals, Renderer, Trained
from unbraid.networks.model import Model
from unbraid.networks.resnet import ResNetEncoder
from unbraid.planning.config import RunConfig
from unbraid.sites.model import Seen
from unbraid.training.devices import OnCard, device_here, pick_device
from unbraid.training.state import History

_DRAWN_AT_ONCE = 64


@dataclass(frozen=True)
class CodeModel:
    """The networks that a method has trained, with the renderer that draws their samples.

    Attributes:
        history: the terms of the loss, over the steps of training.
        exact: it predicts in float64. In float32 a row's result depends a little on the rows
            beside it, but only vectors are cheap enough, and a user's own network may refuse.
        site_encoders: copies of the encoder that `adapt` has trained on, by their site's name.
        device: the run's `training.device`.
    """

    method: Method
    model: Model
    renderer: Renderer[Any]
    history: History
    exact: bool = False
    site_encoders: Mapping[str, nn.Module] = field(default_factory=dict)
    device: str = "cpu"

    @property
    def trained(self) -> Trained:
        """Gives the model as a renderer takes it."""
        return Trained(self.model, self.method.content)

    @torch.no_grad()
    def encode(self, x: np.ndarray) -> Posterior:
        """Gives the posterior of a preprocessed batch."""
        return encoding_on(self.device, self.model).encode(torch.from_numpy(x))

    @cached_property
    def _predicting(self) -> Model:
        return copy.deepcopy(self.model).double() if self.exact else self.model

    @torch.no_grad()
    def see(self, x: np.ndarray) -> Seen:
        """Gives a batch's codes, with its logits or its numbers."""
        model = encoding_on(self.device, self._predicting)
        code = model.encode(torch.from_numpy(x.astype(float) if self.exact else x)).mean
        head = model["regressor" if "regressor" in model else "classifier"]
        outputs = head(code[:, : self.method.content]).double().numpy()
        return Seen(code.numpy(), outputs.reshape(len(x), -1))

    @torch.no_grad()
    def at_site(self, name: str, x: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Averages a batch's logits with those from the named site's encoder."""
        model = Model({"encoder": self.site_encoders[name]}, self.model.likelihood)
        mean = encoding_on(self.device, model).encode(torch.from_numpy(x)).mean
        return (logits + self.model["classifier"](mean[:, : self.method.content]).numpy()) / 2

    def require_decoder(self) -> None:
        """Refuses a method that cannot draw samples."""
        if not self.method.decodes:
            raise UnbraidError(
                f"{self.method.name} has no decoder, so it cannot draw samples. Train an "
                "autoencoder, such as clear-debiased."
            )

    @torch.no_grad()
    def draw(
        self, code: Tensor, source: Posterior | None = None, originals: Originals | None = None
    ) -> list[Rendered]:
        """Draws a sample for each code. A text takes its wording from the same row of `source`.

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

    def styles(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Gives the (rows, S) styles of pictures, as `restyled` takes them."""
        parts = np.array_split(rows, -(-len(rows) // inputs.chunk))
        each = (self.renderer.styles(self.trained, *self._pictures(inputs, few)) for few in parts)
        return torch.cat(list(each)).double().numpy()

    @torch.no_grad()
    def restyled(
        self, inputs: Inputs, rows: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """Gives pictures at the decoder's size, and what to add to change their styles.

        That is the difference of two decodings, so the detail that the decoder misses stays.
        """
        code, pictures = self._pictures(inputs, rows)
        own, new = (
            self.renderer.redraw(self.trained, code, pictures, torch.from_numpy(part).float())
            for part in (before, after)
        )
        return pictures, new - own

    def _pictures(self, inputs: Inputs, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.encode(inputs.take(rows)).mean, torch.from_numpy(np.array(inputs.show(rows)))


def encoding_on(device: str, model: Model) -> Model:
    """Gives a trained model whose ResNet runs on the card, if any. Smaller encoders gain little."""
    if not isinstance(model["encoder"], ResNetEncoder):
        return model
    if (card := pick_device(device_here(device))).type != "cuda":
        return model
    return Model(dict(model) | {"encoder": OnCard(model["encoder"], card)}, model.likelihood)


def is_exact(config: RunConfig, format_: Format) -> bool:
    """Tells whether such a run's networks can predict in float64."""
    is_ours = config.network.own == "none" and is_built_in(type(config.method))
    return is_ours and format_.shape == (format_.vector_width,)
