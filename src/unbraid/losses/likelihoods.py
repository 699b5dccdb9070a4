"""How far a decoder's output lies from its target."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from unbraid.core.likelihood import Error


class Pixels:
    """Outputs are the logits of values from 0 to 1."""

    def mean(self, output: Tensor) -> Tensor:
        return output.sigmoid()

    def error(self, output: Tensor, target: Tensor, kind: Error) -> Tensor:
        if kind == "squared":
            return mse_loss(output.sigmoid(), target, reduction="sum") / len(output)
        return binary_cross_entropy_with_logits(output, target, reduction="sum") / len(output)
