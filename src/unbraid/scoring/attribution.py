"""Which columns of a table a predictor leans on."""

import numpy as np

from unbraid.core.seeds import at_most
from unbraid.runs.run import Run

_MEASURED = 500


def leading_parts(run: Run, count: int = 10) -> list[tuple[str, float]]:
    """Gives the named parts with the largest shares of all attribution."""
    x = run.inputs(run.held_out).take(at_most(run.held_out.rows, _MEASURED))
    if scorer := run.sites.scorer:
        total = np.abs(scorer.gradients(x) * (x - x.mean(0))).sum(0)
    else:
        from unbraid.codes.saliency import attributions

        total = attributions(run.codes, x).sum(0).numpy()
    total /= total.sum() or 1
    shares = {name: total[index].sum() for name, index in run.data.format.parts.items()}
    best = sorted(shares, key=shares.__getitem__, reverse=True)[:count]
    return [(name, float(shares[name])) for name in best if shares[name] > 0]
