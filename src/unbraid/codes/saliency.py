"""Which values of its input a network leans on."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from unbraid.codes.model import CodeModel


def attributions(codes: CodeModel, batch: np.ndarray) -> Tensor:
    """Gives how far each value moves the predicted number, or its class's logit from the rest.

    It is the size of the gradient times the value's distance from the batch's mean, which for a
    linear classifier is exact.
    """
    x, model = torch.tensor(batch, requires_grad=True), codes.model
    with torch.enable_grad():
        content = model.encode(x).mean[:, : codes.method.content]
        logits = model["classifier"](content)
        moved = (
            model["regressor"](content) if "regressor" in model else logits.amax(1) - logits.mean(1)
        )
        (gradient,) = torch.autograd.grad(moved.sum(), x)
    return (gradient * (x - x.mean(0))).abs().detach()


def marked_pictures(codes: CodeModel, batch: np.ndarray) -> list[Tensor]:
    """Draws pictures (B, C, H, W) in grey, with the regions that decide their class in red."""
    heat = avg_pool2d(attributions(codes, batch).sum(1, keepdim=True), 3, 1, 1)
    heat = heat / heat.amax((2, 3), keepdim=True).clamp_min(1e-12)
    x, red = torch.from_numpy(batch), torch.tensor([1.0, 0.1, 0.0]).view(3, 1, 1)
    return list((0.15 + 0.7 * x.mean(1, keepdim=True)).expand(-1, 3, -1, -1).lerp(red, 0.9 * heat))
