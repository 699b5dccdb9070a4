"""Putting a whole data set into one site's style, or into that of the average site."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.core.progress import progress
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.inputs import Inputs
from unbraid.runs.run import Run, why_not_harmonize
from unbraid.runs.stored_harmonization import with_kinds
from unbraid.sites.harmonizing.datasets import observations
from unbraid.sites.harmonizing.extending.new_sites import nearest_sites
from unbraid.sites.harmonizing.harmonization import Harmonization, check_method
from unbraid.sites.harmonizing.observations import Observations
from unbraid.sources.opening import with_folder_sites

_DRAWN_AT_ONCE = 64
_ALIKE = 0.25
_NAME_IT = "Name its column with --site, give a --sample-sheet, or in an .npz add `style`."


def harmonization_of(run: Run, method: str, to: str | None) -> Harmonization:
    """Refuses a run that cannot harmonise, and a method or site that it lacks."""
    check_method(method)
    if reason := why_not_harmonize(run.data.format, run.networks):
        raise UnbraidError(reason)
    if run.sites.harmonization is None:
        raise UnbraidError(
            "This run has no record of what its sites do to the data. Train it again with --site, "
            "on two sites or more."
        )
    if to is not None:
        run.sites.harmonization.number_of(to)
    return run.sites.harmonization


class Embedding(NamedTuple):
    """The (N, D) `places` of cells, with the `Observations.hashes` of their values."""

    hashes: np.ndarray
    places: np.ndarray

    def of(self, hashes: np.ndarray) -> np.ndarray:
        """Gives the places of some of the cells."""
        order = np.argsort(self.hashes)
        return self.places[order[np.searchsorted(self.hashes, hashes, sorter=order)]]


@dataclass(frozen=True)
class Harmonized:
    """A data set's (N, F) values before and after: a table's numbers, or its pictures' styles.

    Attributes:
        table: the values before, with each sample's site under the run's names.
        counts: the samples of each site and class by name, even if these are only some of them.
        to: the site whose style they now have. None is the average site.
    """

    run: Run
    known: Harmonization
    dataset: Dataset
    inputs: Inputs
    table: Observations
    after: np.ndarray
    counts: Counter[tuple[str, str]]
    method: str
    to: str | None

    @classmethod
    def of(
        cls, run: Run, dataset: Dataset, method: str, to: str | None, inputs: Inputs | None = None
    ) -> Self:
        """Harmonises a data set. Only ComBat reads a label or a covariate."""
        dataset = with_folder_sites(dataset, run.data.classes)
        known, inputs = harmonization_of(run, method, to), inputs or run.inputs(dataset)
        if to is None and not run.data.format.measured:
            # Half way between two manners of drawing lies no manner at all.
            # A site that it was adapted to must not take over, however large it is.
            each = zip(known.sites, known.model.sites, strict=True)
            ranks = {name: (name in run.sites.names, bool(name), one.rows) for name, one in each}
            to = max(ranks, key=ranks.__getitem__)
            log.info(f"The pictures get the style of the largest site, {to!r}. --to names another")
        sites = _given_sites(run, known, dataset)
        before = run.harmonized_values(dataset, dataset.rows, inputs)
        if sites is None:
            sites = _guessed_sites(run, known, before)
        if run.data.format.measured:
            known = with_kinds(known, before, run.data.format.limits)
        table = observations(dataset, dataset.rows, before, Categories(sites, known.sites))
        if method == "combat" and known.named_covariates and not dataset.covariates:
            warn("The table lacks a covariate, so ComBat gives every row the mean covariates.")
        told = table.labels, table.order
        after = known.transform(before, sites, table.covariates, method, to, *told)
        classes = table.labels.spelled().tolist() if table.labels else [""] * len(table)
        counts = Counter(zip(table.sites.spelled().tolist(), classes, strict=True))
        return cls(run, known, dataset, inputs, table, after, counts, method, to)

    @property
    def before(self) -> np.ndarray:
        """Gives the values as they came."""
        return self.table.x

    @property
    def sites(self) -> Categories:
        """Gives each sample's site."""
        return self.table.sites

    @property
    def keeps_drift(self) -> bool:
        """Tells whether drift is known at the site of some rows, and was left in them."""
        drifts = np.isin(self.sites.numbers, [drift.site for drift in self.known.model.drifts])
        if self.method == "default" and self.table.order is not None:
            drifts &= np.isnan(self.table.order)
        return bool(drifts.any())

    @cached_property
    def names(self) -> list[str]:
        """Gives what a table calls each of the F columns, or "" if it lacks one."""
        return self.run.data.format.source_names(self.dataset.samples)

    @property
    def columns(self) -> dict[str, int]:
        """Gives the place among the F of each column that harmonising may change, by its name."""
        changed = np.flatnonzero(self.known.model.kinds.names != "unchanged").tolist()
        return {self.names[place]: place for place in changed if self.names[place]}

    def array(self) -> np.ndarray:
        """Gives an array of samples harmonised. Pictures keep their type, and so its limits."""
        format_, rows = self.run.data.format, self.dataset.rows
        x = np.array(self.dataset.samples[np.arange(len(self.dataset))])
        if format_.measured:
            whole = x.dtype.kind in "iu" and not (self.after % 1).any()
            x = x.astype(np.int64 if whole else np.result_type(x, np.float32))
            x[rows[:, None], format_.source_places(x)] = self.after
        else:
            for places, _, changes in self.drawn(np.arange(len(rows))):
                x[rows[places]] = format_.changed(x[rows[places]], changes)
        return x

    def drawn(self, places: np.ndarray) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """Gives batches of these places, their pictures, and what to add to those."""
        matches = self.run.data.format.matches_styles
        restyled, step = (self._matched, 1) if matches else (self._decoded, _DRAWN_AT_ONCE)
        with progress("Drawing", len(places)) as advance:
            for start in range(0, len(places), step):
                yield (few := places[start : start + step]), *restyled(few)
                advance(len(few))

    def _decoded(self, places: np.ndarray) -> tuple[Any, Any]:
        styles = self.before[places], self.after[places]
        return self.run.codes.restyled(self.inputs, self.dataset.rows[places], *styles)

    def _matched(self, places: np.ndarray) -> tuple[Any, Any]:
        """Changes each picture as its site's mean style changes."""
        known, rows = self.known, self.dataset.rows[places]
        sites = np.array(
            [known.sites.index(self.sites.names[n]) for n in self.sites.numbers[places]]
        )
        own = np.nan_to_num([known.model.sites[site].mean for site in sites])
        new = known.transform(own, sites, {}, self.method, self.to)
        return self.run.data.format.matched(self.dataset.samples, rows, own, new)


def _given_sites(run: Run, known: Harmonization, dataset: Dataset) -> np.ndarray | None:
    """Gives each row's number among the known sites, or None where it must be guessed."""
    sites, rows = dataset.styles, dataset.rows
    if sites is None:
        if run.data.format.measured and "" not in known.sites:
            raise UnbraidError(
                f"Harmonising needs each row's site, and {dataset.source} names none. {_NAME_IT}"
            )
        return None
    dataset.require_sites()
    if new := known.unknown(sites[rows]):
        raise UnbraidError(
            f"The run does not know the site {some_of(new)}. Check its spelling against "
            f"{some_of(filter(None, known.sites))}. If it is new, run "
            f"{either('`unbraid adapt`', 'adapt')} on its samples first, and harmonise with the "
            "run that this gives."
        )
    return sites.matched_to(known.sites).numbers[rows]


def _guessed_sites(run: Run, known: Harmonization, values: np.ndarray) -> np.ndarray:
    """Guesses an adapted run's unnamed site, if they are like it. Pictures may go by their look."""
    nearest = nearest_sites(known.model, values)
    if "" in known.sites and (nearest == known.sites.index("")).mean() >= _ALIKE:
        warn("The samples name no site, and are taken to be from the one the run was adapted to.")
        return np.full(len(values), known.sites.index(""))
    if run.data.format.measured:
        raise UnbraidError(
            f"The table names no site, and is unlike the one the run was adapted to. {_NAME_IT}"
        )
    warn("The pictures name no sites, so each is taken to be from the one it is most like.")
    return nearest
