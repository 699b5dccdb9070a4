"""Harmonising a table a part at a time, so that its length does not matter."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from unbraid.core.progress import progress
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.records import Records
from unbraid.data.table import Arranged
from unbraid.runs.harmonizing import Harmonized
from unbraid.runs.run import Run
from unbraid.sites.harmonizing.datasets import observations

_PART_VALUES, _PART_ROWS = 2**20, 250
_SAMPLED_VALUES, _SAMPLED_ROWS = 2**23, (500, 4000)
_Rows = dict[tuple[str, str], np.ndarray]  # by their kind, and a covariate's name


class Parts:
    """A table's harmonised parts, each given once. It keeps the rows that the page is to judge.

    Those have the lowest hashes, so neither the order of the rows nor their parts matter.
    """

    def __init__(self, run: Run, blocks: Iterable[Dataset], method: str, to: str | None) -> None:
        self._run, self._blocks, self._how = run, blocks, (method, to)
        self._width = len(run.data.format.measured)
        self._size = int(np.clip(_SAMPLED_VALUES // self._width, *_SAMPLED_ROWS))
        self._kept, self._limit = list[_Rows](), np.iinfo(np.uint64).max
        self._counts: list[Counter[tuple[str, str]]] = []

    def __iter__(self) -> Iterator[Harmonized]:
        for block in self._blocks:
            size = max(_PART_ROWS, _PART_VALUES // self._width)
            inputs, count = self._run.inputs(block), -(-len(block) // size)
            # An earlier release's run judges its columns from the rows at hand.
            known, turned = self._run.sites.harmonization, source_of(block).samples
            count = count if known and known.knows_kinds and not turned else 1
            with progress("Harmonising", len(block)) as advance:
                for rows in np.array_split(block.rows, count):
                    self._last = Harmonized.of(self._run, block.only(rows), *self._how, inputs)
                    self._keep(self._last)
                    yield self._last
                    advance(len(rows))

    def _keep(self, part: Harmonized) -> None:
        self._counts.append(part.counts)
        data, table = part.dataset, part.table
        arrays = {"before": part.before, "after": part.after, "hashes": table.hashes}
        rows = {(kind, ""): values for kind, values in arrays.items()}
        rows |= {("covariates", name): v[data.rows] for name, v in data.covariates.items()}
        rows |= {} if data.targets is None else {("targets", ""): data.targets[data.rows]}
        rows |= {} if table.order is None else {("order", ""): table.order}
        named = {"sites": table.sites, "labels": table.labels, "subjects": table.subjects}
        rows |= {(kind, ""): column.spelled() for kind, column in named.items() if column}
        self._kept.append({key: v[table.hashes <= self._limit] for key, v in rows.items()})
        if sum(len(some["hashes", ""]) for some in self._kept) > 1.2 * self._size:
            self._merge()

    def _merge(self) -> None:
        hashes = np.sort(np.concatenate([some["hashes", ""] for some in self._kept]))
        self._limit = hashes[: self._size][-1] if len(hashes) >= self._size else self._limit
        each = [(some, some["hashes", ""] <= self._limit) for some in self._kept]
        self._kept = [{k: np.concatenate([some[k][at] for some, at in each]) for k in each[0][0]}]

    def sample(self) -> Harmonized:
        """Gives the only part, or some rows of all, once all parts have been given."""
        if len(self._counts) == 1:
            return self._last
        self._merge()
        last, rows = self._last, {kind: v for (kind, name), v in self._kept[0].items() if not name}
        labels, subjects = (
            Categories.of(rows[k]) if k in rows else None for k in ("labels", "subjects")
        )
        dataset = Dataset(
            rows["before"],
            last.dataset.source,
            labels=labels,
            subjects=subjects,
            columns=last.dataset.columns,
            targets=rows.get("targets"),
            order=rows.get("order"),
            covariates={name: v for (_, name), v in self._kept[0].items() if name},
        )
        sites = Categories.of(rows["sites"]).matched_to(last.known.sites)
        if "" in last.known.sites:
            sites.numbers[rows["sites"] == ""] = last.known.sites.index("")
        table = observations(dataset, dataset.rows, rows["before"], sites)
        counts = sum(self._counts, Counter())
        return replace(last, dataset=dataset, table=table, after=rows["after"], counts=counts)


def source_of(dataset: Dataset) -> Arranged:
    """Gives the rows of the file that these samples were read from."""
    assert isinstance(dataset.samples, Records) and dataset.samples.table.source
    return dataset.samples.table.source
