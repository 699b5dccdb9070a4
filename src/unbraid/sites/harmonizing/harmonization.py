"""Sites and covariates by name, with both ways of harmonising fitted to them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.core.grouping import numbered
from unbraid.data.dataset import MISSING, Categories
from unbraid.sites.harmonizing import findings
from unbraid.sites.harmonizing.checking import Verdict, check
from unbraid.sites.harmonizing.columns.judging import Told, judge_kinds
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.combat import ComBat
from unbraid.sites.harmonizing.covariates import Columns, Covariate, design
from unbraid.sites.harmonizing.crossing import level_numbers
from unbraid.sites.harmonizing.drift import fit_drifts, without_drift
from unbraid.sites.harmonizing.fitting import fit_model
from unbraid.sites.harmonizing.further_rows import (
    at_once,
    by_site,
    capacity,
    chunks,
    with_further_rows,
)
from unbraid.sites.harmonizing.model import STRENGTHS, Corrections, Drift, References, unmeasured
from unbraid.sites.harmonizing.new_sites import estimate_site, placed
from unbraid.sites.harmonizing.observations import TARGET, Observations
from unbraid.sites.harmonizing.replicates.learning import joined, keys_of, references_of, with_maps
from unbraid.sites.harmonizing.rows import Rows, travelled

HarmonizingMethod = Literal["default", "combat"]
# The fewest rows of a new site, the rows under which a site draws a warning, and the most values of
# a covariate that the main fit must each see. Chosen by judgement.
MIN_NEW_ROWS = 5
_FEW_ROWS, _MAX_LEVELS = 4, 20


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
        parts: each site's value in each of the columns that make it.
        references: those of the subjects that were measured at several sites, if any.
    """

    sites: tuple[str, ...]
    classes: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    findings: tuple[str, ...]
    doubts: tuple[str, ...]
    caveats: tuple[str, ...]
    strength: int
    fitted: np.ndarray
    model: Corrections
    combat: ComBat
    knows_kinds: bool = True
    parts: tuple[tuple[str, ...], ...] = ()
    references: tuple[References, ...] = ()

    @classmethod
    def fit(
        cls,
        table: Observations,
        kinds: Kinds,
        strength: int | None = None,
        beyond: Iterable[Observations] = (),
        by_site_only: bool = False,
    ) -> Self:
        """Fits both methods. Without a `strength`, that is chosen by a check on some rows.

        `beyond` gives further rows of the same sites, part by part. With `by_site_only` there is
        no drift and no map, for pictures, of which each site's are all changed alike.
        """
        table = replace(table, order=None) if by_site_only else table
        table = table[table.shuffled]
        classes, y = _classes(table)
        # Sites without any label come last, since they are added as new ones are.
        sites = _checked(table.sites, first=table.sites[y != MISSING].present)
        coded = tuple(Covariate.fit(name, values) for name, values in table.covariates.items())
        rows, used = _rows(table, sites, classes, coded), np.flatnonzero(y != MISSING)
        used = used[first_rows(replace(table, x=table.x[:, :0])[used], capacity(rows.x.shape[1]))]
        rows = replace(rows, y=y)
        shares = findings.shares_between_sites(rows[used], coded)
        caveats = tuple(findings.design_caveats(rows[used], coded, classes))
        if rows[used].labels_subjects:  # as replicates they say more than as classes
            rows = replace(rows, y=np.minimum(y, 0))
        drifts = _drifts(table, rows, kinds)
        rows = replace(rows, x=without_drift(rows.x, rows.sites, table.order, drifts, kinds))
        core = rows[used]
        fit = fit_model(core, kinds)
        verdict = check(core, kinds, list(shares)) if strength is None else Verdict(strength)
        lines, doubts = [*findings.fit_lines(fit, shares)], [*findings.unshown(fit, shares)]
        (doubts if verdict.strength else lines).append(findings.verdict_line(verdict))
        hashes, left = [table.hashes], np.setdiff1d(np.arange(len(rows)), used)

        def further() -> Iterator[Rows]:
            yield from by_site(rows, left)
            for part in beyond:
                hashes.append(part.hashes)
                more = _rows(part, sites, classes, coded)
                x = without_drift(more.x, more.sites, part.order, drifts, kinds)
                yield from by_site(replace(more, x=x), np.arange(len(part)))

        model = replace(with_further_rows(fit, core, further(), len(classes)), drifts=drifts)
        lines[:0] = findings.drift_lines(rows, drifts) if table.order is not None else ()
        references = list[References]()
        if table.subjects and fit.replicates and _is_whole(verdict.strength) and not by_site_only:
            model = with_maps(model.gentler(verdict.strength), core)
            lines.append(findings.maps_line(model.maps))
            keys = keys_of(table.subjects[used[core.travelled]].spelled())
            shared = core[core.travelled]
            references.append(references_of(model.corrected(shared.x, shared.sites), keys))
        linear = _linear(coded, classes, table.covariates, table.labels, len(table))
        combat = ComBat.fit(_measured(kinds, table.x, rows.sites), rows.sites, linear)
        said, fitted = (tuple(lines), tuple(doubts), caveats), np.concatenate(hashes)
        found = cls(sites.names, classes, coded, *said, verdict.strength, fitted, model, combat)
        parts = sites.parts_of_names if sites.parts else ()
        return replace(found, parts=parts, references=tuple(references))

    def number_of(self, site: str) -> int:
        """Gives a site's place among the sites."""
        (number,) = Categories.of([site]).matched_to(self.sites).numbers
        if number == MISSING:
            raise UnbraidError(f"There is no site {site!r}. {suggestion(str(site), self.sites)}")
        return int(number)

    def unknown(self, sites: Categories) -> tuple[str, ...]:
        """Names those of these sites that it has no estimate for."""
        return sites[sites.matched_to(self.sites).numbers == MISSING].present

    def with_sites(self, table: Observations, shares: np.ndarray | None = None) -> Self:
        """Adds the new sites among these rows, given their (N, classes) probabilities if known.

        A known site is estimated again if its new rows show that it has drifted. The one without a
        name is always replaced. Subjects that a known site has measured guide the estimate.
        """
        adapted, order = self, table.shuffled
        numbers = table.sites.matched_to(self.sites).numbers
        new = (numbers == MISSING) | ~np.isin(table.hashes, self.fitted)
        for own, name in enumerate(table.sites.names):
            rows = order[((table.sites.numbers == own) & (new | (not name)))[order]]
            parts = table.sites.parts_of_names[own]
            if len(rows) >= (1 if adapted._knows_parts(name, parts) else MIN_NEW_ROWS):
                known = None if shares is None else shares[rows]
                others = order[((table.sites.numbers != own) & (numbers != MISSING))[order]]
                references = self._references_with(table[others], numbers[others])
                site = name, parts, numbers[rows[0]]
                adapted = adapted._with_site(*site, table[rows], known, references)
            elif (numbers[rows] == MISSING).any():
                called = f"The new site {name!r}" if name else "The data"
                warn(f"{called} has under {MIN_NEW_ROWS} rows, too few to harmonise.")
        return adapted

    def _knows_parts(self, name: str, parts: tuple[str, ...]) -> bool:
        """Tells whether this is a new site, of which some column has a known value."""
        levels = level_numbers([*self.parts, parts])
        return name not in self.sites and bool((levels[:-1] == levels[-1]).any())

    def _references_with(self, table: Observations, sites: np.ndarray) -> References:
        """Joins the stored references to the subjects of these rows of known sites."""
        found = [References(np.zeros(0, "<u8"), table.x[:0]), *self.references]
        if table.subjects and len(table):
            model = self.model.gentler(self.strength)
            scaled = model.kinds.scaled(model.transform(table.x, sites, None, table.order))
            keys = keys_of(table.subjects.spelled())
            found.append(references_of(model.kinds.values(scaled), keys))
        return References(*map(np.concatenate, zip(*found, strict=True)))

    def _with_site(
        self,
        name: str,
        parts: tuple[str, ...],
        number: int,
        table: Observations,
        shares: np.ndarray | None,
        references: References,
    ) -> Self:
        model, is_new = self.model, number == MISSING
        earlier = model.sites[number] if name and not is_new else None
        number = len(self.sites) if is_new else int(number)
        complete = self.covariates and all(c.name in table.covariates for c in self.covariates)
        blocks = tuple(design(self.covariates, table.covariates)) if complete else ()
        whole, sites = np.hstack(blocks) if complete else None, np.full(len(table), number)
        if not earlier:
            model = model.without_own(number)
        if not earlier and table.order is not None:
            groups = placed(model, table.x, whole, shares).groups.argmax(1)
            own = Rows(table.x, sites, groups, table.subject_numbers, blocks, sites[:, None])
            model = replace(model, drifts=model.drifts + fit_drifts(own, table.order, model.kinds))
        x = without_drift(table.x, sites, table.order, model.drifts, model.kinds)
        levels = level_numbers([*self.parts, parts]) if is_new and self.parts else None
        site = estimate_site(model, placed(model, x, whole, shares), earlier, levels=levels)
        if site is earlier:
            return self
        if earlier:
            log.info(f"The site {name!r} has drifted, and is now taken to be as its new rows are")
        model = model.with_site(number, site)
        if table.subjects and _is_whole(self.strength):
            keys = keys_of(table.subjects.spelled())
            model, count = joined(model.gentler(self.strength), number, x, keys, references)
            if count:
                log.info(f"{count:,} subject(s) of the known sites guide the estimate of {name!r}")
        x = _measured(model.kinds, table.x, np.zeros(len(table), int))
        linear = _linear(self.covariates, self.classes, table.covariates, None, len(table))
        return replace(
            self,
            sites=(*self.sites, name) if is_new else self.sites,
            parts=(*self.parts, parts) if is_new and self.parts else self.parts,
            fitted=np.r_[self.fitted, table.hashes],
            model=model,
            combat=self.combat.with_site(number, x, linear),
        )

    def transform(
        self,
        x: np.ndarray,
        sites: np.ndarray,
        covariates: Columns,
        method: str,
        to: str | None,
        labels: Categories | None = None,
        order: np.ndarray | None = None,
    ) -> np.ndarray:
        """Harmonises (N, F) rows by their site numbers.

        Only ComBat reads covariates or labels, and only the default method the run order.
        """
        check_method(method)
        target = None if to is None else self.number_of(to)
        model, result = self.model.gentler(self.strength), np.empty(x.shape)
        parts = chunks(np.arange(len(x)), x.shape[1])
        if method == "default":
            order = np.full(len(x), np.nan) if order is None else order
            if (np.isnan(order) & np.isin(sites, [drift.site for drift in model.drifts])).any():
                warn(
                    "Some rows lack their place in the run order, so their drift is left in. Give "
                    "it with --order, or in Python with order=."
                )
            for few in parts:
                result[few] = model.transform(x[few], sites[few], target, order[few])
            return result
        if len(self.combat.sites) < len(self.sites):
            raise UnbraidError(
                "ComBat needs all rows in memory at once, and this run's sparse matrix was too "
                "large for that. Use the default method, or train on fewer genes or a dense X."
            )
        linear = _linear(self.covariates, self.classes, covariates, labels, len(x))
        for few in parts:
            known = _measured(model.kinds, x[few])
            moved = self.combat.transform(known, sites[few], linear[few], target)
            result[few] = np.where(np.isnan(known), x[few], moved)
        low, high = model.kinds.bounds
        if count := (((result < low) & (x >= low)) | ((result > high) & (x <= high))).sum():
            warn(
                f"ComBat has put {count:,} values outside their column's range, such as below 0. "
                "The default method does not."
            )
        return result

    @property
    def named_covariates(self) -> Sequence[Covariate]:
        """Gives all covariates but the target."""
        return [one for one in self.covariates if one.name != TARGET]


def first_rows(table: Observations, most: int) -> np.ndarray:
    """Picks at `most` so many rows for the main fit. No value of `table.x` is read."""
    levels = [
        np.unique(one.astype(str), return_inverse=True)[1] for one in table.covariates.values()
    ]
    levels = [one for one in levels if one.max() < _MAX_LEVELS]
    levels += [table.labels.numbers] if table.labels else []
    return at_once(table.sites.numbers, most, levels, table.subject_numbers)


def check_method(method: str) -> None:
    """Refuses a method of harmonising that does not exist."""
    if method not in get_args(HarmonizingMethod):
        raise UnbraidError(
            f"There is no method {method!r}. {suggestion(method, get_args(HarmonizingMethod))}"
        )


def kinds_of(table: Observations, columns: Sequence[str], told: Told) -> Kinds:
    """Judges which kind each of the table's columns is."""
    order = table.shuffled
    rows = order[at_once(table.sites.numbers[order], capacity(len(columns)))]
    for beyond in (table.x < 0, table.x > 1) if len(rows) < len(order) else ():
        missed = beyond[:, beyond.any(0) & ~beyond[rows].any(0)]  # a bound must hold for all rows
        rows = np.r_[rows, order[np.unique(missed[order].argmax(0))]]
    return judge_kinds(table.x[rows], numbered(table.sites.numbers[rows]), columns, told)


def _is_whole(strength: int) -> bool:
    """Tells whether the whole shift is taken out, without which replicates can add nothing."""
    return STRENGTHS[strength][1] == 1


def _classes(table: Observations) -> tuple[tuple[str, ...], np.ndarray]:
    """Gives the label's names and each row's number, if it can be compared between sites.

    A replicate without a label has its subject's. Controls that have none are a further class.
    """
    labels = table.labels
    if not labels or len(names := labels.present) < 2:
        return (), np.zeros(len(table), int)
    if len(table.sites[labels.numbers != MISSING].present) < 2:
        return (), np.zeros(len(table), int)
    y, subjects = labels.matched_to(names).numbers, table.subject_numbers
    own = np.full(subjects.max() + 1, len(names))
    own[subjects[y != MISSING]] = y[y != MISSING]
    return names, np.where(
        (y == MISSING) & travelled(subjects, table.sites.numbers), own[subjects], y
    )


def _rows(
    table: Observations, sites: Categories, classes: Sequence[str], coded: Sequence[Covariate]
) -> Rows:
    y = table.labels.matched_to(classes).numbers if classes and table.labels else None
    numbers, blocks = table.sites.matched_to(sites.names).numbers, design(coded, table.covariates)
    known = numbers, np.zeros(len(table), int) if y is None else y, table.subject_numbers
    return Rows(table.x, *known, tuple(blocks), level_numbers(sites.parts_of_names)[numbers])


def _drifts(table: Observations, rows: Rows, kinds: Kinds) -> tuple[Drift, ...]:
    if table.order is None:
        return ()
    few = first_rows(table, capacity(rows.x.shape[1]))
    return fit_drifts(rows[few], table.order[few], kinds)


def _linear(
    coded: Sequence[Covariate],
    classes: Sequence[str],
    covariates: Columns,
    labels: Categories | None,
    count: int,
) -> np.ndarray:
    """Builds ComBat's design: the covariates and then the label, with NaN for what is unknown."""
    blocks = [
        one.linear(covariates[one.name])
        if one.name in covariates
        else np.full((count, one.width), np.nan)
        for one in coded
    ]
    y = labels.matched_to(classes).numbers[:, None] if labels else np.full((count, 1), MISSING)
    return np.hstack([*blocks, np.where(y == MISSING, np.nan, y == np.arange(1, len(classes)))])


def _measured(kinds: Kinds, x: np.ndarray, sites: np.ndarray | None = None) -> np.ndarray:
    """Gives the rows as ComBat takes them: without codes, nor what their site did not measure."""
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
    small = [sites.names[number] for number in np.flatnonzero(sites.counts < _FEW_ROWS)]
    if small and not sites.parts:  # a combination has the help of the others
        warn(f"The site {some_of(small)} has under {_FEW_ROWS} rows, too few to harmonise well.")
    return sites
