"""The networks between BART's encoder and decoder, and the adapter after the decoder.

An encoder gives the text's code, its tokens' codes and their ids. The ids only mark padding for
the decoder, which hands them on to the likelihood.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm

from unbraid.core.sequences import as_vectors, states_and_tokens
from unbraid.networks.layers import mlp

Encoded = tuple[Tensor, Tensor, Tensor]
_FIRST_LOG_VAR = -4.0
_ADAPTER_UNITS = 512


def _padded(values: Tensor, mask: Tensor) -> Tensor:
    """Pads back to (B, T, ...). Layers see only the real tokens, since half a batch is padding."""
    return values.new_zeros(*mask.shape, values.shape[1]).index_put((mask,), values)


def _with_ids(states: Tensor, ids: Tensor) -> Tensor:
    mask = ids >= 0
    return _padded(torch.cat([states.float(), ids[mask][:, None] + 1], 1), mask)


def _is_end(ids: Tensor) -> Tensor:
    return torch.arange(ids.shape[1], device=ids.device) == (ids >= 0).sum(1, keepdim=True) - 1


class MeanEncoder(nn.Module):
    """An encoder of the mean state, since a frozen encoder's end token is a poor summary."""

    def __init__(
        self, width: int, code_size: int, token_size: int, hidden: list[int], dropout: float
    ) -> None:
        super().__init__()
        self.of_text = nn.Sequential(nn.Dropout(dropout), mlp([width, *hidden, 2 * code_size]))
        self.of_token = nn.Linear(width, token_size, bias=False) if token_size else None
        log_var = torch.full((token_size,), _FIRST_LOG_VAR)
        self.log_var = nn.Parameter(log_var) if token_size else None

    def forward(self, x: Tensor) -> Encoded | Tensor:
        code = self.of_text(as_vectors(x))
        if self.of_token is None or self.log_var is None:
            return code
        states, ids = states_and_tokens(x)
        mean = self.of_token(states[ids >= 0]).float()
        return code, _padded(torch.cat([mean, self.log_var.expand_as(mean)], 1), ids >= 0), ids


class MeanDecoder(nn.Module):
    """A decoder that adds each token's own part to what all the text's tokens share."""

    def __init__(self, width: int, code_size: int, token_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.of_text = mlp([code_size, *hidden, width])
        self.of_token = nn.Linear(token_size, width, bias=False)

    def forward(self, code: Tensor, tokens: Tensor, ids: Tensor, moved: Tensor) -> Tensor:
        mask = ids >= 0
        own = self.of_token(tokens[mask])
        return _with_ids(own + self.of_text(code).repeat_interleave(mask.sum(1), 0), ids)


class EndEncoder(nn.Module):
    """The CLEAR paper's encoder: one MLP for every token. The end token's code is the text's."""

    def __init__(self, width: int, code_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.of_token = mlp([width, *hidden, 2 * code_size])

    def forward(self, x: Tensor) -> Encoded:
        states, ids = states_and_tokens(x)
        codes, end = _padded(self.of_token(states[ids >= 0]), ids >= 0), _is_end(ids)
        return codes[end], codes.masked_fill(end[..., None], 0), ids


class EndDecoder(nn.Module):
    """A decoder in which an edit of the text's code moves every token's code alike."""

    def __init__(self, width: int, code_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.of_token = mlp([code_size, *hidden, width])

    def forward(self, code: Tensor, tokens: Tensor, ids: Tensor, moved: Tensor) -> Tensor:
        codes = torch.where(_is_end(ids)[..., None], code[:, None], tokens + moved[:, None])
        return _with_ids(self.of_token(codes[ids >= 0]), ids)


class Adapter(nn.Module):
    """A layer that steers the decoder's last states by the content code, once it is trained.

    `bias` is added to the logits of the tokens that may be written.
    """

    def __init__(self, width: int, content_size: int, tokens: int) -> None:
        super().__init__()
        self.of_state = nn.Linear(width, _ADAPTER_UNITS)
        self.of_content = nn.Linear(content_size, 2 * _ADAPTER_UNITS)
        self.dropout, self.to_state = nn.Dropout(0.1), nn.Linear(_ADAPTER_UNITS, width)
        self.bias = nn.Parameter(torch.zeros(tokens))
        for parameter in self.to_state.parameters():
            nn.init.zeros_(parameter)

    def forward(self, states: Tensor, content: Tensor) -> Tensor:
        scale, shift = self.of_content(content).chunk(2, 1)
        hidden = self.of_state(layer_norm(states, states.shape[1:])) * (1 + scale) + shift
        return states + self.to_state(self.dropout(gelu(hidden)))
