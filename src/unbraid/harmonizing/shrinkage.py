"""Empirical Bayes: how much of a noisy estimate to believe, judged from many like it."""

import numpy as np
from scipy.special import softmax

from unbraid.core.seeds import at_most

_PRIOR_VARIANCES = np.r_[0, np.geomspace(1e-7, 1e3, 22)]
_MAX_ESTIMATES, _ROUNDS = 5000, 100
_NULL_WEIGHT = 5  # imagined estimates of nothing, so that a few columns do not fit their own noise
_SHARED, _OWN = np.meshgrid([0, *2.0 ** np.arange(-4, 3)], np.geomspace(1e-4, 1e4, 49))


def believed(squares: np.ndarray, noise: np.ndarray | float, dimensions: int = 1) -> np.ndarray:
    """The factor that turns each estimate into its posterior mean.

    The true effects come from a mixture of centred normal distributions, whose weights are fitted
    to all the estimates, as in adaptive shrinkage (Stephens, 2017).

    Args:
        squares: each estimate's squared length, in units of its column's deviation.
        noise: the variance of its error in each of its `dimensions`.
    """
    noise = np.broadcast_to(noise, squares.shape).reshape(-1, 1) + 1e-12
    few = at_most(np.arange(squares.size), _MAX_ESTIMATES)

    def likelihoods(at: np.ndarray) -> np.ndarray:
        total = _PRIOR_VARIANCES + noise[at]
        return softmax(-(squares.reshape(-1, 1)[at] / total + dimensions * np.log(total)) / 2, 1)

    fits, weights = likelihoods(few), np.ones(len(_PRIOR_VARIANCES))
    for _ in range(_ROUNDS):
        weights = weights * ((1 / (fits @ weights)) @ fits) + 1e-9
        weights[0] += _NULL_WEIGHT
    factors = []
    for at in np.array_split(np.arange(squares.size), 1 + squares.size // 100_000):
        shares = likelihoods(at) * weights
        factors.append((shares * (1 - noise[at] / (_PRIOR_VARIANCES + noise[at]))).sum(1))
        factors[-1] /= shares.sum(1)
    return np.concatenate(factors).reshape(squares.shape)


def shrunk_shift(
    shift: np.ndarray, count: float, others: np.ndarray, doubt: np.ndarray | None = None
) -> np.ndarray:
    """The posterior mean of one site's shift, from the mean of its `count` whitened rows.

    Sites tend to differ in the same directions. So the prior's covariance is a multiple of the
    second moments of the (S, F) `others`, plus one of the identity, both by maximum likelihood.
    The (Q, F) rows of `doubt` are the standard deviations of further errors in `shift`.
    """
    others = others / np.sqrt(max(1, len(others)))
    doubt = others[:0] if doubt is None else doubt
    frame = np.linalg.qr(np.vstack([others, doubt]).T)[0]
    inside, size = shift @ frame, frame.shape[1]
    outside = shift - frame @ inside
    usual, error = ((part @ frame).T @ (part @ frame) for part in (others, doubt))
    shared, own = _SHARED.ravel(), _OWN.ravel()
    prior = shared[:, None, None] * usual + own[:, None, None] * np.eye(size)
    total, elsewhere = prior + error + np.eye(size) / count, own + 1 / count
    solved = np.linalg.solve(total, inside[:, None])[..., 0]
    costs = solved @ inside + np.linalg.slogdet(total)[1]
    costs += outside @ outside / elsewhere + (len(shift) - size) * np.log(elsewhere)
    best = costs.argmin()
    return frame @ (prior[best] @ solved[best]) + outside * own[best] / elsewhere[best]
