"""Plain ways to adapt logistic regression to unlabelled rows, for `real_data.py`.

Like the other peers, each takes the training rows, new rows with their sites, and scikit-learn's C.
"""

from functools import partial

import numpy as np
from scipy.special import softmax
from skada import CORALAdapter, LinearOTMappingAdapter

from unbraid.core.grouping import centred_by, means_by
from unbraid.studies.peers import Rows, logistic

_ROUNDS, _SHRINKAGE, _MIN_ROWS = 10, 0.3, 3


def centring(train: Rows, x: np.ndarray, sites: np.ndarray, c: float) -> np.ndarray:
    """Each site is centred, over its rows on both sides."""
    both = centred_by(np.vstack([train.x, x]), np.r_[train.sites, sites])
    return logistic(train._replace(x=both[: len(train.x)]), both[len(train.x) :], sites, c)


def em(train: Rows, x: np.ndarray, sites: np.ndarray, c: float, own_shares: bool) -> np.ndarray:
    """Fits x = class + site + noise to both kinds of row, starting from centring.

    Each site has even shares of the classes, unless it is given its `own_shares`.
    """
    classes = np.unique(train.y)
    both, places = np.vstack([train.x, x]).astype(float), np.r_[train.sites, sites]
    at_site, known = np.eye(places.max() + 1)[places], 1.0 * (train.y[:, None] == classes)
    posterior = 1.0 * (centring(train, x, sites, c)[:, None] == classes)
    for _ in range(_ROUNDS):
        design = np.hstack([np.vstack([known, posterior]), at_site])
        effects = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ both)
        noise, (means, shifts) = both - design @ effects, np.split(effects, [len(classes)])
        covariance = noise.T @ noise / len(noise)
        covariance += _SHRINKAGE * (np.diag(covariance).mean() * np.eye(x.shape[1]) - covariance)
        weight = np.linalg.solve(covariance, means.T)
        logits = (x - shifts[sites]) @ weight - (means.T * weight).sum(0) / 2
        shares = means_by(posterior, sites, sites.max() + 1)[sites] + 1e-3
        posterior = softmax(logits + own_shares * np.log(shares), 1)
    return classes[logits.argmax(1)]


def _mapped(adapter: type, train: Rows, x: np.ndarray, sites: np.ndarray, c: float) -> np.ndarray:
    """skada moves the training rows to each site in turn, and a model is fitted there."""
    guesses = logistic(train, x, sites, c)
    for site in np.flatnonzero(np.bincount(sites) >= _MIN_ROWS):
        new = x[sites == site]
        domains = np.r_[np.ones(len(train.x), int), -np.ones(len(new), int)]
        moved = adapter().fit_transform(
            np.vstack([train.x, new], dtype=float), sample_domain=domains
        )
        old, new = np.split(moved, [len(train.x)])
        guesses[sites == site] = logistic(train._replace(x=old), new, sites, c)
    return guesses


def coral(train: Rows, x: np.ndarray, sites: np.ndarray, c: float) -> np.ndarray:
    """Sun, Feng and Saenko, 2016."""
    return _mapped(CORALAdapter, train, x, sites, c)


def transport(train: Rows, x: np.ndarray, sites: np.ndarray, c: float) -> np.ndarray:
    """The linear map of optimal transport (Flamary, Lounici and Ferrari, 2019)."""
    return _mapped(lambda: LinearOTMappingAdapter(reg=1.0), train, x, sites, c)


# Folds of training cells cannot tune a method that needs whole sites, so these take the penalty
# that was chosen for plain logistic regression.
PEERS = {
    "centring": centring,
    "em": partial(em, own_shares=False),
    "em-shares": partial(em, own_shares=True),
    "coral": coral,
    "transport": transport,
}
