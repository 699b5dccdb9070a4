"""The networks of one run, under the names that a method's phases train."""

from typing import Any

import torch
from torch import Tensor, nn

from unbraid.core.likelihood import Likelihood
from unbraid.core.posterior import Posterior, Tokens
from unbraid.networks.layers import Pruning

_LOG_VAR_LIMIT = 20.0  # keeps exp() and its reciprocal finite in float32


class Model(nn.ModuleDict):
    """The networks of one run, by name. unbraid builds it, and hands it to each loss.

    `model["discriminator"]` gives a network from the method's `extra_networks`.

    Args:
        networks: an "encoder", as a rule a "decoder", and whatever else the method adds.
        likelihood: suits the kind of data. Its `mean(output)` turns the decoder's output into a
            sample, and `error(output, x, kind)` gives their distance as a scalar.
    """

    def __init__(self, networks: dict[str, nn.Module], likelihood: Likelihood) -> None:
        super().__init__(networks)
        self.likelihood = likelihood
        self.in_bfloat16 = False  # for the encoder and the decoder; losses always get float32

    @property
    def device(self) -> torch.device:
        """Gives the device that the weights are on."""
        return next(self.parameters()).device

    def encode(self, x: Tensor) -> Posterior:
        """Gives the posterior (B, D) of a preprocessed batch `x`."""
        output, tokens = self._through("encoder", x), None
        if isinstance(output, tuple):
            output, of_tokens, ids = output
            tokens = Tokens(*_gaussian(of_tokens), ids)
        for network in self.values():
            if isinstance(network, Pruning):
                output = network(output)
        return Posterior(*_gaussian(output), tokens)

    def decode(self, code: Tensor, source: Posterior | None = None, noisy: bool = True) -> Tensor:
        """Decodes to a raw output of a batch's shape. `likelihood.mean` makes samples of it.

        Args:
            code: (B, D), or several edited copies of it end to end.
            source: the posterior that the code came from. A text needs its tokens.
            noisy: sample the tokens' codes. Otherwise they are their means, and follow the code.
        """
        if source is None or source.tokens is None:
            return self._through("decoder", code)
        mean, log_var, ids = source.tokens
        values = Posterior(mean, log_var).sample() if noisy else mean
        copies = len(code) // len(mean)
        values, ids, own = (torch.cat([part] * copies) for part in (values, ids, source.mean))
        moved = torch.zeros_like(code) if noisy else code - own
        return self._through("decoder", code, values, ids, moved)

    def _through(self, name: str, *inputs: Tensor) -> Any:
        if not self.in_bfloat16:
            return self[name](*inputs)
        # Cached casts would go stale inside a CUDA graph.
        with torch.autocast(inputs[0].device.type, torch.bfloat16, cache_enabled=False):
            output = self[name](*inputs)
        return tuple(map(_full, output)) if isinstance(output, tuple) else _full(output)


def _full(values: Tensor) -> Tensor:
    return values.float() if values.is_floating_point() else values


def _gaussian(output: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_var = output.chunk(2, dim=-1)
    return mean, log_var.clamp(-_LOG_VAR_LIMIT, _LOG_VAR_LIMIT)
