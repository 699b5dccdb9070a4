"""Fitting the harmoniser to a plan's data: a table's numbers, or the styles of pictures."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from unbraid.core.errors import UnbraidError, warn
from unbraid.core.grouping import turns_of
from unbraid.core.progress import progress
from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import MISSING, Categories, Dataset
from unbraid.data.records import Records
from unbraid.planning.plan import Plan
from unbraid.readers.numbers import any_values
from unbraid.sites.harmonizing.columns.judging import Told
from unbraid.sites.harmonizing.columns.kinds import Kinds
from unbraid.sites.harmonizing.extending.further_rows import capacity, chunks
from unbraid.sites.harmonizing.findings import value_caveats
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.harmonizing.observations import TARGET, Observations
from unbraid.sites.harmonizing.preparing import first_rows, kinds_of

# Caps on time and memory: the pictures that are fitted, and the values that are made dense at once.
_MAX_ROWS, _MAX_DENSE = 10_000, 2**26
# Of a larger sparse matrix: what the main fit takes, and the rows that a site is estimated from.
# The first and the last are caps on memory and time. The floor was chosen by judgement.
_SPARSE_VALUES, _MIN_SITE_ROWS, _MAX_SITE_ROWS = 10**7, 10, 2500


def harmonized_table(plan: Plan) -> tuple[Observations, Kinds] | None:
    """Gives a table's rows and kinds of columns. A doubt about those must stop before training."""
    dataset, columns, kinds = plan.dataset, plan.format.measured, plan.config.data.kinds
    if not (dataset.has_sites and columns):
        if dataset.order is not None:
            raise UnbraidError(
                "--order is for the drift in a table of numbers with --site, or for the frames of "
                "a --sequence. Give one of those, or leave it out."
            )
        if kinds:
            raise UnbraidError(
                "data.kinds is for harmonising a table. Give --site, or leave it out."
            )
        return None
    rows = _within_memory(dataset, len(columns))[0]
    table = observations(dataset, rows, plan.format.measurements(dataset.samples, rows))
    codes = any_values(dataset.missing_codes).tolist() if dataset.missing_codes else None
    is_matrix = getattr(plan.format, "is_matrix", False)
    found = kinds_of(table, columns, Told(_named_kinds(kinds), codes, is_matrix))
    for caveat in value_caveats(table.x, table.sites, found, columns):
        warn(caveat)
    return table, found


def _named_kinds(setting: str | None) -> dict[str, str]:
    """Parses `data.kinds` into a kind for each pattern. A kind alone holds for all columns."""
    parts = (part.rpartition("=") for part in (setting or "").split(";") if part.strip())
    return {pattern.strip() or "*": kind.strip() for pattern, _, kind in parts}


def _harmonized_rows(dataset: Dataset) -> np.ndarray:
    """Gives all rows with a site. Those without a label cannot train, but can be harmonised."""
    assert dataset.styles is not None
    unlabelled = (
        np.flatnonzero(dataset.labels.numbers == MISSING) if dataset.labels else dataset.rows
    )
    rows = np.union1d(dataset.rows, unlabelled)
    return rows[dataset.styles.numbers[rows] != MISSING]


def _within_memory(dataset: Dataset, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the rows to make dense together, and site by site more of a large sparse matrix."""
    rows, samples = _harmonized_rows(dataset), dataset.samples
    if not (isinstance(samples, Records) and samples.sparse) or len(rows) * width <= _MAX_DENSE:
        return rows, rows[:0]
    assert dataset.styles is not None
    matrix = samples.sparse_matrix.by_row
    # An order that does not depend on the one that they came in.
    keys = matrix @ stream(0, "sparse rows").random(matrix.shape[1], np.float32)
    rows = rows[np.lexsort((keys[rows], keys[rows].astype(float) * 1e3 % 1))]
    rows = rows[turns_of(dataset.styles.numbers[rows]) < _MAX_SITE_ROWS]
    sites = dataset.styles.numbers[rows]
    wanted = max(_SPARSE_VALUES // width, _MIN_SITE_ROWS * len(set(sites)))
    known = observations(dataset, rows, np.zeros((len(rows), 0)))
    first = first_rows(known, min(wanted, capacity(width)))
    return rows[first], np.delete(rows, first)[np.argsort(np.delete(sites, first), kind="stable")]


def style_table(
    plan: Plan, styles: Callable[[np.ndarray], np.ndarray]
) -> tuple[Observations, Kinds]:
    """Gives pictures as a table of their styles, which `styles` computes from row numbers."""
    rows = at_most(np.intersect1d(_harmonized_rows(plan.dataset), plan.dataset.rows), _MAX_ROWS)
    table = observations(plan.dataset, rows, styles(rows))
    return table, Kinds.real(table.x.shape[1])


def fit_harmonization(plan: Plan, known: tuple[Observations, Kinds]) -> Harmonization:
    """Fits the harmoniser to the table that `harmonized_table` or `style_table` gave."""
    width = len(plan.format.measured)
    further = _within_memory(plan.dataset, width)[1] if width else np.zeros(0, int)

    def beyond() -> Iterator[Observations]:
        with progress("Estimating the sites", len(further)) as advance:
            for few in chunks(further, width):
                x = plan.format.measurements(plan.dataset.samples, few)
                yield observations(plan.dataset, few, x)
                advance(len(few))

    found = Harmonization.fit(*known, beyond=beyond(), by_site_only=not width)
    if width and len(known[0]) < len(_harmonized_rows(plan.dataset)):  # ComBat takes all, or none
        found = replace(found, combat=replace(found.combat, sites=()))
    for caveat in found.caveats if plan.dataset.covariates else ():
        warn(caveat)
    return found


def observations(
    dataset: Dataset, rows: np.ndarray, x: np.ndarray, sites: Categories | None = None
) -> Observations:
    """Joins these rows' values to all that is known of them. `sites` stand in for their own."""
    covariates = {name: values[rows] for name, values in dataset.covariates.items()}
    labels, subjects, own = (
        part and part[rows] for part in (dataset.labels, dataset.subjects, dataset.styles)
    )
    if dataset.targets is not None:
        labels, covariates[TARGET] = None, dataset.targets[rows]
    sites = sites or own
    assert sites is not None
    order = None if dataset.order is None else dataset.order[rows]
    return Observations(x, sites, covariates, labels, subjects, order)
