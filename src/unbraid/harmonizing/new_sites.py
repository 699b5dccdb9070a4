"""What a site that training never saw does to the data, estimated without its labels."""

from dataclasses import replace

import numpy as np

from unbraid.groups.shifts import means_by, place
from unbraid.harmonizing.effects import typical
from unbraid.harmonizing.model import Site, SiteModel, below_floors
from unbraid.harmonizing.shrinkage import shrunk_shift

_PRIOR_ROWS = 10  # a class with so many rows gets half of its own shift


def estimate_site(
    model: SiteModel, x: np.ndarray, design: np.ndarray | None, shares: np.ndarray | None
) -> Site:
    """From its (N, F) rows, and if known its covariates' design and (N, K) class probabilities.

    Without the design, a shift that looks like the covariates' effect is mostly left in.
    """
    x, (count, kinds) = below_floors(x, model.floors), (len(x), len(model.classes))
    sizes = np.array([site.counts.sum() for site in model.sites])
    shifts, covariates = (
        np.array([site.counts @ getattr(site, part) for site in model.sites]) / sizes[:, None]
        for part in ("shifts", "covariates")
    )
    usual, doubt = sizes @ covariates / sizes.sum(), None
    if design is None:
        design = np.tile(usual, (count, 1))
        doubt = model.noise(model.covariate_spread @ model.slopes)
    rest, others = x - design @ model.slopes, typical(model.noise(shifts), sizes)
    if shares is None and kinds > 1:
        filled = np.where(np.isnan(rest), model.classes.mean(0), rest)
        white = model.noise(filled), model.noise(model.classes)
        shares = place(*white, float(np.square(others).mean())).posterior
    shares = np.ones((count, 1)) if shares is None else shares
    (mean,) = means_by(rest := rest - shares @ model.classes, np.zeros(count, int), 1)
    shift = model.noise.inverse(shrunk_shift(model.noise(mean), count, others, doubt))
    shift = np.tile(overall := np.where(np.isnan(x).all(0), 0, shift), (kinds, 1))
    if len(model.common) > 1:
        shift += shares.T @ np.nan_to_num(rest - mean) / (shares.sum(0)[:, None] + _PRIOR_ROWS)
    # What was left in for the covariates belongs to the site's mean all the same.
    seen = design.mean(0) + (mean - shift.mean(0)) @ model.reading * (doubt is not None)
    site = Site(shares.sum(0), overall, shift, np.tile(seen, (kinds, 1)), ())
    y = shares.argmax(1)
    residuals = model.residuals(x, model.means(site)[y])
    parts = (residuals[y % len(model.common) == group] for group in range(len(model.common)))
    shapes = tuple(common.shape_of(part) for common, part in zip(model.common, parts, strict=True))
    return replace(site, shapes=shapes)


def nearest_sites(model: SiteModel, x: np.ndarray) -> np.ndarray:
    """For each row, the site with the nearest class mean."""
    white = model.noise(np.nan_to_num(x))
    means = (model.noise(model.means(site)) for site in model.sites)
    nearness = [(white @ m.T - np.square(m).sum(1) / 2).max(1) for m in means]
    return np.argmax(nearness, 0)
