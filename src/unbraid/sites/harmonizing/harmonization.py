"""Sites and covariates by name, with both ways of harmonising fitted to them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np

from unbraid.core.errors import UnbraidError, log, suggestion, warn
from unbraid.data.dataset import MISSING, Categories
from unbraid.sites.harmonizing import findings
from unbraid.sites.harmonizing.checking import Verdict, check
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.combat import ComBat
from unbraid.sites.harmonizing.covariates import Columns, Covariate, design
from unbraid.sites.harmonizing.crossing import level_numbers
from unbraid.sites.harmonizing.drift import fit_drifts, without_drift
from unbraid.sites.harmonizing.extending.further_rows import (
    by_site,
    capacity,
    chunks,
    with_further_rows,
)
from unbraid.sites.harmonizing.extending.new_sites import estimate_site, placed
from unbraid.sites.harmonizing.fitting import fit_model
from unbraid.sites.harmonizing.model import STRENGTHS, Corrections, References
from unbraid.sites.harmonizing.observations import TARGET, Observations
from unbraid.sites.harmonizing.preparing import (
    checked_sites,
    classes_of,
    combat_design,
    combat_values,
    drifts_of,
    first_rows,
    rows_of,
)
from unbraid.sites.harmonizing.replicates.learning import (
    joined,
    keys_of,
    references_of,
    stored_references,
    with_maps,
)
from unbraid.sites.harmonizing.rows import Rows

HarmonizingMethod = Literal["default", "combat"]
MIN_NEW_ROWS = 5  # of a new site. Chosen by judgement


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
        classes, y = classes_of(table)
        # Sites without any label come last, since they are added as new ones are.
        sites = checked_sites(table.sites, first=table.sites[y != MISSING].present)
        coded = tuple(Covariate.fit(name, values) for name, values in table.covariates.items())
        rows, used = rows_of(table, sites, classes, coded), np.flatnonzero(y != MISSING)
        used = used[first_rows(replace(table, x=table.x[:, :0])[used], capacity(rows.x.shape[1]))]
        rows = replace(rows, y=y)
        shares = findings.shares_between_sites(rows[used], coded)
        caveats = tuple(findings.design_caveats(rows[used], coded, classes))
        if rows[used].labels_subjects:  # as replicates they say more than as classes
            rows = replace(rows, y=np.minimum(y, 0))
        drifts = drifts_of(table, rows, kinds)
        rows = replace(rows, x=without_drift(rows.x, rows.sites, table.order, drifts, kinds))
        core = rows[used]
        fit = fit_model(core, kinds)
        verdict = check(core, kinds, list(shares)) if strength is None else Verdict(strength)
        lines, doubts = [*findings.fit_lines(fit, shares)], [*findings.unshown(fit, shares)]
        doubts += findings.unshared(fit, sites.names)
        (doubts if verdict.strength else lines).append(findings.verdict_line(verdict))
        hashes, left = [table.hashes], np.setdiff1d(np.arange(len(rows)), used)

        def further() -> Iterator[Rows]:
            yield from by_site(rows, left)
            for part in beyond:
                hashes.append(part.hashes)
                more = rows_of(part, sites, classes, coded)
                x = without_drift(more.x, more.sites, part.order, drifts, kinds)
                yield from by_site(replace(more, x=x), np.arange(len(part)))

        model = replace(with_further_rows(fit, core, further(), len(classes)), drifts=drifts)
        if table.order is not None:
            lines[:0] = findings.drift_lines(rows, drifts)
            doubts += findings.order_doubts(core, table.order[used], list(shares)) if drifts else ()
        references = list[References]()
        if table.subjects and fit.replicates and _is_whole(verdict.strength) and not by_site_only:
            model = with_maps(model.gentler(verdict.strength), core)
            lines.append(findings.maps_line(model.maps))
            references += stored_references(model, core, keys_of(table.subjects[used].spelled()))
        linear = combat_design(coded, classes, table.covariates, table.labels, len(table))
        combat = ComBat.fit(combat_values(kinds, table.x, rows.sites), rows.sites, linear)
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
            if not len(rows):
                continue
            parts = table.sites.parts_of_names[own]
            others = order[((table.sites.numbers != own) & (numbers != MISSING))[order]]
            references = self._references_with(table[others], numbers[others])
            names = table.subjects[rows].spelled() if table.subjects else ()
            is_helped = np.isin(keys_of(names), references.keys).any()
            if len(rows) >= (1 if is_helped or adapted._knows_parts(name, parts) else MIN_NEW_ROWS):
                known = None if shares is None else shares[rows]
                site = name, parts, numbers[rows[0]]
                adapted = adapted._with_site(*site, table[rows], known, references)
            elif (numbers[rows] == MISSING).any():
                called = f"The new site {name!r}" if name else "The data"
                warn(f"{called} has under {MIN_NEW_ROWS} rows, too few to harmonise.")
        return adapted

    def _knows_parts(self, name: str, parts: tuple[str, ...]) -> bool:
        """Tells whether this is a new site, and a combination of known values."""
        levels = level_numbers([*self.parts, parts])
        return name not in self.sites and bool(
            levels.size and (levels[:-1] == levels[-1]).any(0).all()
        )

    def _references_with(self, table: Observations, sites: np.ndarray) -> References:
        """Joins the stored references to the subjects of these rows of known sites."""
        none = np.zeros((0, len(self.model.expectation.usual)))
        found = [References(np.zeros(0, "<u8"), table.x[:0], none), *self.references]
        if table.subjects and len(table):
            model = self.model.gentler(self.strength)
            model = replace(model, maps=tuple(one for one in model.maps if one.site != MISSING))
            scaled = model.kinds.scaled(model.transform(table.x, sites, None, table.order))
            blocks, keys = self._blocks(table), keys_of(table.subjects.spelled())
            whole = np.hstack(blocks) if blocks else np.full((len(table), none.shape[1]), np.nan)
            found.append(references_of(model.kinds.values(scaled), keys, whole))
        return References(*map(np.concatenate, zip(*found, strict=True)))

    def _blocks(self, table: Observations) -> tuple[np.ndarray, ...]:
        """Gives the blocks of these rows' design, or none if they lack a covariate."""
        complete = all(one.name in table.covariates for one in self.covariates)
        return tuple(design(self.covariates, table.covariates)) if complete else ()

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
        blocks, sites = self._blocks(table), np.full(len(table), number)
        whole = np.hstack(blocks) if blocks else None
        if not earlier:
            model = model.without_own(number)
        if not earlier and table.order is not None:
            groups = placed(model, table.x, whole, shares).groups.argmax(1)
            own = Rows(table.x, sites, groups, table.subject_numbers, blocks, sites[:, None])
            model = replace(model, drifts=model.drifts + fit_drifts(own, table.order, model.kinds))
        x = without_drift(table.x, sites, table.order, model.drifts, model.kinds)
        levels = level_numbers([*self.parts, parts]) if is_new and self.parts else None
        keys = keys_of(table.subjects.spelled() if table.subjects else [""] * len(table))
        rows, shared = placed(model, x, whole, shares), np.isin(keys, references.keys)
        site = estimate_site(model, rows, earlier, levels=levels, shared=shared)
        if site is earlier:
            return self
        if earlier:
            log.info(f"The site {name!r} has drifted, and is now taken to be as its new rows are")
        model = model.with_site(number, site)
        count = 0
        if table.subjects and _is_whole(self.strength):
            model, count = joined(model.gentler(self.strength), number, x, whole, keys, references)
            if count:
                log.info(f"{count:,} subject(s) of the known sites guide the estimate of {name!r}")
        x = combat_values(model.kinds, table.x, np.zeros(len(table), int))
        linear = combat_design(self.covariates, self.classes, table.covariates, None, len(table))
        return replace(
            self,
            sites=(*self.sites, name) if is_new else self.sites,
            parts=(*self.parts, parts) if is_new and self.parts else self.parts,
            findings=(*self.findings, findings.added_line(name, len(table), count)),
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
                    "it with --order."
                )
            for few in parts:
                result[few] = model.transform(x[few], sites[few], target, order[few])
            return result
        if self.model.drifts:
            warn("ComBat does not use the run order, so the drift is left in.")
        if len(self.combat.sites) < len(self.sites):
            raise UnbraidError(
                "ComBat needs all rows in memory at once, and this run's sparse matrix was too "
                "large for that. Use the default method, or train on fewer genes or a dense X."
            )
        linear = combat_design(self.covariates, self.classes, covariates, labels, len(x))
        for few in parts:
            known = combat_values(model.kinds, x[few])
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


def check_method(method: str) -> None:
    """Refuses a method of harmonising that does not exist."""
    if method not in get_args(HarmonizingMethod):
        raise UnbraidError(
            f"There is no method {method!r}. {suggestion(method, get_args(HarmonizingMethod))}"
        )


def _is_whole(strength: int) -> bool:
    """Tells whether the whole shift is taken out, without which replicates can add nothing."""
    return STRENGTHS[strength][1] == 1
