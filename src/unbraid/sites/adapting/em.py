"""Finding where each class lies at each site, by EM over labelled and unlabelled rows together.

A row is its class's effect, plus its site's, plus a little of their cell's own, plus noise. The
new rows also re-estimate the noise's covariance, and each site has its own shares of the classes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.utils.extmath import randomized_svd

from unbraid.core.grouping import centred_by, members
from unbraid.sites.adapting.separation import Separation
from unbraid.sites.effects import SiteEffects, Variances, distances, fit_cells
from unbraid.sites.placement import axes_of, place

# Values well above or below any one of these moved the mean accuracy of the tuned sets by under
# 0.01.
_ROUNDS = 8
_AXES = 48  # in which the new rows vary most; elsewhere they cannot improve on the training rows
_CELL_SHARE = 0.1  # of the cells' variance, since wrong guesses inflate it
_RARE = 0.1  # of an even share, which is added to every class's so that a rare one is not starved
_DOUBT = 0.05  # that the classifier is no guide to a row, however sure it is


class SiteFit(NamedTuple):
    """The correction of a run's outputs at one site.

    Attributes:
        means: (K, F) where its whitened rows gather, by which those without a site are known.
        offsets: are added to the run's outputs, which are logits or one number.
        own, doubt: the weight of the classifier's log-probabilities, and a floor under them.
        weights, bias, curvature: the logits of the site's Gaussians, from a row and its square.
    """

    means: np.ndarray
    offsets: np.ndarray
    own: float = 1.0
    doubt: float = 0.0
    weights: np.ndarray = np.zeros((0, 1))
    bias: np.ndarray = np.zeros(1)
    curvature: np.ndarray = np.zeros(1)

    def logits(self, z: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Gives the corrected logits, from whitened rows and the classifier's logits."""
        gaussians = z @ self.weights + self.bias + np.square(z).sum(1)[:, None] * self.curvature
        return self.own * _floored(logits + self.offsets, self.doubt) + gaussians


class Arrivals(NamedTuple):
    """Whitened rows without labels, the classifier's logits for them, and their sites.

    A site's number is that of a site of the cells, or lies beyond those.
    """

    z: np.ndarray
    logits: np.ndarray
    sites: np.ndarray


class Mixture:
    """The new rows beside the training cells, in the few directions that matter.

    `noisier` has each site's `Separation.noisier`.
    """

    def __init__(
        self, effects: SiteEffects, separation: Separation, new: Arrivals, noisier: dict[int, float]
    ) -> None:
        z, means = new.z / separation.deviation, separation.means(effects)
        self._separation, self._new, self._usual = separation, new, means.mean(0)
        self._rows = {int(site): np.flatnonzero(new.sites == site) for site in np.unique(new.sites)}
        self._noisier = noisier
        more = max(0, new.sites.max() + 1 - len(means))
        directions = [effects.axes.T]
        if count := min(_AXES, len(z) // 4):
            directions.append(randomized_svd(centred_by(z, new.sites), count, random_state=0)[2])
        self._basis = axes_of(np.vstack(directions))
        self._points = z @ self._basis
        self._counts = np.pad(effects.counts, ((0, more), (0, 0))).astype(float)
        self._sums = self._counts[..., None] * np.pad(
            means @ self._basis, ((0, more), (0, 0), (0, 0))
        )
        self._start = self._first_guess()

    def _first_guess(self) -> np.ndarray:
        """Takes the centred classifier's guess, unless a new site fits better as it is."""
        z, guess = self._new.z, softmax(self._new.logits, 1)
        for site, at in self._rows.items():
            seen, classes = self._counts[site], guess.shape[1]
            # Centring takes the site to hold all classes alike, its training rows included.
            shares = ((seen.sum() + len(at)) / classes - seen).clip(1e-9)
            centred = softmax(self._new.logits[at] + self._offsets(site, shares), 1)
            if seen.any() or self.fit_of(z[at], centred) > self.fit_of(z[at], guess[at]):
                guess[at] = centred
        return guess

    def fit_of(self, z: np.ndarray, guess: np.ndarray) -> float:
        """Scores how well the usual means, shifted as one, fit whitened rows of these classes."""
        return place(z / self._separation.deviation, self._usual, Variances().sites, guess).fit

    def _offsets(self, site: int, shares: np.ndarray) -> np.ndarray:
        """Gives what centres a site's logits on those of training rows with these class shares.

        The classifier already suits the site's own training rows, so they count as needing none.
        """
        logits = self._new.logits[self._rows[site]]
        usual = shares @ self._separation.logits / shares.sum()
        return (usual - logits.mean(0)) * len(logits) / (len(logits) + self._counts[site].sum())

    def fit(self, own: float) -> dict[int, SiteFit]:
        """Fits each site. The centred classifier weighs `own`, and the Gaussians the rest."""
        posterior, variances, by_site = self._start.copy(), Variances(), members(self._new.sites)
        total, fits = self._counts.sum() + len(posterior), dict[int, SiteFit]()
        for number in range(_ROUNDS):
            counts, sums = self._counts.copy(), self._sums.copy()
            counts[: by_site.shape[0]] += by_site @ posterior
            for site, at in self._rows.items():
                sums[site] += posterior[at].T @ self._points[at]
            variances = fit_cells(counts, sums, variances, 1 if number else 6).variances
            fit = fit_cells(counts, sums, variances._replace(cells=_CELL_SHARE * variances.cells))
            noise = self._points.copy()
            for site, at in self._rows.items():
                noise[at] -= posterior[at] @ fit.means[site]
            covariance = noise.T @ noise + self._counts.sum() * np.eye(noise.shape[1])
            root = np.linalg.inv(np.linalg.cholesky(covariance / total)).T
            for site, at in self._rows.items():
                means, shares = fit.means[site] @ root, posterior[at].sum(0)
                known = self._points[at] @ root, means, posterior[at], fit.errors[site]
                squares, variance = _left_out(*known, total)
                offsets, noisier = self._offsets(site, shares), self._noisier[site]
                trust, weight = own / noisier, (1 - own) / max(variance, noisier)
                logits = (
                    trust * _floored(self._new.logits[at] + offsets, _DOUBT) - weight * squares / 2
                )
                posterior[at] = softmax(logits + np.log(shares + 1 + _RARE * shares.mean()), 1)
                weights = weight * self._basis @ root @ means.T / self._separation.deviation
                bias = -weight * np.square(means).sum(1) / 2
                fits[site] = SiteFit(fit.means[site], offsets, trust, _DOUBT, weights, bias)
        return {site: one._replace(means=self._whole(site, one)) for site, one in fits.items()}

    def _whole(self, site: int, fit: SiteFit) -> np.ndarray:
        """Gives a fit's means as whitened rows. Beside the basis they are all the site's mean."""
        centre = self._new.z[self._rows[site]].mean(0)
        within = fit.means * self._separation.deviation - centre @ self._basis
        return centre + within @ self._basis.T


def _left_out(
    points: np.ndarray, means: np.ndarray, posterior: np.ndarray, errors: np.ndarray, total: float
) -> tuple[np.ndarray, float]:
    """Gives (N, K) squared distances to the means, and the rows' variance along them, at least 1.

    Each row is judged without its own pull on the means and on the covariance of `total` rows, or
    it would confirm its guess. The latter is undone by the formula of Sherman and Morrison.
    """
    noise, pulls = points - posterior @ means, posterior @ errors
    free = 1 - (pulls * posterior).sum(1, keepdims=True).clip(0, 0.9)
    back, sizes = pulls / free, np.square(noise).sum(1, keepdims=True)
    along = (points * noise).sum(1, keepdims=True) - noise @ means.T
    squares = distances(points, means) + 2 * back * along + back**2 * sizes
    squares += np.square(along + back * sizes) / (total - sizes).clip(total / 50)
    spread = np.square(noise @ axes_of(means - means.mean(0)) / free)
    return squares, max(1.0, spread.sum() / max(1, spread.size))


def _floored(logits: np.ndarray, doubt: float) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.logaddexp(log_softmax(logits, 1), np.log(doubt / logits.shape[1]))
