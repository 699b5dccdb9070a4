"""On few rows even noise scores well, since the rows that share a factor's value are so few."""

import numpy as np
from scipy.stats import beta, rankdata

from unbraid.core.errors import UnbraidError, warn
from unbraid.metrics.points import Points, ratio

# With this many rows, noise comes within about `_MARGIN` of its score on endless ones.
_ROWS, _ROWS_FOR_GAPS = 500, 150
_ROWS_FOR_EACH = 25  # value of a factor, or dimension of the code
_MARGIN = 0.1
_SIGNIFICANCE = 0.01


def check_rows(
    metric: str, points: Points, score: float, chance: float | None = None, tested: int = 0
) -> None:
    """Refuses a high score that only the lack of rows explains, and warns of one that it may raise.

    `chance` is what noise scores on endless rows. It is left out for the metrics that compare
    dimensions, in which most of the bias cancels. `tested` counts rows beside the `points`.
    """
    rows = len(points) + tested
    for_size = _ROWS_FOR_EACH * max(int(points.levels.max()) + 1, points.code.shape[1])
    enough = max(for_size, _ROWS_FOR_GAPS if chance is None else _ROWS)
    if rows >= enough or score <= (chance or 0) + _MARGIN:
        return
    remedy = f"Give at least {max(for_size, _ROWS):,}, and ideally 15,000."
    if not _follows_a_factor(points):
        raise UnbraidError(
            f"{metric} cannot tell this code from noise: {rows:,} rows are too few. {remedy}"
        )
    # It names no metric, so that the command line prints it once for all.
    warn(f"The factor scores may be too high: on {rows:,} rows even noise scores well. {remedy}")


def _follows_a_factor(points: Points) -> bool:
    """Tells whether a dimension's ranks differ by, or rise with, a factor's value beyond chance."""
    ranks, count = rankdata(points.code, axis=0) - (len(points) + 1) / 2, len(points)
    total, chances = np.square(ranks).sum(0), []
    for levels in points.levels.T:
        members = np.unique(levels)[:, None] == levels
        centred = levels - levels.mean()
        between = (np.square(members @ ranks) / members.sum(1, keepdims=True)).sum(0)
        along = ratio(np.square(centred @ ranks), centred @ centred)
        for explained, fitted in ((between, len(members) - 1), (along, 1)):
            if 0 < fitted < count - 1:  # the F test, on the share of the variance
                chances += [*beta.sf(ratio(explained, total), fitted / 2, (count - 1 - fitted) / 2)]
    return bool(chances) and min(chances) * len(chances) < _SIGNIFICANCE
