"""Which columns or regions of the samples a classifier leans on."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from unbraid.runs.run import Run


def attributions(run: Run, x: Tensor) -> Tensor:
    """How far each value of a batch moves the predicted number, or class's logit from the rest.

    It is the size of the gradient times the value's distance from the batch's mean, which for a
    linear classifier is exact.
    """
    x = x.clone().requires_grad_()
    with torch.enable_grad():
        content = run.model.encode(x).mean[:, : run.config.method.content]
        logits = run.model["classifier"](content)
        moved = (
            run.model["regressor"](content) if run.data.cuts else logits.amax(1) - logits.mean(1)
        )
        (gradient,) = torch.autograd.grad(moved.sum(), x)
    return (gradient * (x - x.mean(0))).abs().detach()


def leading_parts(run: Run, x: Tensor, count: int = 10) -> list[tuple[str, float]]:
    """The named parts with the largest shares of all attribution."""
    total = attributions(run, x).sum(0).numpy()
    total /= total.sum() or 1
    shares = {name: total[index].sum() for name, index in run.data.format.parts.items()}
    best = sorted(shares, key=shares.__getitem__, reverse=True)[:count]
    return [(name, float(shares[name])) for name in best if shares[name] > 0]


def marked_pictures(run: Run, x: Tensor) -> list[Tensor]:
    """Pictures (B, C, H, W) in grey, with the regions that decide their class in red."""
    heat = avg_pool2d(attributions(run, x).sum(1, keepdim=True), 3, 1, 1)
    heat = heat / heat.amax((2, 3), keepdim=True).clamp_min(1e-12)
    red = torch.tensor([1.0, 0.1, 0.0]).view(3, 1, 1)
    return list((0.15 + 0.7 * x.mean(1, keepdim=True)).expand(-1, 3, -1, -1).lerp(red, 0.9 * heat))
