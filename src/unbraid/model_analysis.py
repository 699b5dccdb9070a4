"""The audit of anyone's model, from Python."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError, some_of, suggestion
from unbraid.data.dataset import Categories, as_codes
from unbraid.planning.photographs import backbone_setting
from unbraid.readers.arrays import as_categories
from unbraid.readers.frames import warn_of_order
from unbraid.refitting.refitting import RefitResult, refit
from unbraid.report.model_audit_page import model_audit_lines, write_model_audit
from unbraid.report.notebook import as_html
from unbraid.report.pages import render
from unbraid.scoring.slice_search import with_slices
from unbraid.scoring.style_flips import style_flips
from unbraid.sites.leaning.auditing import ModelAudit, audit_model
from unbraid.sites.leaning.cells import Cell
from unbraid.sites.leaning.flips import Flips
from unbraid.sites.leaning.slices import Slice
from unbraid.sources.audited_model import AuditedModel, suspects_in, truth_of
from unbraid.sources.in_memory import as_one_column, dataset_from
from unbraid.sources.model_pictures import unnormalised


class _Audited(NamedTuple):
    """What was audited, for `refit_head`. `groups` names the suspects that are to train nothing."""

    model: AuditedModel
    suspects: dict[str, np.ndarray]
    subjects: Categories | None
    groups: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class ModelAuditResult:
    """What `audit` found of a model. Printing it shows the summary, and a notebook a table too.

    Attributes:
        leans_on: the suspects that the predictions lean on, strongest first.
        summary: the findings in sentences, as the command prints them.
        suspects: a row for each, with its `verdict`, its `effect` (the share of the variance that
            the truth leaves in the predictions), its `shift` (how far it moves all classes alike),
            its `p` adjusted for their number, and its worst cell's `level`, `label` and `score`.
        cells: a row for each suspect, level and label. `score` is the accuracy there, or for a
            number the mean absolute error. Its 95% interval runs from `low` to `high`.
        slices: without suspects, a row for each slice on which it fails: the `rule` and `label`
            that its samples share, their `rows` in X, their `score`, that of the `rest`, and `p`.
        flips: for a model of pictures, a row for each `change` of style: the share of answers that
            `changed` (or a number's mean change), from `low` to `high`, the score `before` and
            `after`, and the `rows` in X that flipped.
    """

    leans_on: list[str]
    summary: str
    suspects: pandas.DataFrame
    cells: pandas.DataFrame
    slices: pandas.DataFrame
    flips: pandas.DataFrame
    _audit: ModelAudit = field(kw_only=True)
    _audited: _Audited = field(kw_only=True)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        table = self.suspects if len(self.suspects) else self.slices.drop(columns="rows")
        return as_html(self.summary, table) + render("notebook_pictures.html", audit=self._audit)

    def refit_head(self, against: str | list[str] | None = None) -> RefitResult:
        """Fits a new last layer to the audited samples, so that it does not follow the suspects.

        It needs a torch module that ends in a linear layer, or a scikit-learn estimator. That model
        stays as it is.

        Args:
            against: the names of suspects; by default those that the model leans on.

        Returns:
            A copy of the `model` with that head, and its `gain` on the worst cell.
        """
        audited, suspects, subjects, groups = self._audited
        if audited.model is None:
            raise UnbraidError("Predictions have no head. Audit the model itself, with model=.")
        if not suspects:
            raise UnbraidError("A head is refitted against suspects. Audit again with suspects=.")
        names = [against] if isinstance(against, str) else against
        if not (names := names or [name for name in self.leans_on if name not in groups]):
            raise UnbraidError(
                "groups= trains nothing. Pass them as sites=, or name them with against=."
                if self.leans_on
                else "The model was not shown to lean on a suspect. Name one with against=."
            )
        for name in (name for name in names if name not in suspects):
            raise UnbraidError(
                f"{name!r} is no suspect of this audit. {suggestion(name, suspects)}"
            )
        if untold := [name for name in names if name in self._audit.named("cannot tell")]:
            raise UnbraidError(
                f"Too few samples differ in {some_of(untold)} and have the same truth, so no head "
                "can tell the two apart. Add some that do."
            )
        chosen = {name: suspects[name] for name in names}
        return refit(audited.model, audited.x, audited.predictions, chosen, subjects)


def model_audit(
    X: Any,
    y: Any,
    model: Any,
    predictions: Any,
    classes: Any,
    subjects: Any,
    swaps: Any,
    backbone: Any,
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
    if swaps is not None and not hasattr(swaps, "run_"):
        raise UnbraidError("swaps= takes a fitted Disentangler. Fit one, or use unbraid.load.")
    warn_of_order(X, y=(y := truth_of(X, y)), predictions=predictions, subjects=subjects, **given)
    count, suspects, groups = len(y), dict[str, np.ndarray](), list[str]()
    for argument, columns in given.items():
        found = suspects_in(X, count, argument, columns)
        if both := suspects.keys() & found.keys():
            raise UnbraidError(f"{some_of(sorted(both))} is given twice. Name each suspect once.")
        are_names = argument in ("sites", "groups")
        suspects |= {name: as_codes(x) if are_names else x for name, x in found.items()}
        groups += [*found] * (argument == "groups")
    if not suspects and X is None:
        raise UnbraidError(
            "Pass suspects=, a DataFrame of columns that the model may lean on, or the samples as "
            "X, to search them for where it fails."
        )
    read = (audited := AuditedModel.of(model, X, y, predictions, classes)).predictions
    if subjects is not None:
        subjects = as_categories(as_one_column(subjects, count), "subjects", count)
    audit = audit_model(read, suspects, subjects)
    if not suspects:
        dataset = dataset_from(X, y if read.classes else None, need_labels=False)
        if backbone is None and isinstance(dataset.samples, np.ndarray):
            dataset = replace(dataset, samples=unnormalised(dataset.samples))
        known = read[dataset.rows], subjects and subjects[dataset.rows]
        with backbone_setting(backbone, dataset) as settings:
            audit = with_slices(audit, *known, dataset, settings)
    ranked = {one.name: suspects[one.name] for one in audit.findings}
    ranked |= {one.name: as_codes(ranked[one.name]) for one in audit.findings if one.is_text}
    run = None if swaps is None else swaps.run_
    audit = replace(audit, flips=style_flips(audited, ranked, subjects, run))
    if out:
        write_model_audit(audit, "", {}, "", out)
    return _result(audit, _Audited(audited, ranked, subjects, groups))


def _result(audit: ModelAudit, audited: _Audited) -> ModelAuditResult:
    rows = [(*one[:5], *one.worst[:2], one.worst.score) for one in audit.findings]
    names = ["suspect", "verdict", "effect", "shift", "p", "level", "label", "score"]
    flips = pandas.DataFrame([one[:-1] for one in audit.flips], columns=Flips._fields[:-1])
    cells = [(one.name, *c) for one in audit.findings for c in one.cells]
    return ModelAuditResult(
        audit.named("leans"),
        "\n".join(model_audit_lines(audit)),
        pandas.DataFrame(rows, columns=names).set_index("suspect"),
        pandas.DataFrame(cells, columns=["suspect", *Cell._fields]).set_index(
            ["suspect", "level", "label"]
        ),
        pandas.DataFrame(audit.slices or [], columns=Slice._fields),
        flips.set_index("change"),
        _audit=audit,
        _audited=audited,
    )
