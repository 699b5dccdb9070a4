"""Sites and covariates by name, with both ways of harmonising fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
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
        for name, values in covariates.items() if labels is None else ():
            if values.dtype.kind != "f" and (
                labels is None or len(set(values)) > len(labels.names)
            ):
                labels = Categories.of(values.tolist())
                log.info(f"Each {name!r} may be changed by the sites in its own way")
        if labels is None or not 1 < len(labels.present) <= _MAX_CLASSES:
            labels = Categories(np.zeros(len(x), int), ("",))
        rows = np.flatnonzero((sites.numbers != MISSING) & (labels.numbers != MISSING))
        rows = at_most(rows, max(2000, _MAX_VALUES // x.shape[1]))
        x, sites, labels = (
            x[rows],
            *(part[rows].matched_to(part[rows].present) for part in (sites, labels)),
        )
        if len(sites.names) < 2:
            raise UnbraidError(
                f"Harmonising needs rows from two sites or more, and these are from "
                f"{some_of(sites.names) or 'none'}. Check the column of sites."
            )
        if small := [
            n for n, count in zip(sites.names, sites.counts, strict=True) if count < _FEW_ROWS
        ]:
            warn(
                f"The site {some_of(small)} has under {_FEW_ROWS} rows, too few to harmonise well."
            )
        given = {name: values[rows] for name, values in covariates.items()}
        coded = tuple(Covariate.fit(name, values) for name, values in given.items())
        blocks = design(coded, given)
        combat = ComBat.fit(x, sites.numbers, np.hstack([x[:, :0], *blocks[: len(coded)]]))
        named = {f"the covariate {one.name!r}": b for one, b in zip(coded, blocks, strict=False)}
        if targets is not None:
            coded += (target := Covariate.fit("", targets[rows]),)
            blocks = design(coded, given | {"": targets[rows]})
            named["the target"] = target.linear(targets[rows])
        if labels.names[1:] and not any(one.levels == labels.names for one in coded):
            named["the label"] = np.eye(len(labels.names))[labels.numbers]
        caveats = tuple(filter(None, (_caveat(*both, sites.numbers) for both in named.items())))
        model = SiteModel.fit(x, sites.numbers, labels.numbers, blocks)
        return cls(
            sites.names, labels.names * bool(labels.names[1:]), coded, caveats, model, combat
        )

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
        self, x: np.ndarray, sites: np.ndarray, covariates: Columns, way: str, to: str | None
    ) -> np.ndarray:
        """(N, F) rows, from their site numbers. Only ComBat reads any covariates."""
        check_way(way)
        target = None if to is None else self.number_of(to)
        if way == "combat":
            return self.combat.transform(x, sites, self._linear(covariates), target)
        result = x.copy()
        for site in np.unique(sites).tolist():
            rows = np.flatnonzero(sites == site)
            for few in np.array_split(rows, 1 + len(rows) * x.shape[1] // _MAX_VALUES):
                result[few] = self.model.transform(x[few], site, target)
        return result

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


def _caveat(what: str, block: np.ndarray, sites: np.ndarray) -> str:
    """From the share of the block's variance that lies between sites, adjusted for their number."""
    count = sites.max() + 1
    within = np.square(block - means_by(block, sites, count)[sites]).sum() / max(
        1, len(sites) - count
    )
    share = 1 - within / block.var(0, ddof=1).sum()
    return (
        f"The site can hardly be told from {what}, and explains {share:.0%} of its variance. "
        "Harmonising may take out its effect with the site's, or leave the site's in. Add samples "
        "in which it varies within a site."
    ) * bool(share > _CONFOUNDED)
