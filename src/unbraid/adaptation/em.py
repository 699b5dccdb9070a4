"""Finding where each class lies at each site, by EM over labelled and unlabelled rows together."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from unbraid.adaptation.cells import Cells, distances
from unbraid.groups.cell_means import Variances, fit_cells

_ROUNDS = 8
_CELL_SHARE = 0.25  # of the cells' variance, since wrong guesses inflate it
_MIN_TRUST, _WARY_TRUST = 1.5, 0.5  # the cells' margins, against the classifier's
_MAX_WEIGHT, _FOR_EMPTY_CELLS = 0.25, 6.0
_SHARES = 0.5  # the weight of the classes' shares, which in full would starve the rare ones
_HALF_ROWS = 20  # a site with so many rows gets half the weight
_RARE = 0.5  # of an even share; below it a class is taken to be nearly absent


class SiteFit(NamedTuple):
    """The logits at one site are `own * log p(class) + weight * cell logits + offsets`.

    Attributes:
        means: (K, F), whitened.
        variances: (K,) of a row about each.
        shares: (K,) of the classes, as estimated.
        own: 1, or 0 where the site is displaced so far that the classifier is no guide.
    """

    means: np.ndarray
    variances: np.ndarray
    shares: np.ndarray
    weight: float
    own: float

    def likelihoods(self, z: np.ndarray, leverage: np.ndarray | float = 0.0) -> np.ndarray:
        """(N, K) logarithms. With each row's `leverage` on the means, that row is left out."""
        squares = distances(z, self.means) / (1 - leverage) ** 2
        return -(squares / self.variances + z.shape[1] * np.log(self.variances)) / 2

    def logits(self, z: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """From whitened rows and the classifier's logits. Only nearly absent classes lose out."""
        offsets = np.log(np.minimum(1, self.shares * len(self.shares) / _RARE))
        return self.own * log_softmax(logits, 1) + self.weight * self.likelihoods(z) + offsets


def fit_sites(
    cells: Cells,
    z: np.ndarray,
    logits: np.ndarray,
    sites: np.ndarray,
    moved: set[int],
    wary: bool,
) -> dict[int, SiteFit]:
    """Each site's fit. Numbers below the count of groups are those groups, and others are new.

    The sites that were `moved` have the logits of their `Displacement`, and not the classifier's.
    If `wary`, the cells' logits count for little against the classifier's.
    """
    rows = {site: np.flatnonzero(sites == site) for site in np.unique(sites).tolist()}
    more = max(0, sites.max() + 1 - len(cells.counts))
    known = np.pad(cells.counts, ((0, more), (0, 0))).astype(float)
    known_sums = known[..., None] * np.pad(cells.means, ((0, more), (0, 0), (0, 0)))
    anchor, variances, fits = log_softmax(logits, 1), Variances(), dict[int, SiteFit]()
    posterior, found = np.exp(anchor), np.zeros_like(anchor)
    for number in range(_ROUNDS):
        counts, sums = known.copy(), known_sums.copy()
        for site, at in rows.items():
            counts[site] += posterior[at].sum(0)
            sums[site] += posterior[at].T @ z[at]
        variances = fit_cells(counts, sums, variances, 2 if number else 6).variances
        fit = fit_cells(counts, sums, variances._replace(cells=_CELL_SHARE * variances.cells))
        for site, at in rows.items():
            # Each row is judged without its own pull on the means, or it would confirm its guess.
            leverage, wider = (posterior[at] @ fit.errors[site]).clip(0, 0.9), 1 + fit.doubt[site]
            squares = distances(z[at], fit.means[site]) / (1 - leverage) ** 2
            scale = (posterior[at] * squares / wider).sum() / z[at].size + 1e-9
            shares = (posterior[at].sum(0) + 1) / (len(at) + len(wider))
            fits[site] = SiteFit(
                fit.means[site], scale * wider, shares, 0.0, float(site not in moved)
            )
            found[at] = fits[site].likelihoods(z[at], leverage)
        margins = _margin(anchor) / (_margin(found) + 1e-9)
        weight = (
            min(_MAX_WEIGHT, _WARY_TRUST * margins) if wary else _weight(cells, variances, margins)
        )
        for site, at in rows.items():
            own = weight * len(at) / (len(at) + _HALF_ROWS)
            fits[site] = fits[site]._replace(weight=1.0 if site in moved else own)
            posterior[at] = softmax(
                anchor[at] + own * found[at] + _SHARES * np.log(fits[site].shares), 1
            )
    return fits


def _weight(cells: Cells, variances: Variances, margins: float) -> float:
    """Of the cells' logits, from the ratio of the classifier's margins to theirs.

    They deserve more where the sites leave the differences between classes alone, and where the
    classifier has seen few of the combinations.
    """
    ratio = variances.classes / variances.cells
    most = _MAX_WEIGHT + _FOR_EMPTY_CELLS * float((cells.counts == 0).mean()) ** 2
    return min(most, max(_MIN_TRUST, ratio, ratio**2 / 3) * margins)


def _margin(logits: np.ndarray) -> float:
    """The mean gap between a row's two highest."""
    return float(np.diff(np.sort(logits, 1)[:, -2:]).mean())
