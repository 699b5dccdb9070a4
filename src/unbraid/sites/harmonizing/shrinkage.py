"""Empirical Bayes: how much of a site's shift to believe, judged from all columns and sites."""

import numpy as np
from scipy.stats import norm

from unbraid.sites.harmonizing.evidence import non_null
from unbraid.sites.whitening import Whitener

# The grids on which the prior's two variances are chosen by likelihood; then two caps on time.
_OWN, _SHARED = np.geomspace(1e-4, 1e4, 25), np.r_[0, 2.0 ** np.arange(-4, 3)]
_MAX_COLUMNS = 2000  # from which those two variances are chosen
_MAX_OTHERS = 24  # sites, whose shifts show the directions in which sites differ
# In standard errors (Efron and Morris, 1972), or the one column that a site does shift keeps it.
_MAX_MOVE = 2.0  # the most that shrinking moves a shift: the customary two


def shrunk_shift(
    shift: np.ndarray,
    errors: np.ndarray,
    noise: Whitener,
    units: np.ndarray,
    others: np.ndarray,
    sizes: np.ndarray,
    further_errors: np.ndarray | None = None,
) -> np.ndarray:
    """Gives the posterior mean of a site's (F,) shift, from what its rows give.

    Its standard `errors` may be infinite, and are correlated as the `noise` is.

    Sites tend to differ in the same directions. So in the columns' `units`, the prior's covariance
    is a multiple of that of the (S, F) shifts of the `others`, plus one of the noise's
    correlation, both by maximum likelihood. It also lets all columns move together. The (Q, F) rows
    of `further_errors` are the standard deviations of further errors.
    """
    result = np.where(errors == 0, shift, 0)
    if not (used := (errors > 0) & np.isfinite(errors)).any():
        return result
    shift, errors = (part[used] / units[used] for part in (shift, errors))
    *along, rest = noise.variances
    loadings = (noise.axes[used] * np.sqrt((np.array(along) - rest).clip(0))).T
    further_errors = (
        loadings[:0] if further_errors is None else further_errors[:, used] / units[used]
    )
    mean = np.average(shift, weights=1 / (errors**2 + shift.var() + 1e-12))
    common = np.full((1, len(shift)), mean, float)
    usual = _directions(others[:, used] / units[used], sizes)
    parts = loadings * errors, further_errors, common, loadings, usual
    factors, sizes = np.vstack(parts), np.array([len(part) for part in parts])

    def fit(own: float, shared: np.ndarray, at: slice) -> tuple[np.ndarray, np.ndarray]:
        """Gives each `shared` variance's cost and the factors' scores (by Woodbury)."""
        diagonal, some = rest * (own + errors[at] ** 2), factors[:, at]
        roots = np.repeat(np.sqrt([[1, 1, 1, own, one] for one in shared]), sizes, 1)
        inner = np.eye(len(some)) + roots[:, :, None] * (some / diagonal @ some.T) * roots[:, None]
        inside = some @ (shift[at] / diagonal)
        scores = roots * np.linalg.solve(inner, (roots * inside)[..., None])[..., 0]
        base = shift[at] @ (shift[at] / diagonal) + np.log(diagonal).sum()
        return base - scores @ inside + np.linalg.slogdet(inner)[1], scores

    few = np.s_[:: -(-len(shift) // _MAX_COLUMNS)]
    costs = np.array([fit(own, _SHARED, few)[0] for own in _OWN])
    row, column = np.unravel_index(costs.argmin(), costs.shape)
    (scores,), first = fit(_OWN[row], _SHARED[[column]], np.s_[:])[1], sizes[:2].sum()
    apart = (shift - scores @ factors) * _OWN[row] / (_OWN[row] + errors**2)
    limit = _MAX_MOVE * np.sqrt(errors**2 + np.square(further_errors).sum(0))
    posterior = scores[first:] @ factors[first:] + apart
    result[used] = posterior.clip(shift - limit, shift + limit) * units[used]
    return result


def unless_outlying(shrunk: np.ndarray, shift: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Undoes the shrinking of an (F,) shift, by the chance that a column is not like the others.

    A disease moves a few columns far, which a normal prior takes for noise. The others give the
    null distribution (Efron, 2004).
    """
    if not (used := (errors > 0) & np.isfinite(errors)).any():
        return shrunk
    z, shares = np.abs(shift[used]) / errors[used], np.zeros(len(shift))
    usual = max(1.0, np.median(z) / norm.isf(0.25))
    shares[used] = non_null((2 * norm.sf(z / usual)).clip(1e-100))
    return shrunk + shares * np.nan_to_num(shift - shrunk)


def _directions(shifts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Gives a root of the covariance of the largest sites' shifts. Small ones count for less."""
    largest = np.argsort(-sizes, kind="stable")[:_MAX_OTHERS]
    if len(largest) < 2:
        return shifts[:0]
    weights = 1 / (1 / sizes[largest] + np.square(shifts).mean())
    centred = shifts[largest] - np.average(shifts[largest], 0, weights)
    return centred * np.sqrt(weights / weights.sum())[:, None]
