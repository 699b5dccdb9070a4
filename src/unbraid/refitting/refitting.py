"""Refitting a model's head against suspects, and what that gains."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError, some_of
from unbraid.core.seeds import at_most
from unbraid.data.dataset import Categories
from unbraid.data.predictions import Predictions
from unbraid.refitting.estimators import OpenedEstimator
from unbraid.report.model_audit_page import refit_lines
from unbraid.report.notebook import as_html
from unbraid.sites.leaning.auditing import audit_model, subjects_at
from unbraid.sites.leaning.cells import steady_cells, worst_of
from unbraid.sites.leaning.refitting import fit_head
from unbraid.sites.leaning.suspects import Suspect
from unbraid.sources.model_answers import is_module

_MAX_ROWS = 20_000  # a cap on time


@dataclass(frozen=True, repr=False, eq=False)
class RefitResult:
    """What `ModelAuditResult.refit_head` made. Printing it shows the summary.

    Attributes:
        model: a copy of the module or the estimator, with the new head.
        gain: how much better the worst cell is, in accuracy or in mean absolute error.
        summary: that in sentences.
        cells: a row for each suspect, level and label, with its score `before` and `after`. The
            latter is from heads that did not see the sample, with a 95% interval from `low` to
            `high`. A class's cells of under ten samples count as one.
    """

    model: Any
    gain: float
    summary: str
    cells: pandas.DataFrame

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return as_html(self.summary, self.cells)


def refit(
    model: Any,
    x: Any,
    predictions: Predictions,
    suspects: Mapping[str, np.ndarray],
    subjects: Categories | None,
) -> RefitResult:
    """Fits a head to the audited samples. The first of the suspects has the cells of the `gain`."""
    opened: Any
    if is_module(model):
        from unbraid.refitting.modules import OpenedModule  # and with it PyTorch

        opened = OpenedModule(model, x, predictions)
    else:
        opened = OpenedEstimator(model, x, predictions)
    rows = at_most(np.flatnonzero(predictions.complete), _MAX_ROWS)
    predictions, who = predictions[rows], subjects_at(subjects, rows)
    if lacking := [c for k, c in enumerate(predictions.classes) if k not in predictions.truth]:
        raise UnbraidError(
            f"No audited sample has the class {some_of(lacking)}, which a new head would never "
            "predict. Audit samples of every class."
        )
    suspects = {name: values[rows] for name, values in suspects.items()}
    coded = [Suspect.of(values) for values in suspects.values()]
    head, tested = fit_head(opened.features[rows], opened.own[rows], coded, predictions, who)
    before, after = (
        {name: steady_cells(one, x.levels, who) for name, x in zip(suspects, coded, strict=True)}
        for one in (predictions, tested)
    )
    cells = [
        (name, *old[:3], old.score, new.score, new.low, new.high)
        for name in suspects
        for old, new in zip(before[name], after[name], strict=True)
    ]
    names = ["suspect", "level", "label", "samples", "before", "after", "low", "high"]
    old, new = (worst_of(one[next(iter(suspects))]).score for one in (before, after))
    still = audit_model(tested, suspects, subjects and subjects[rows]).named("leans")
    return RefitResult(
        opened.with_head(head),
        new - old if predictions.classes else old - new,
        "\n".join(refit_lines(before, after, still)),
        pandas.DataFrame(cells, columns=names).set_index(names[:3]),
    )
