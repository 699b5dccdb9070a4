"""Which columns of a table a predictor leans on."""

import numpy as np

from unbraid.runs.run import Run


def leading_parts(run: Run, x: np.ndarray, count: int = 10) -> list[tuple[str, float]]:
    """The named parts with the largest shares of all attribution."""
    if scorer := run.sites.scorer:
        total = np.abs(scorer.gradients(x) * (x - x.mean(0))).sum(0)
    else:
        from unbraid.codes.saliency import attributions

        total = attributions(run.codes, x).sum(0).numpy()
    total /= total.sum() or 1
    shares = {name: total[index].sum() for name, index in run.data.format.parts.items()}
    best = sorted(shares, key=shares.__getitem__, reverse=True)[:count]
    return [(name, float(shares[name])) for name in best if shares[name] > 0]
