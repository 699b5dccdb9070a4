"""Muon (Jordan et al., 2024): momentum, with the same step in every direction of a layer.

It fine-tunes a ResNet further than Adam does in a few hundred steps.
"""

from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 4  # the authors' coefficients
# Pretrained layers differ widely in size, so a step is a share of its weight's norm: this many
# times the learning rate. On mitoses, half and twice as much did a little worse.
_RELATIVE = 10.0
_LEAST_NORM = 0.1  # or a weight that starts at 0 would stay there
_GROWTH = 2.0  # steps grow with a weight only so far, or behind batch norm both would without end


class Muon(torch.optim.AdamW):
    """Muon for the filters of convolutions, and AdamW for all other weights."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Updates every parameter that has a gradient, and uses up those of the filters."""
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.ndim == 4 and weight.grad is not None:
                    _update(weight, weight.grad, self.state[weight], group)
                    weight.grad = None
        super().step()


def _update(weight: Tensor, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    norm, beta = weight.norm().clamp_min(_LEAST_NORM), group["betas"][0]
    if not state:  # Adam's loader expects a step
        state.update(step=torch.zeros(()), mean=torch.zeros_like(weight), most=_GROWTH * norm)
    mean = state["mean"].lerp_(gradient, 1 - beta)
    ahead = gradient.lerp(mean, beta).permute(0, 2, 3, 1)  # Nesterov
    direction = orthogonalised(ahead.flatten(1)).view(ahead.shape).permute(0, 3, 1, 2)
    size = _RELATIVE * group["lr"] * norm.minimum(state["most"])
    weight.mul_(1 - group["lr"] * group["weight_decay"])
    weight.addcmul_(direction, -size / _norm(direction))


def orthogonalised(matrix: Tensor) -> Tensor:
    """Brings the singular values near 1, but for those under about a hundredth of the largest.

    It iterates on the Gram matrix, which for filters is far smaller than they are.
    """
    matrix = matrix / _norm(matrix)
    gram = matrix @ matrix.T
    scale, (a, b, c) = _norm(gram), _NEWTON_SCHULZ
    identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    gram, product = gram / scale, identity / scale.sqrt()
    for _ in range(_ITERATIONS):
        factor = torch.addmm(a * identity + b * gram, gram, gram, alpha=c)
        gram, product = factor @ gram @ factor, factor @ product
    return product @ matrix


def _norm(x: Tensor) -> Tensor:
    return x.norm().clamp_min(1e-20)
