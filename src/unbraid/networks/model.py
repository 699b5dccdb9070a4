"""The networks of one run, under the names that a method's phases train."""

import torch
from torch import Tensor, nn

from unbraid.core.likelihood import Likelihood
from unbraid.core.posterior import Posterior

_LOG_VAR_LIMIT = 20.0  # keeps exp() and its reciprocal finite in float32


class Model(nn.ModuleDict):
    """Holds an "encoder", as a rule a "decoder", and whatever else the method adds."""

    def __init__(self, networks: dict[str, nn.Module], likelihood: Likelihood) -> None:
        super().__init__(networks)
        self.likelihood = likelihood

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encode(self, x: Tensor) -> Posterior:
        mean, log_var = self["encoder"](x).chunk(2, dim=-1)
        return Posterior(mean, log_var.clamp(-_LOG_VAR_LIMIT, _LOG_VAR_LIMIT))

    def decode(self, code: Tensor) -> Tensor:
        """The raw output. `likelihood.mean` makes a sample of it."""
        return self["decoder"](code)
