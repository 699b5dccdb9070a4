"""The linear autoencoder in PyTorch, so that it can be drawn from and exported as any other."""

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.codes.frozen import Frozen
from unbraid.codes.linear import LinearAutoencoder
from unbraid.codes.model import CodeModel
from unbraid.losses.likelihoods import Columns
from unbraid.methods.base import Method
from unbraid.modalities.format import Format
from unbraid.modalities.renderer import Renderer
from unbraid.networks.model import Model
from unbraid.sites.predicting.candidates import Scorer


class _Encoder(nn.Module):
    def __init__(self, linear: LinearAutoencoder, scorer: Scorer | None, size: int) -> None:
        super().__init__()
        width, count = len(linear.centre), len(linear.slopes)
        # The code is affine in the row and in the scorer's hidden layer, and so is a scorer too.
        idle = size - count - len(linear.deviations)
        style = np.pad(linear.axes / linear.deviations, ((0, 0), (0, idle)))
        weight = np.c_[np.zeros((width, count)), style]
        to_code = np.c_[np.eye(count), -linear.slopes @ style]
        code = Scorer.linear(weight, -linear.centre @ weight)
        if linear.content and scorer:
            own = linear.content.of(scorer)
            weight, bias = weight + own.weight @ to_code, code.bias + own.bias @ to_code
            code = Scorer(weight, bias, *own[2:4], own.from_hidden @ to_code)
        self.layers = Frozen.of(code)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([code := self.layers(x), torch.zeros_like(code)], 1)


def as_networks(
    linear: LinearAutoencoder, scorer: Scorer | None, method: Method, format_: Format
) -> CodeModel:
    """Builds an encoder and a decoder with its weights."""
    encoder = _Encoder(linear, scorer, method.code_size)
    decoder = Frozen.of(Scorer.linear(linear.decoder(method.code_size), linear.centre))
    model = Model({"encoder": encoder, "decoder": decoder}, Columns(len(linear.centre)))
    return CodeModel(method, model.eval(), Renderer(format_), [])
