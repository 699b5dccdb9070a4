"""Reading a table of another model's predictions, the truth and the suspects."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbraid.core.errors import UnbraidError, log, some_of
from unbraid.data.dataset import Categories, Dataset, as_codes
from unbraid.data.predictions import Predictions
from unbraid.data.table import Table, matching
from unbraid.readers.columns.roles import find_roles, single_names, with_roles
from unbraid.readers.columns.spellings import without_codes
from unbraid.readers.matrices import sample_blocks
from unbraid.readers.predictions import Columns, predicted_classes, predicted_numbers
from unbraid.readers.read_options import ReadOptions
from unbraid.readers.tables import is_table
from unbraid.sources.opening import without_classes


class PredictionTable(NamedTuple):
    """What to audit, at these `rows` of the table. `columns` names the column of each role."""

    predictions: Predictions
    suspects: Columns
    subjects: Categories | None
    columns: dict[str, str]
    rows: np.ndarray
    predicted: list[str]

    @property
    def account(self) -> str:
        """Says how the table was understood, for a dry run."""
        lines = {role.capitalize(): some_of(single_names([n])) for role, n in self.columns.items()}
        lines |= {"Rows": f"{len(self.rows):,}", "Classes": some_of(self.predictions.classes)}
        lines |= {"Predictions": f"{some_of(self.predicted)}. {self.predictions.note}".strip()}
        lines |= {"Suspects": some_of(self.suspects, 50)}
        return "\n".join(f"{title:<12}{line}" for title, line in lines.items() if line)


def read_predictions(
    path: Path, predicted: list[str], suspected: list[str], options: ReadOptions
) -> PredictionTable:
    """Reads the columns of these names or globs. Sites and covariates are suspects too."""
    sites = [*options.sites, *single_names([options.style])]
    suspected = [*suspected, *sites, *options.covariates]
    if not predicted:
        raise UnbraidError(
            "--suspect is for a model, so name its answers with --prediction. To audit the data "
            "alone, use --site or --covariate instead."
        )
    if not is_table(path):
        raise UnbraidError(
            f"--prediction names a column, but {path} is no table. Give a table with a row for "
            "each sample: its label, its prediction and the suspects."
        )
    options = replace(options, sites=(), style=None, covariates=(*predicted, *suspected))
    (table,) = sample_blocks(path, True, options.covariates, options, None)
    predicted, suspected = _found(table, predicted), _found(table, suspected)
    options = replace(options, covariates=(*predicted, *suspected))
    roles = {r: name for r, name in find_roles(table, options, None).items() if r != "style"}
    if not (truth := roles.get("label") or roles.get("target")):
        raise UnbraidError(f"{path} has no label. Name the truth with --label or --target.")
    if len(names := {truth, *predicted, *suspected}) <= len(options.covariates):
        raise UnbraidError(
            f"One of {some_of(sorted(names))} has two roles. The truth, the predictions and the "
            "suspects must be different columns."
        )
    numeric = single_names([roles.get("target"), roles["covariates"]])
    table = without_codes(table, numeric, options.missing_codes)
    dataset = with_roles(Dataset(np.zeros((len(table), 0)), str(path)), table, roles, options, None)
    rows = _unseen(without_classes(dataset, options.exclude_classes))
    answers, suspects = (
        {name: dataset.covariates[name][rows] for name in some} for some in (predicted, suspected)
    )
    for name in _found(table, sites):  # whose numbers are names
        suspects[name] = as_codes(suspects[name])
    if dataset.targets is None:
        assert dataset.labels
        labels = dataset.labels[rows]
        predictions = predicted_classes(answers, labels)
    else:
        predictions = predicted_numbers(answers, dataset.targets[rows])
    del roles["covariates"]
    return PredictionTable(
        predictions, suspects, dataset.subjects and dataset.subjects[rows], roles, rows, predicted
    )


def _found(table: Table, names: list[str]) -> list[str]:
    each = (
        [name] if name in table.columns else matching(table.columns, [name]) or [table.named(name)]
        for name in names
    )
    return list(dict.fromkeys(name for some in each for name in some))


def _unseen(dataset: Dataset) -> np.ndarray:
    """Gives the rows of the last part of any split, since a model has learned the others."""
    rows = dataset.rows
    if dataset.parts is None or np.ptp(parts := dataset.parts[rows]) == 0:
        return rows
    rows = rows[parts == parts.max()]
    log.info(f"Auditing the {len(rows):,} held-out rows. For all rows, pass --split none.")
    return rows
