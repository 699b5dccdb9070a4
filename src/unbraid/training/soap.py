"""SOAP (Vyas et al., 2025): Adam, in the axes along which a layer's gradients are uncorrelated.

A step of a small network costs a third more than Adam's, and far fewer are needed.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MAX_SIDE = 300  # a longer side of a weight keeps its own axes
_COVARIANCE_EVERY, _COVARIANCE_RATE = 10, 0.4
_AXES_EVERY = 100
_EARLY = 20  # steps, in which the gradients turn too fast for those intervals
_MAX_SECOND_BETA, _EPSILON = 0.99, 1e-8
_MAX_RATIO = 3  # of the mean to the root mean square; with the usual betas Adam stays below 2.4


class Soap(torch.optim.Optimizer):
    """The SOAP optimiser, with decoupled weight decay. Vectors, such as biases, get plain Adam.

    Call `follow` after each `step`. They are apart since a CUDA graph can record only the latter.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float | Tensor,
        betas: tuple[float, float],
        weight_decay: float,
    ) -> None:
        betas = betas[0], min(betas[1], _MAX_SECOND_BETA)  # a long memory outlasts its axes
        settings = {"lr": lr, "betas": betas, "weight_decay": weight_decay}
        super().__init__(parameters, settings | {"capturable": True})  # counts stay on the device
        self._gradients: dict[Tensor, Tensor] = {}  # a later phase may replace a weight's own

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Updates every parameter that has a gradient, once."""
        self._gradients.clear()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._gradients[weight] = weight.grad
                    if group["weight_decay"]:
                        weight.mul_(1 - group["lr"] * group["weight_decay"])
                    direction, scale = _direction(weight.grad, self.state[weight], group["betas"])
                    weight.addcmul_(direction.view(weight.shape), -group["lr"] * scale)

    @torch.no_grad()
    def follow(self, number: int) -> None:
        """Lets the axes follow the gradients of the step with this number, counted from 0."""
        if number and (number < _EARLY or not number % _COVARIANCE_EVERY):
            for weight, gradient in self._gradients.items():
                if weight.ndim > 1:
                    _track(gradient.flatten(1), self.state[weight], number)


def _direction(
    gradient: Tensor, state: dict[str, Any], betas: tuple[float, float]
) -> tuple[Tensor, Tensor]:
    """Gives Adam's direction in the weight's own axes, and its correction for the first steps."""
    gradient = gradient.flatten(1).contiguous() if gradient.ndim > 1 else gradient
    if not state:
        _begin(gradient, state)
        if state.keys() & {"axes0", "axes1"}:  # in its own axes it is diagonal, but for rounding
            return torch.zeros_like(gradient), state["step"]
    step, turned = state["step"].add_(1), _turned(gradient, state)
    state["mean"].lerp_(turned, 1 - betas[0])
    state["square"].mul_(betas[1]).addcmul_(turned, turned, value=1 - betas[1])
    direction = _turned(state["mean"] / state["square"].sqrt().add_(_EPSILON), state, back=True)
    return direction, (1 - betas[1] ** step) ** 0.5 / (1 - betas[0] ** step)


def _begin(gradient: Tensor, state: dict[str, Any]) -> None:
    state.update(step=gradient.new_zeros(()), mean=torch.zeros_like(gradient))
    state.update(square=torch.zeros_like(gradient))
    for side, size in enumerate(gradient.shape if gradient.ndim == 2 else ()):
        if size <= _MAX_SIDE:
            state[f"covariance{side}"] = covariance = _covariance(gradient, side)
            # On the CPU, since Apple's GPU cannot. A diverged loss is reported by the loop.
            axes = torch.linalg.eigh(covariance.cpu().double().nan_to_num(0, 0, 0)).eigenvectors
            state[f"axes{side}"] = axes.flip(1).to(gradient).contiguous()


def _covariance(gradient: Tensor, side: int) -> Tensor:
    return gradient.T @ gradient if side else gradient @ gradient.T


def _turned(matrix: Tensor, state: dict[str, Any], back: bool = False) -> Tensor:
    if (left := state.get("axes0")) is not None:
        matrix = (left if back else left.T) @ matrix
    if (right := state.get("axes1")) is not None:
        matrix = matrix @ (right.T if back else right)
    return matrix


def _track(gradient: Tensor, state: dict[str, Any], step: int) -> None:
    """Follows the covariance on each side, and now and then moves the axes to its eigenvectors."""
    sides = [side for side in range(2) if f"axes{side}" in state]
    for side in sides:
        rate = _COVARIANCE_RATE / (_COVARIANCE_EVERY if step < _EARLY else 1)
        state[f"covariance{side}"].lerp_(_covariance(gradient, side), rate)
    if not sides or (step % _AXES_EVERY and not (step < _EARLY and step.bit_count() == 1)):
        return
    mean = _turned(state["mean"], state, back=True)
    for side in sides:
        # One power iteration, after which each axis keeps its own mean square.
        old = state[f"axes{side}"]
        product = state[f"covariance{side}"] @ old
        order = (product * old).sum(0).argsort(descending=True, stable=True)
        old.copy_(torch.linalg.qr(product[:, order].cpu()).Q)  # in place, for a graph
        state["square"].copy_(state["square"].index_select(side, order))
    # A new axis may get some of the mean and none of the mean square, and so a huge step.
    limit = _MAX_RATIO * state["square"].sqrt()
    state["mean"].copy_(_turned(mean, state).clamp(-limit, limit))
