"""Sites and covariates by name, with both ways of harmonising fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, suggestion, warn
from unbraid.core.seeds import at_most
from unbraid.data.dataset import MISSING, Categories
from unbraid.groups.shifts import means_by
from unbraid.harmonizing.combat import ComBat
from unbraid.harmonizing.covariates import Columns, Covariate, design
from unbraid.harmonizing.model import SiteModel
from unbraid.harmonizing.new_sites import estimate_site

Way = Literal["default", "combat"]
MIN_NEW_ROWS = 5
_MAX_VALUES, _MAX_CLASSES = 2**24, 100
_CONFOUNDED = 0.9  # of a covariate's variance
_FEW_ROWS = 5


@dataclass(frozen=True)
class Harmonization:
    """All that is known of the `sites`.

    Attributes:
        classes: their names, in the order of the model's. None were used where it is empty.
        caveats: what can hardly be told from the site, in sentences.
    """

    sites: tuple[str, ...]
    classes: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    caveats: tuple[str, ...]
    model: SiteModel
    combat: ComBat

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        sites: Categories,
        covariates: Columns,
        labels: Categories | None = None,
        targets: np.ndarray | None = None,
    ) -> Self:
        """To (N, F) rows. The labels and the target are kept too, by all but ComBat."""
        rows = at_most(
            np.flatnonzero(sites.numbers != MISSING), max(2000, _MAX_VALUES // x.shape[1])
        )
        x, given = x[rows], {name: values[rows] for name, values in covariates.items()}
        labels = _classes(labels and labels[rows], given, sites[rows])
        labelled = labels.numbers != MISSING
        # Sites without any label come last, since they are added as new ones are.
        sites = _checked(sites[rows], first=sites[rows[labelled]].present)
        coded = tuple(Covariate.fit(name, values) for name, values in given.items())
        linear = {f"the covariate {one.name!r}": one.linear(given[one.name]) for one in coded}
        combat = ComBat.fit(x, sites.numbers, np.hstack([x[:, :0], *linear.values()]))
        if targets is not None:
            given[""] = targets[rows]
            coded += (Covariate.fit("", given[""]),)
            linear["the target"] = coded[-1].linear(given[""])
        if len(labels.names) > 1 and all(one.levels != labels.names for one in coded):
            linear["the label"] = labels.numbers[:, None] == np.arange(len(labels.names))
        caveats = tuple(filter(None, (_caveat(*both, sites.numbers) for both in linear.items())))
        blocks = design(coded, given)
        known = x[labelled], sites.numbers[labelled], labels.numbers[labelled]
        model = SiteModel.fit(*known, [block[labelled] for block in blocks])
        for number in range(len(model.sites), len(sites.names)):
            at = sites.numbers == number
            site = estimate_site(model, x[at], np.hstack([x[:, :0], *blocks])[at], None)
            model = replace(model, sites=(*model.sites, site))
        return cls(sites.names, tuple(filter(None, labels.names)), coded, caveats, model, combat)

    def number_of(self, site: str) -> int:
        """Its place among the sites."""
        (number,) = Categories.of([site]).matched_to(self.sites).numbers
        if number == MISSING:
            raise UnbraidError(f"There is no site {site!r}. {suggestion(str(site), self.sites)}")
        return int(number)

    def unknown(self, sites: Categories) -> tuple[str, ...]:
        """Those of these that it has no estimate for."""
        return sites[sites.matched_to(self.sites).numbers == MISSING].present

    def without_unnamed(self) -> Self:
        """Without the site that was added with no name, so that another can take its place."""
        kept = [number for number, name in enumerate(self.sites) if name]
        moments = (self.combat.sites[old]._replace(site=new) for new, old in enumerate(kept))
        model = replace(self.model, sites=tuple(self.model.sites[number] for number in kept))
        combat = replace(self.combat, sites=tuple(moments))
        return replace(self, sites=tuple(filter(None, self.sites)), model=model, combat=combat)

    def with_site(
        self, name: str, x: np.ndarray, covariates: Columns, shares: np.ndarray | None = None
    ) -> Self:
        """With one more, from its rows and, if known, their (N, classes) probabilities."""
        complete = self.covariates and all(one.name in covariates for one in self.covariates)
        whole = np.hstack(design(self.covariates, covariates)) if complete else None
        site = estimate_site(self.model, x, whole, shares)
        combat = self.combat.with_site(len(self.sites), x, self._linear(covariates))
        model = replace(self.model, sites=(*self.model.sites, site))
        return replace(self, sites=(*self.sites, name), model=model, combat=combat)

    def transform(
        self,
        x: np.ndarray,
        sites: np.ndarray,
        covariates: Columns,
        way: str,
        to: str | None,
        counts: Any = False,
    ) -> np.ndarray:
        """(N, F) rows, from their site numbers. Only ComBat reads any covariates.

        `counts` marks the columns that must not turn negative. ComBat lets them.
        """
        check_way(way)
        target = None if to is None else self.number_of(to)
        if way == "combat":
            return self.combat.transform(x, sites, self._linear(covariates), target)
        result = x.copy()
        for site in np.unique(sites).tolist():
            rows = np.flatnonzero(sites == site)
            for few in np.array_split(rows, 1 + len(rows) * x.shape[1] // _MAX_VALUES):
                result[few] = self.model.transform(x[few], site, target)
        return np.where(counts & (x >= 0), np.maximum(result, 0), result)

    @property
    def named_covariates(self) -> Sequence[Covariate]:
        """All but the target."""
        return [one for one in self.covariates if one.name]

    def _linear(self, covariates: Columns) -> np.ndarray | None:
        wanted = self.named_covariates
        if not wanted or any(one.name not in covariates for one in wanted):
            return None
        return np.hstack(design(wanted, covariates)[: len(wanted)])


def check_way(way: str) -> None:
    """Refuses a method of harmonising that does not exist."""
    if way not in get_args(Way):
        raise UnbraidError(f"There is no method {way!r}. {suggestion(way, get_args(Way))}")


def _classes(labels: Categories | None, covariates: Columns, sites: Categories) -> Categories:
    """What the sites may change in different ways: the label, or else the finest category.

    Without either, or if only one site has them, all rows are of one class with no name.
    """
    if labels is None:
        each = (Categories.of(v.tolist()) for v in covariates.values() if v.dtype.kind != "f")
        labels = max(each, key=lambda one: len(one.names), default=None)
    at_several = labels and len(sites[labels.numbers != MISSING].present) > 1
    if labels and at_several and 1 < len(labels.present) <= _MAX_CLASSES:
        return labels.matched_to(labels.present)
    return Categories(np.zeros(len(sites.numbers), int), ("",))


def _checked(sites: Categories, first: tuple[str, ...]) -> Categories:
    sites = sites.matched_to([*first, *(name for name in sites.present if name not in first)])
    if len(sites.names) < 2:
        raise UnbraidError(
            "Harmonising needs rows from two sites or more, and these are from "
            f"{some_of(sites.names) or 'none'}. Check the column of sites."
        )
    if small := [sites.names[number] for number in np.flatnonzero(sites.counts < _FEW_ROWS)]:
        warn(f"The site {some_of(small)} has under {_FEW_ROWS} rows, too few to harmonise well.")
    return sites


def _caveat(what: str, block: np.ndarray, sites: np.ndarray) -> str:
    """From the share of the block's variance that lies between sites, adjusted for their number."""
    count = sites.max() + 1
    within = np.square(block - means_by(1.0 * block, sites, count)[sites]).sum()
    share = 1 - within / max(1, len(sites) - count) / block.var(0, ddof=1).sum()
    if share <= _CONFOUNDED:
        return ""
    return (
        f"The site can hardly be told from {what}, and explains {share:.0%} of its variance. "
        "Harmonising may take out its effect with the site's, or leave the site's in. Add samples "
        "in which it varies within a site."
    )
