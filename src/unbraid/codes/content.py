"""Making the content code from the selected classifier, so that the two are equally good."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unbraid.core.seeds import stream
from unbraid.groups.style_axes import as_vectors
from unbraid.sites.predicting.candidates import HIDDEN, Scorer

_MAX_HIDDEN = 2 * HIDDEN  # a mixture holds at most two candidates with a hidden layer


class FixedContent(nn.Module):
    """An encoder whose content means are a frozen function of the sample. The rest is learned."""

    def __init__(self, encoder: nn.Module, width: int, content_size: int) -> None:
        super().__init__()
        self.direct = nn.Linear(width, content_size).requires_grad_(False)
        self.to_hidden = nn.Linear(width, _MAX_HIDDEN).requires_grad_(False)
        self.from_hidden = nn.Linear(_MAX_HIDDEN, content_size, bias=False).requires_grad_(False)
        self.learned = encoder

    def forward(self, x: Tensor) -> Any:
        output, content = self.learned(x), self.content(as_vectors(x))
        code, *tokens = output if isinstance(output, tuple) else (output,)
        code = torch.cat([content, code[:, content.shape[1] :]], 1)
        return (code, *tokens) if tokens else code

    def content(self, vectors: Tensor) -> Tensor:
        """(B, content size), from samples as vectors."""
        return self.direct(vectors) + self.from_hidden(self.to_hidden(vectors).relu())

    def adopt(self, scorer: Scorer, logits: np.ndarray, classifier: Any) -> None:
        """Sets the content, and the linear `classifier` that turns it back into the logits.

        C classes' logits have C - 1 directions. They are standardised on the training rows'
        `logits`, and spread over all dimensions of the content.
        """
        size, classes = self.direct.out_features, logits.shape[1]
        centring = np.eye(classes) - 1 / classes  # a shift that all logits share means nothing
        centre, rank = logits.mean(0) @ centring, classes - 1
        variances, axes = np.linalg.eigh(centring @ np.cov(logits.T, bias=True) @ centring)
        spreads, axes = np.sqrt(variances[-rank:].clip(0) + 1e-4), axes[:, -rank:]
        frame = np.linalg.qr(stream(0, "content").normal(size=(size, rank)))[0]
        gain = (size / rank) ** 0.5  # so that a dimension has the variance 1, on average
        there, back = centring @ axes / spreads @ frame.T * gain, frame * spreads @ axes.T / gain
        spare = _MAX_HIDDEN - len(scorer.hidden_bias)
        values = {
            self.direct.weight: (scorer.weight @ there).T,
            self.direct.bias: (scorer.bias - centre) @ there,
            self.to_hidden.weight: np.pad(scorer.to_hidden.T, ((0, spare), (0, 0))),
            self.to_hidden.bias: np.pad(scorer.hidden_bias, (0, spare)),
            self.from_hidden.weight: np.pad((scorer.from_hidden @ there).T, ((0, 0), (0, spare))),
            classifier.weight: back.T,
            classifier.bias: centre,
        }
        for parameter, value in values.items():
            parameter.data.copy_(torch.from_numpy(value))
