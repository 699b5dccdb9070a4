"""How far a decoder's output lies from its target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from unbraid.core.likelihood import Error

# Beyond this many columns each counts for less, so that one set of weights suits every width.
_FULL_WEIGHT_COLUMNS = 64


class Pixels:
    """The likelihood of pictures, whose outputs are the logits of values from 0 to 1."""

    def mean(self, output: Tensor) -> Tensor:
        """Gives pictures from 0 to 1."""
        return output.sigmoid()

    def error(self, output: Tensor, target: Tensor, kind: Error) -> Tensor:
        """Gives the error, summed over pixels and averaged over the batch."""
        if kind == "squared":
            return mse_loss(output.sigmoid(), target, reduction="sum") / len(output)
        return binary_cross_entropy_with_logits(output, target, reduction="sum") / len(output)


class Columns:
    """A table's likelihood: squared error for numbers, and cross-entropy for all else.

    The vector holds `numeric` and `binary` columns, a flag of a gap for each of those two
    that is `flagged`, and a one-hot block for each of `levels`. A gap adds no error of its own.
    """

    def __init__(
        self, numeric: int, binary: int = 0, flagged: Sequence[int] = (), levels: Sequence[int] = ()
    ) -> None:
        self._sizes = [numeric, binary, len(flagged), *levels]
        self._flagged = torch.tensor(flagged, dtype=torch.long)
        self._weight = min(1, _FULL_WEIGHT_COLUMNS / (numeric + binary + len(levels)))

    def __getstate__(self) -> dict[str, object]:
        """Moves the state to the CPU, since a model that trained on a GPU must open without one."""
        return vars(self) | {"_flagged": self._flagged.cpu()}

    def mean(self, output: Tensor) -> Tensor:
        """Gives the numbers as they are, and probabilities for all the rest."""
        numbers, binary, flags, *blocks = output.split(self._sizes, 1)
        shares = (block.softmax(1) for block in blocks)
        return torch.cat([numbers, binary.sigmoid(), flags.sigmoid(), *shares], 1)

    def error(self, output: Tensor, target: Tensor, kind: Error) -> Tensor:
        """Sums the error over columns, each with its own `kind`, and averages over the batch."""
        parts = (whole.split(self._sizes, 1) for whole in (output, target))
        numbers, binary, flags, *blocks = zip(*parts, strict=True)
        of_binary = binary_cross_entropy_with_logits(binary[0], binary[1], reduction="none")
        errors = torch.cat([(numbers[0] - numbers[1]).square(), of_binary], 1)
        self._flagged = self._flagged.to(output.device)
        total = errors.sum() - (errors[:, self._flagged] * flags[1]).sum()
        total = total + binary_cross_entropy_with_logits(flags[0], flags[1], reduction="sum")
        for logits, shares in blocks:
            total = total - (logits.log_softmax(1) * shares).sum()
        return self._weight * total / len(output)


@dataclass(frozen=True)
class States:
    """A text's likelihood: states' squared error, or tokens' cross-entropy in BART's decoder."""

    through_decoder: Callable[[Tensor, Tensor], Tensor]

    def mean(self, output: Tensor) -> Tensor:
        """Gives the states as they are."""
        return output

    def error(self, output: Tensor, target: Tensor, kind: Error) -> Tensor:
        """Gives the error, summed over tokens and averaged over the batch."""
        if kind == "cross-entropy":
            return self.through_decoder(output, target) / len(output)
        weight = min(1, _FULL_WEIGHT_COLUMNS / (output.shape[2] - 1))
        return weight * mse_loss(output[..., :-1], target[..., :-1], reduction="sum") / len(output)
