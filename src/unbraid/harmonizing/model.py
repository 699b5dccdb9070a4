"""The default way to harmonise: what each site does to the data, and undoing it."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from unbraid.groups.shifts import means_by
from unbraid.groups.whitening import Whitener
from unbraid.harmonizing.effects import fit_effects
from unbraid.harmonizing.membership import Membership
from unbraid.harmonizing.shapes import KNOTS, MIN_ROWS, Common, Shape

_AT_FLOOR = 0.05  # so large a share at a column's least value is a floor, as zeros in counts are
_MAX_KNOT_VALUES = 2**22
_UNLIKELY = 0.01
_FAR = 2.0  # standard deviations, for an average column


@dataclass(frozen=True)
class Site:
    """What one site does to K classes of rows with F columns.

    Attributes:
        counts: (K,) the rows that it was estimated from.
        overall: (F,) its shift of all classes.
        shifts: (K, F) that, and its shift of each class.
        covariates: (K, Q) the means of its covariates' design.
        shapes: one for each class, or one for all.
    """

    counts: np.ndarray
    overall: np.ndarray
    shifts: np.ndarray
    covariates: np.ndarray
    shapes: tuple[Shape, ...]


@dataclass(frozen=True)
class SiteModel:
    """Applying it takes a row and its site. So no label or covariate can be written into a row.

    Attributes:
        classes: (K, F) each class's mean at the average site. Without labels K is 1.
        slopes: (Q, F) of the covariates' design.
        reading: (F, Q) estimates that design from a row, about its mean at the site.
        covariate_spread: (Q, Q) a square root of the design's covariance.
        floors: (2, F) each column's floor or -inf, and the spread of its values.
    """

    classes: np.ndarray
    slopes: np.ndarray
    reading: np.ndarray
    covariate_spread: np.ndarray
    floors: np.ndarray
    noise: Whitener
    membership: Membership
    common: tuple[Common, ...]
    sites: tuple[Site, ...]

    @classmethod
    def fit(
        cls, x: np.ndarray, sites: np.ndarray, y: np.ndarray, blocks: Sequence[np.ndarray]
    ) -> Self:
        """To (N, F) rows with gaps as NaN, their site and class numbers, and covariates' blocks."""
        floors = _floors(x)
        effects = fit_effects(x := below_floors(x, floors), sites, y, blocks)
        count, kinds = effects.shifts.shape[:2]
        design, cells = np.hstack([x[:, :0], *blocks]), sites * kinds + y
        counts = np.bincount(cells, minlength=count * kinds).reshape(count, kinds)
        means = means_by(design, cells, count * kinds).reshape(count, kinds, design.shape[1])
        means = np.where(counts[..., None] > 0, means, means_by(design, sites, count)[:, None])
        spread = np.linalg.qr((design - design.mean(0)) / len(x) ** 0.5).R
        design = design - means[sites, y]
        reading = _reading(design, effects.slopes, effects.noise)
        rest = effects.residuals + design @ effects.slopes
        rest -= np.nan_to_num(rest) @ reading @ effects.slopes
        groups = y * effects.by_class
        budget = _MAX_KNOT_VALUES // (count * (groups.max() + 1) * x.shape[1])
        common, shapes = zip(
            *(
                Common.fit(
                    [rest[(groups == group) & (sites == site)] for site in range(count)],
                    int(np.clip(budget, 5, KNOTS)),
                    effects.by_class or bool(np.isfinite(floors[0]).any()),
                )
                for group in range(groups.max() + 1)
            ),
            strict=True,
        )
        each = map(Site, counts, effects.overall, effects.shifts, means, zip(*shapes, strict=True))
        known = effects.classes, effects.slopes, reading, spread, floors, effects.noise
        model = cls(*known, Membership.by_distance(x.shape[1], kinds), common, tuple(each))
        if not effects.by_class:
            return model
        rows, distances = np.empty_like(x), np.empty((len(x), kinds))
        for number, site in enumerate(model.sites):
            rows[sites == number], distances[sites == number] = model._placed(
                x[sites == number], site
            )
        return replace(model, membership=Membership.fit(rows, y, cells, distances))

    def means(self, site: Site) -> np.ndarray:
        """(K, F) of the classes at that site."""
        return self.classes + site.covariates @ self.slopes + site.shifts

    def residuals(self, x: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """The rows without their mean, nor what they show of the covariates."""
        return x - mean - np.nan_to_num(x - mean) @ self.reading @ self.slopes

    def _placed(self, x: np.ndarray, site: Site) -> tuple[np.ndarray, np.ndarray]:
        """The rows without the site's overall shift, and their distances from its classes."""
        centre = self.classes.mean(0) + site.covariates.mean(0) @ self.slopes + site.overall
        rows, means = (np.nan_to_num(self.residuals(v, centre)) for v in (x, self.means(site)))
        # A rare class's mean is noisy, which puts every row further from it.
        doubt = 1 / (1 + sum(one.counts for one in self.sites))
        return rows, cdist(self.noise(rows), self.noise(means), "sqeuclidean") / (1 + doubt)

    def _in_common(self, rest: np.ndarray, site: Site, kind: int) -> np.ndarray:
        """Residuals in the common distribution.

        Where the site has shown too few rows of the class to say what it does to it, a row's excess
        over the usual distance from the mean is put down to the site.
        """
        common = self.common[group := kind % len(self.common)]
        moved = common.from_site(rest, site.shapes[group])
        if len(self.common) == 1:
            return moved
        before, after = (
            np.sqrt(np.square(np.nan_to_num(part) / common.unit).mean(1, keepdims=True))
            for part in (rest, moved)
        )
        # A row that was taken for the wrong class must not be thrown further out.
        limit = np.maximum(before, _FAR) if site.counts[kind] >= MIN_ROWS else 1
        return moved / (after / limit).clip(1)

    def transform(self, x: np.ndarray, site: int, to: int | None = None) -> np.ndarray:
        """One site's rows as they would be at the site `to`, or at the average site."""
        if site == to:
            return x.copy()
        own, latent = self.sites[site], below_floors(x, self.floors)
        shares = self.membership(*self._placed(latent, own))
        shares = (shares - np.minimum(_UNLIKELY, shares.max(1, keepdims=True) / 2)).clip(0)
        shares /= shares.sum(1, keepdims=True)
        result = latent.copy()
        for kind, mean in enumerate(self.means(own)):
            if not len(rows := np.flatnonzero(shares[:, kind])):
                continue
            group = kind % len(self.common)
            rest = self.residuals(latent[rows], mean)
            moved, shift = self._in_common(rest, own, kind), -own.shifts[kind]
            if to is not None:
                moved = self.common[group].to_site(moved, self.sites[to].shapes[group])
                shift = shift + self.sites[to].shifts[kind]
            result[rows] += shares[rows, kind, None] * (moved - rest + shift)
        return np.maximum(result, np.minimum(self.floors[0], x))


def _floors(x: np.ndarray) -> np.ndarray:
    least = np.where(np.isnan(x), np.inf, x).min(0)
    tied = (x == least).sum(0) >= np.maximum(_AT_FLOOR * (~np.isnan(x)).sum(0), 5)
    spread = np.sqrt(means_by(np.square(x - least), np.zeros(len(x), int), 1)[0])
    return np.array([np.where(tied, least, -np.inf), spread])


def below_floors(x: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Spreads the values at a floor over the range below it, as a censored variable would be.

    Shifted as they are, a site's zeros would all become one number, which gives the site away.
    The draws depend on the row alone, so a row's result is the same in any table.
    """
    tied, x = x == floors[0], x.copy()
    for row in np.flatnonzero(tied.any(1)):
        seed = zlib.crc32((np.nan_to_num(x[row]).astype("<f4") + 0).tobytes())
        draws = np.random.default_rng(seed).standard_normal(tied[row].sum())
        x[row, tied[row]] -= np.abs(draws) * floors[1, tied[row]]
    return x


def _reading(design: np.ndarray, slopes: np.ndarray, noise: Whitener) -> np.ndarray:
    """The posterior mean of the design, if it and the noise are normal."""
    prior, white = design.T @ design / len(design), noise(slopes)
    gain = np.linalg.solve(np.eye(len(prior)) + prior @ white @ white.T, prior)
    return (noise(white * noise.spread) / noise.spread).T @ gain
