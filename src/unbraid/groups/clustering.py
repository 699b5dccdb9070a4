"""Finding distinct groups in a cloud of points, and as few as the cloud really has."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from unbraid.core.grouping import centred_by, contingency_table, means_by, numbered
from unbraid.core.seeds import at_most
from unbraid.groups.confounding import measure_confounding

# Caps on time: the rows, Gaussians and axes of the mixture. Beyond `_WIDE` columns the same axes
# are found a quicker way.
_MAX_FITTED = 6000
_MAX_COMPONENTS = 16
_MAX_AXES = 12
_WIDE = 1000
# Floors under the variances of standardised features, in the mixture and in `separation`. They and
# the thresholds below were chosen by judgement.
_VARIANCE_FLOOR, _NOISE_FLOOR = 3e-3, 0.01
# Two groups are one when this share of the smaller's points could belong to either.
_OVERLAP = 0.01
# Once such groups show confounding, missing a style costs more than cutting one in two.
_OVERLAP_WHEN_CONFOUNDED = 0.04
# A group that is nearly all one class may be that class's shape, so it must stand further apart.
_OVERLAP_WHEN_PURE = 0.0005
_PURE = 0.85  # the share of one class that makes a group so
_SMALLEST_SHARE = 0.01  # of the points; a smaller group joins its neighbour
_COARSE_GROUPS, _COARSE_AXES = 4, 3  # of the cut that `or_coarse` tries
# Where class and style are independent, a coarse cut tells the class less well than this.
_TELLING = 0.35


@dataclass(frozen=True)
class Mixture:
    """A Gaussian mixture on the leading principal axes. Component c is in group `groups[c]`."""

    centre: np.ndarray  # feature
    axes: np.ndarray  # feature, axis
    log_weights: np.ndarray  # component
    means: np.ndarray  # component, axis
    whiteners: np.ndarray  # component, axis, axis
    groups: np.ndarray  # component

    def responsibilities(self, features: np.ndarray) -> np.ndarray:
        """Gives the (N, components) probabilities that each sample comes from each Gaussian."""
        points = (features - self.centre) @ self.axes
        whitened = (points - self.means[:, None]) @ self.whiteners  # component, point, axis
        heights = self.log_weights + np.linalg.slogdet(self.whiteners)[1]
        return softmax(heights - 0.5 * np.square(whitened).sum(2).T, axis=1)

    def assign(self, features: np.ndarray) -> np.ndarray:
        """Gives the group of each sample's likeliest Gaussian."""
        return self.groups[self.responsibilities(features).argmax(1)]


def find_groups(features: np.ndarray, labels: np.ndarray, seed: int, merge: bool = True) -> Mixture:
    """Fits more Gaussians than needed, then joins those with no gap between them.

    Cutting one continuous cloud into pieces would cut along the classes, and cost real signal.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    rows = at_most(np.arange(len(features)), _MAX_FITTED, seed)
    features, labels = features[rows].astype(np.float64), labels[rows]
    centre, axes = _principal_axes(features)
    count = min(len(rows) // 20 + 1, int(np.clip(len(rows) // 120, 8, _MAX_COMPONENTS)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = GaussianMixture(count, reg_covar=_VARIANCE_FLOOR, random_state=seed % 2**32)
        shares = fitted.fit((features - centre) @ axes).predict_proba((features - centre) @ axes)
    groups = _joined(shares, labels, _OVERLAP if merge else np.inf)
    shape = groups.max() + 1, labels.max() + 1
    counts = contingency_table(groups[shares.argmax(1)], labels, shape)
    if merge and measure_confounding(counts).widespread:
        groups = _joined(shares, labels, _OVERLAP_WHEN_CONFOUNDED)
    gaussians = np.log(fitted.weights_), fitted.means_, fitted.precisions_cholesky_
    return Mixture(centre, axes, *gaussians, groups)


def or_coarse(found: Mixture, features: np.ndarray, labels: np.ndarray, seed: int) -> Mixture:
    """Cuts into four, where that shows a strong confounding which the found groups miss.

    Photographs' styles blend into each other, so their groups get joined. The cut follows the axes
    in which samples of one class differ most, which are seldom those that part the classes.
    """
    from sklearn.mixture import GaussianMixture

    rows = at_most(np.arange(len(features)), _MAX_FITTED, seed)
    features, labels = features[rows].astype(np.float64), labels[rows]
    if len(rows) < 10 * _COARSE_GROUPS:
        return found
    centre, scale = features.mean(0), features.std(0) + 1e-4
    rest = centred_by(features, labels) / scale
    axes = np.linalg.eigh(rest.T @ rest)[1][:, -_COARSE_AXES:] / scale[:, None]
    fitted = GaussianMixture(_COARSE_GROUPS, reg_covar=0.1, n_init=2, random_state=seed % 2**32)
    with warnings.catch_warnings(action="ignore"):  # of convergence
        fitted.fit((features - centre) @ axes)
    gaussians = np.log(fitted.weights_), fitted.means_, fitted.precisions_cholesky_
    coarse = Mixture(centre, axes, *gaussians, np.argsort(-fitted.weights_).argsort())

    def telling(mixture: Mixture) -> float:
        shape = mixture.groups.max() + 1, labels.max() + 1
        told = measure_confounding(contingency_table(mixture.assign(features), labels, shape))
        return told.widespread * (told.accuracy - told.chance) / max(1e-12, 1 - told.chance)

    return coarse if telling(coarse) >= max(_TELLING, telling(found) + 0.1) else found


def separation(features: np.ndarray, groups: np.ndarray, labels: np.ndarray) -> float:
    """Measures how much further apart the groups lie than the classes within a group do.

    It is a ratio of mean squared Mahalanobis distances between cells, less what noise adds to them.
    It is infinite where no classes of a group differ.
    """
    cells = numbered(groups, labels)
    _, firsts, sizes = np.unique(cells, return_index=True, return_counts=True)
    standard = (features - features.mean(0)) / (features.std(0) + 1e-4)
    means = means_by(standard, cells, len(sizes))
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((standard - means[cells]).T, bias=True)))
    white = means @ axes / np.sqrt(variances + _NOISE_FLOOR)
    weights = (1 - np.eye(len(sizes))) / (1 / sizes[:, None] + 1 / sizes)
    squares = weights * cdist(white, white, "sqeuclidean")
    squares -= (weights > 0) * (variances / (variances + _NOISE_FLOOR)).sum()
    same = groups[firsts, None] == groups[firsts]
    between, within = (squares[at].sum() / max(weights[at].sum(), 1e-9) for at in (~same, same))
    return float(between / within) if within > 0 else np.inf


def describe_groups(features: np.ndarray, groups: np.ndarray) -> Mixture:
    """Fits one Gaussian to each known group, to place later samples that come without theirs."""
    centre, axes = _principal_axes(features)
    points, known = (features - centre) @ axes, np.unique(groups)
    members = [points[groups == group] for group in known]
    means = np.stack([part.mean(0) for part in members])
    floor = _VARIANCE_FLOOR * np.eye(axes.shape[1])
    spreads = [np.atleast_2d(np.cov(part.T, bias=True)) + floor for part in members]
    whiteners = np.linalg.cholesky(np.linalg.inv(np.stack(spreads)))
    return Mixture(centre, axes, np.log([len(part) for part in members]), means, whiteners, known)


def _principal_axes(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the centre, and a matrix that standardises and projects."""
    centre, scale = features.mean(0), features.std(0) + 1e-4
    standard = (features - centre) / scale
    count = int(np.clip(len(features) // 150, 3, _MAX_AXES))
    if standard.shape[1] <= max(len(standard), _WIDE):
        directions = np.linalg.eigh(standard.T @ standard)[1][:, ::-1]
    else:  # the same axes, from the smaller product
        directions = standard.T @ np.linalg.eigh(standard @ standard.T)[1][:, ::-1][:, :count]
        directions /= np.linalg.norm(directions, axis=0) + 1e-12
    return centre, directions[:, :count] / scale[:, None]


def _joined(shares: np.ndarray, labels: np.ndarray, max_overlap: float) -> np.ndarray:
    """Gives each component's group, largest group first. `shares` is (points, components)."""
    one_hot = np.eye(labels.max() + 1)[labels]
    group = np.arange(shares.shape[1])
    while True:
        names, group = np.unique(group, return_inverse=True)
        member = shares @ np.eye(len(names))[group]  # point, group
        size = member.sum(0) + 1e-9
        overlap = member.T @ member / np.minimum(size[:, None], size) + 1e-12
        np.fill_diagonal(overlap, 0)
        limit = np.full(len(names), max_overlap, float)
        if one_hot.shape[1] > 2:  # with two classes, any confounded group is nearly pure
            limit[(member.T @ one_hot).max(1) > _PURE * size] = _OVERLAP_WHEN_PURE
        limit[size < max(5, _SMALLEST_SHARE * len(shares))] = 1e-13
        excess = overlap / limit[:, None]
        if excess.max() <= 1:
            return np.argsort(-size, kind="stable").argsort()[group]
        joining, joined = np.unravel_index(excess.argmax(), excess.shape)
        group[group == joining] = joined
