"""Scorers as frozen layers of a network: for the content code, the regressor and exporting."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from unbraid.core.sequences import as_vectors
from unbraid.core.torch_seeds import torch_stream
from unbraid.sites.predicting.candidates import HIDDEN, Scorer
from unbraid.sites.predicting.regression import BENDS

_MAX_HIDDEN = 2 * HIDDEN  # a mixture holds at most two candidates with a hidden layer


class Frozen(nn.Module):
    """A `Scorer` in PyTorch. Its weights do not train."""

    def __init__(self, width: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.direct, self.to_hidden = nn.Linear(width, outputs), nn.Linear(width, hidden)
        self.from_hidden = nn.Linear(hidden, outputs, bias=False)
        self.requires_grad_(False)

    @staticmethod
    def of(scorer: Scorer) -> "Frozen":
        """Makes layers of just that scorer's size, and leaves PyTorch's generator as it was."""
        with torch_stream(0, "frozen"):
            sizes = len(scorer.weight), max(1, len(scorer.hidden_bias)), len(scorer.bias)
            return Frozen(*sizes).adopt(scorer)

    def forward(self, x: Tensor) -> Any:
        return self.direct(x) + self.from_hidden(self.to_hidden(x).relu())

    def adopt(self, scorer: Scorer) -> Self:
        """Takes over a scorer's weights. Hidden units that it lacks stay idle."""
        layers = (self.direct, self.to_hidden, self.from_hidden)
        parameters = (one for layer in layers for one in layer.parameters())
        for parameter, value in zip(parameters, scorer, strict=True):
            parameter.data.zero_()[tuple(map(slice, value.T.shape))] = torch.tensor(value.T)
        return self


class FixedContent(Frozen):
    """An encoder whose content means are a frozen function of the sample. The rest is learned."""

    def __init__(self, encoder: nn.Module, width: int, content_size: int) -> None:
        super().__init__(width, _MAX_HIDDEN, content_size)
        self.learned = encoder

    def forward(self, x: Tensor) -> Any:
        output, content = self.learned(x), super().forward(as_vectors(x))
        code, *tokens = output if isinstance(output, tuple) else (output,)
        code = torch.cat([content, code[:, content.shape[1] :]], 1)
        return (code, *tokens) if tokens else code


class Regressor(Frozen):
    """A scorer with one output, which it gives in float64."""

    def __init__(self, width: int) -> None:
        super().__init__(width, len(BENDS), 1)
        self.centre: Tensor  # in float32, a target such as a time stamp would lose its digits
        self.register_buffer("centre", torch.zeros((), dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[:, 0].double() + self.centre

    def adopt(self, scorer: Scorer) -> Self:
        self.centre.fill_(scorer.bias[0])
        return super().adopt(scorer._replace(bias=0 * scorer.bias))
