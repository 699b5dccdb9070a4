"""The audit of anyone's model, from Python."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError, some_of
from unbraid.readers.arrays import as_categories
from unbraid.readers.columns.covariates import covariates_from
from unbraid.readers.frames import warn_of_order
from unbraid.readers.predictions import predictions_of
from unbraid.report.model_audit_page import model_audit_lines, write_model_audit
from unbraid.report.notebook import as_html
from unbraid.scoring.slice_search import with_slices
from unbraid.sites.leaning.auditing import audit_model
from unbraid.sites.leaning.cells import Cell
from unbraid.sites.leaning.slices import Slice
from unbraid.sources.in_memory import as_one_column, dataset_from
from unbraid.sources.model_answers import answers_of


@dataclass(frozen=True, repr=False, eq=False)
class ModelAuditResult:
    """What `audit` found of a model. Printing it shows the summary, and a notebook a table too.

    Attributes:
        leans_on: the suspects that the predictions lean on, strongest first.
        summary: the findings in sentences, as the command prints them.
        suspects: a row for each, with its `verdict`, its `effect` (the share of the variance that
            the truth leaves in the predictions), its `p` adjusted for their number, and its worst
            cell's `level`, `label` and `score`.
        cells: a row for each suspect, level and label. `score` is the accuracy there, or for a
            number the mean absolute error. Its 95% interval runs from `low` to `high`.
        slices: without suspects, a row for each slice on which it fails: the `rule` and `label`
            that its samples share, their `rows` in X, their `score`, that of the `rest`, and `p`.
    """

    leans_on: list[str]
    summary: str
    suspects: pandas.DataFrame
    cells: pandas.DataFrame
    slices: pandas.DataFrame

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return as_html(
            self.summary, self.suspects if len(self.suspects) else self.slices.drop(columns="rows")
        )


def model_audit(
    X: Any,
    y: Any,
    model: Any,
    predictions: Any,
    subjects: Any,
    settings: dict[str, Any],
    out: Path | None,
    **given: Any,
) -> ModelAuditResult:
    """Audits a model or its predictions. `given` has each argument that holds suspects."""
    if (model is None) == (predictions is None):
        raise UnbraidError(
            "To test suspects, pass either model= or its predictions=. To audit the data alone, "
            "pass them as sites= or covariates=."
        )
    if X is None and model is not None:
        raise UnbraidError("model= needs the samples to predict. Pass them as X.")
    if y is None or not np.ndim(y):
        raise UnbraidError("To audit a model, pass each sample's true class or number as y.")
    warn_of_order(X, y=y, predictions=predictions, subjects=subjects, **given)
    labels, suspects = as_categories(y, "y", count := len(y)), dict[str, np.ndarray]()
    for argument, columns in given.items():
        found = covariates_from(columns, count, argument.removesuffix("s"))
        is_bare = np.ndim(columns) == 1 and getattr(columns, "name", None) is None
        found = {argument: found.popitem()[1]} if is_bare else found
        if both := suspects.keys() & found.keys():
            raise UnbraidError(f"{some_of(sorted(both))} is given twice. Name each suspect once.")
        suspects |= found
    if not suspects and X is None:
        raise UnbraidError(
            "Pass suspects=, a DataFrame of columns that the model may lean on, or the samples as "
            "X, to search them for where it fails."
        )
    answers = answers_of(model, X) if predictions is None else predictions
    answers = covariates_from(answers, count, "prediction")
    are_classes = labels.value_type == "text" or str(getattr(y, "dtype", "")) == "category"
    read = predictions_of(answers, labels, are_classes)
    if subjects is not None:
        subjects = as_categories(as_one_column(subjects, count), "subjects", count)
    audit = audit_model(read, suspects, subjects)
    if not suspects:
        dataset = dataset_from(X, y if read.classes else None, need_labels=False)
        audit = with_slices(
            audit, read[dataset.rows], subjects and subjects[dataset.rows], dataset, settings
        )
    if out:
        write_model_audit(audit, "", {}, "", out)
    rows = [(*one[:4], *one.worst[:2], one.worst.score) for one in audit.findings]
    names = ["suspect", "verdict", "effect", "p", "level", "label", "score"]
    cells = [(one.name, *c) for one in audit.findings for c in one.cells]
    return ModelAuditResult(
        audit.named("leans"),
        "\n".join(model_audit_lines(audit)),
        pandas.DataFrame(rows, columns=names).set_index("suspect"),
        pandas.DataFrame(cells, columns=["suspect", *Cell._fields]).set_index(
            ["suspect", "level", "label"]
        ),
        pandas.DataFrame(audit.slices or [], columns=Slice._fields),
    )
