"""Sites and covariates by name, with both ways of harmonising fitted to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.data.dataset import MISSING, Categories
from unbraid.harmonizing import findings
from unbraid.harmonizing.checking import Verdict, check
from unbraid.harmonizing.combat import ComBat
from unbraid.harmonizing.covariates import Columns, Covariate, design
from unbraid.harmonizing.fitting import fit_model
from unbraid.harmonizing.judging import Told, judge_kinds
from unbraid.harmonizing.kinds import Kinds
from unbraid.harmonizing.model import SiteModel, unmeasured
from unbraid.harmonizing.new_sites import estimate_site, pooled
from unbraid.harmonizing.observations import TARGET, Observations
from unbraid.harmonizing.rows import Rows, numbered

Way = Literal["default", "combat"]
MIN_NEW_ROWS = 5
_MAX_VALUES, _MIN_ROWS = 2**24, 2000  # that are worked on at once
_FEW_ROWS = 4


@dataclass(frozen=True)
class Harmonization:
    """All that is known of the `sites`.

    Attributes:
        classes: the label's names. There was none where it is empty.
        findings: what the default method kept, and what its check showed, in sentences.
        doubts: where that method may have lost signal, or held back.
        caveats: what can hardly be told from the site.
        strength: the place in `STRENGTHS` of the correction that passed the check.
        fitted: the hashes of the rows that it was estimated from.
        knows_kinds: is false where it was saved in format 1, which `with_kinds` makes up for.
    """

    sites: tuple[str, ...]
    classes: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    findings: tuple[str, ...]
    doubts: tuple[str, ...]
    caveats: tuple[str, ...]
    strength: int
    fitted: np.ndarray
    model: SiteModel
    combat: ComBat
    knows_kinds: bool = True

    @classmethod
    def fit(cls, table: Observations, kinds: Kinds, strength: int | None = None) -> Self:
        """To all rows. Without a `strength`, that is chosen by a check on some of them."""
        table = table[table.order]
        classes = _classes(table)
        y = (
            table.labels.matched_to(classes).numbers
            if table.labels and classes
            else np.zeros(len(table), int)
        )
        # Sites without any label come last, since they are added as new ones are.
        sites = _checked(table.sites, first=table.sites[y != MISSING].present)
        coded = tuple(Covariate.fit(name, values) for name, values in table.covariates.items())
        rows = Rows(
            table.x, sites.numbers, y, table.subject_numbers, tuple(design(coded, table.covariates))
        )
        first = np.flatnonzero(y != MISSING)
        core = rows[first := first[_at_once(rows.sites[first], rows.x.shape[1])]]
        names = [
            "the label",
            *(f"the covariate {c.name!r}" if c.name else "the target" for c in coded),
        ]
        blocks = zip(names, [core.classes, *core.blocks], strict=False)
        shares = {
            name: findings.between_sites(b, core.sites) * (b.std(0).any()) for name, b in blocks
        }
        if (
            len(
                {
                    numbered(*keys).max()
                    for keys in ([core.subjects], [core.y], [core.subjects, core.y])
                }
            )
            == 1
        ):
            core = replace(core, y=0 * core.y)  # the label names the subjects, which say more
        fit = fit_model(core, kinds)
        verdict = check(core, kinds, names) if strength is None else Verdict(strength)
        model = _with_further_rows(fit.model, rows, first, len(classes))
        lines, doubts = [*findings.fit_lines(fit, shares)], [*findings.unshown(fit, shares)]
        (doubts if verdict.strength else lines).append(findings.verdict_line(verdict))
        caveats = tuple(findings.design_caveats(shares, y[first], core.sites, classes))
        linear = _linear(coded, classes, table.covariates, table.labels, len(table))
        combat = ComBat.fit(_measured(kinds, table.x, rows.sites), rows.sites, linear)
        return cls(
            sites.names,
            classes,
            coded,
            tuple(lines),
            tuple(doubts),
            caveats,
            verdict.strength,
            table.hashes,
            model,
            combat,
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

    def with_sites(self, table: Observations, shares: np.ndarray | None = None) -> Self:
        """With the new sites among these rows, given their (N, classes) probabilities if known.

        A known site is estimated again if its new rows show that it has drifted. The one without a
        name is always replaced.
        """
        adapted, order = self, table.order
        numbers = table.sites.matched_to(self.sites).numbers
        new = (numbers == MISSING) | ~np.isin(table.hashes, self.fitted)
        for own, name in enumerate(table.sites.names):
            rows = order[((table.sites.numbers == own) & (new | (not name)))[order]]
            if len(rows) >= MIN_NEW_ROWS:
                known = None if shares is None else shares[rows]
                adapted = adapted._with_site(name, numbers[rows[0]], table[rows], known)
            elif (numbers[rows] == MISSING).any():
                called = f"The new site {name!r}" if name else "The data"
                warn(f"{called} has under {MIN_NEW_ROWS} rows, too few to harmonise.")
        return adapted

    def _with_site(
        self, name: str, number: int, table: Observations, shares: np.ndarray | None
    ) -> Self:
        earlier = self.model.sites[number] if name and number != MISSING else None
        number = len(self.sites) if number == MISSING else int(number)
        complete = self.covariates and all(c.name in table.covariates for c in self.covariates)
        whole = np.hstack(design(self.covariates, table.covariates)) if complete else None
        if (site := estimate_site(self.model, table.x, whole, shares, earlier)) is earlier:
            return self
        if earlier:
            log.info(f"The site {name!r} has drifted, and is now taken to be as its new rows are")
        x = _measured(self.model.kinds, table.x, np.zeros(len(table), int))
        linear = _linear(self.covariates, self.classes, table.covariates, None, len(table))
        return replace(
            self,
            sites=self.sites if number < len(self.sites) else (*self.sites, name),
            fitted=np.r_[self.fitted, table.hashes],
            model=self.model.with_site(number, site),
            combat=self.combat.with_site(number, x, linear),
        )

    def transform(
        self,
        x: np.ndarray,
        sites: np.ndarray,
        covariates: Columns,
        way: str,
        to: str | None,
        labels: Categories | None = None,
    ) -> np.ndarray:
        """(N, F) rows, from their site numbers. Only ComBat reads any covariates or labels."""
        check_way(way)
        target = None if to is None else self.number_of(to)
        linear = (
            _linear(self.covariates, self.classes, covariates, labels, len(x))
            if way == "combat"
            else x[:, :0]
        )
        model, result = self.model.gentler(self.strength), np.empty(x.shape)
        for few in _chunks(np.arange(len(x)), x.shape[1]):
            if way == "default":
                result[few] = model.transform(x[few], sites[few], target)
            else:
                known = _measured(model.kinds, x[few])
                moved = self.combat.transform(known, sites[few], linear[few], target)
                result[few] = np.where(np.isnan(known), x[few], moved)
        low, high = model.kinds.bounds
        if way == "combat" and (
            out := (((result < low) & (x >= low)) | ((result > high) & (x <= high))).sum()
        ):
            warn(
                f"ComBat has put {out:,} values outside their column's range, such as below 0. The "
                "default method does not."
            )
        return result

    @property
    def named_covariates(self) -> Sequence[Covariate]:
        """All but the target."""
        return [one for one in self.covariates if one.name != TARGET]


def check_way(way: str) -> None:
    """Refuses a method of harmonising that does not exist."""
    if way not in get_args(Way):
        raise UnbraidError(f"There is no method {way!r}. {suggestion(way, get_args(Way))}")


def kinds_of(table: Observations, columns: Sequence[str], told: Told) -> Kinds:
    """What each column is taken for."""
    order = table.order
    rows = order[_at_once(table.sites.numbers[order], len(columns))]
    for beyond in (table.x < 0, table.x > 1) if len(rows) < len(order) else ():
        missed = beyond[:, beyond.any(0) & ~beyond[rows].any(0)]  # a bound must hold for all rows
        rows = np.r_[rows, order[np.unique(missed[order].argmax(0))]]
    return judge_kinds(table.x[rows], numbered(table.sites.numbers[rows]), columns, told)


def _at_once(sites: np.ndarray, width: int) -> np.ndarray:
    """The first rows of each site, as many as fit in memory together. Small sites stay whole."""
    order = np.argsort(sites, kind="stable")
    turns = np.empty(len(sites), int)
    turns[order] = np.arange(len(sites)) - np.searchsorted(sites[order], sites[order])
    return np.sort(np.argsort(turns, kind="stable")[: max(_MIN_ROWS, _MAX_VALUES // width)])


def _chunks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    return filter(len, np.array_split(rows, 1 + 4 * len(rows) * width // _MAX_VALUES))


def _with_further_rows(model: SiteModel, rows: Rows, used: np.ndarray, classes: int) -> SiteModel:
    """Adds what the rows that lack a label, or did not fit in memory, show of their sites."""
    further, core = np.setdiff1d(np.arange(len(rows)), used), replace(rows, x=rows.x[:, :0])[used]
    # Replicates know a site better than any number of other rows.
    further = further[~np.isin(rows.sites[further], core.sites[core.travelled])]
    for site in np.unique(rows.sites[further]).tolist():
        estimates = list(model.sites[site : site + 1])
        for few in _chunks(further[rows.sites[further] == site], rows.x.shape[1]):
            shares = 1.0 * (rows.y[few, None] == np.arange(classes)) if classes else None
            estimates.append(
                estimate_site(model, rows.x[few], rows[few].design, shares, shrinks=not estimates)
            )
        model = model.with_site(site, pooled(estimates))
    return model


def _classes(table: Observations) -> tuple[str, ...]:
    """The label's names, if it can be compared between sites."""
    if table.labels is None or len(table.sites[table.labels.numbers != MISSING].present) < 2:
        return ()
    return table.labels.present if len(table.labels.present) > 1 else ()


def _linear(
    coded: Sequence[Covariate],
    classes: Sequence[str],
    covariates: Columns,
    labels: Categories | None,
    count: int,
) -> np.ndarray:
    """ComBat's design: the covariates and then the label, with NaN for what is not known."""
    blocks = [
        one.linear(covariates[one.name])
        if one.name in covariates
        else np.full((count, one.width), np.nan)
        for one in coded
    ]
    y = labels.matched_to(classes).numbers[:, None] if labels else np.full((count, 1), MISSING)
    return np.hstack([*blocks, np.where(y == MISSING, np.nan, y == np.arange(1, len(classes)))])


def _measured(kinds: Kinds, x: np.ndarray, sites: np.ndarray | None = None) -> np.ndarray:
    """The rows as ComBat takes them: without codes, nor what their site did not measure."""
    x = kinds.without_codes(x)
    x[:, kinds.names == "unchanged"] = np.nan
    if sites is not None:
        x[unmeasured(x, sites, kinds.whole)[sites]] = np.nan
    return x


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
