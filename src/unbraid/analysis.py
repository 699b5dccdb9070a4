"""The commands `audit`, `validate` and `compare`, as Python functions."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import nan
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas

from unbraid.core.arguments import for_caller
from unbraid.core.errors import UnbraidError, warn
from unbraid.core.settings import flatten
from unbraid.data.targets import as_numbers, looks_continuous, with_targets
from unbraid.methods.base import Method, is_built_in
from unbraid.methods.importing import SOURCES, resolved
from unbraid.methods.registry import method_named, registered
from unbraid.model_analysis import ModelAuditResult, model_audit
from unbraid.planning.photographs import backbone_setting
from unbraid.readers.read_options import ReadOptions
from unbraid.report.audit_page import write_audit
from unbraid.report.findings import audit_lines
from unbraid.report.notebook import as_html
from unbraid.scoring.audit import audit_data
from unbraid.sources.in_memory import dataset_from
from unbraid.studies import compare as studies
from unbraid.studies import validation
from unbraid.studies.compare import Workers
from unbraid.studies.planning import Comparison
from unbraid.studies.tables import describe, run_table

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class AuditResult:
    """The findings of `audit`. Printing them shows the summary.

    Attributes:
        verdict: "none", "mild" or "strong" confounding; "coincide" where each site is one class,
            so that nothing can be separated; or "unknown" without a label, and where no site is
            named unless pictures show a shortcut.
        summary: the finding in sentences, as the command prints it.
        balanced_accuracy: of predicting the label from the site alone. The groups that clustering
            found take the sites' place if there are none. It is NaN without a label.
        chance: the balanced accuracy of guessing.
        counts: a DataFrame of samples, with a row for each site and a column for each class.
        site_accuracy: the balanced accuracy with which logistic regression reads the site.
        site_columns: the columns that give the site away, with the share of each that it explains.
    """

    verdict: str
    summary: str
    balanced_accuracy: float
    chance: float
    counts: pandas.DataFrame
    site_accuracy: float | None = None
    site_columns: Mapping[str, float] | None = None

    def __str__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return as_html(self.summary, self.counts)


@dataclass(frozen=True, repr=False, eq=False)
class ValidationResult:
    """The findings of `validate`. Printing them shows the summary, and a notebook a table too.

    Attributes:
        summary: the finding in sentences, as the command prints it.
        scores: a row for each site that was left out, with the columns of validation.csv.
    """

    summary: str
    scores: pandas.DataFrame

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return as_html(self.summary, self.scores)


def audit(
    X: Any,
    y: Any = None,
    *,
    sites: Any = None,
    groups: Any = None,
    subjects: Any = None,
    covariates: Any = None,
    model: Any = None,
    predictions: Any = None,
    classes: Sequence[Any] | None = None,
    suspects: Any = None,
    swaps: Any = None,
    backbone: "str | nn.Module | None" = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> AuditResult | ModelAuditResult:
    """Checks whether the label is confounded with a style, or whether a model leans on something.

    It tests whether the site predicts the label, and the data the site. It also clusters up to
    6,000 samples by their style. For pictures, those groups stand in where no site is known.

    With a model or its predictions, it tests instead whether those depend on each suspect, beyond
    what the truth explains. Without suspects, it searches X for the slices on which the model
    fails. A model of pictures is also asked about them in other styles. Give it samples that the
    model did not train on.

    Args:
        X: N samples, in any form that `Disentangler.fit` takes.
        y: (N,) labels, unless X is a path that has its own. Without any, the sites are described.
        sites: (N,) each sample's site or scanner, or (N, S) columns that together make it.
        groups: (N,) in place of `sites`, each sample's style. As everywhere, it trains nothing.
        subjects: (N,) each sample's patient or unit, whose samples then count as one.
        covariates: a DataFrame of other things that may go with the site, such as age.
        model: a fitted estimator, a torch module or a function, which gets X as it is.
        predictions: in place of the model, (N,) classes or numbers, (N,) probabilities of the
            second of two classes, or (N, K) probabilities or logits. X may then be None.
        classes: the class of each of those K columns, or of a module's outputs, if they are not
            in sorted order.
        suspects: a DataFrame of columns that the model may lean on, as categories or numbers, or
            the names of X's. Any sites and covariates are suspects too.
        swaps: a `Disentangler` that was fitted to such pictures. The model is then also asked about
            each picture in the style code of another.
        backbone: a pretrained model or a torch module, whose features stand in for the pixels.
            Photographs get one by default, and "none" prevents that.
        out: a folder for audit.html and audit.json.
        overwrite: replace those two files if they exist.

    Returns:
        The verdict, with the counts behind it; or for a model, what it leans on.

    Examples:
        Most patients of the southern site are sick, and its scanner reads higher.

        >>> import numpy as np
        >>> import unbraid
        >>> rng = np.random.default_rng(0)
        >>> site = rng.choice(["north", "south"], 400)
        >>> sick = rng.random(400) < np.where(site == "south", 0.85, 0.15)
        >>> X = rng.normal(size=(400, 5)) + 8 * (site == "south")[:, None]
        >>> unbraid.audit(X, sick, sites=site).verdict
        'strong'

        A model that reads the scanner leans on the site.

        >>> unbraid.audit(X, sick, model=lambda X: X[:, 0] > 4, suspects={"site": site}).leans_on
        ['site']
    """
    folder = None if out is None else Path(out).expanduser()
    if folder and not overwrite and any(folder.glob("audit.*")):
        raise UnbraidError(f"{folder} holds an audit. Pass overwrite=True, or choose another out.")
    if any(given is not None for given in (model, predictions, suspects, swaps)):
        named = {"suspects": suspects, "sites": sites, "groups": groups, "covariates": covariates}
        answers = model, predictions, classes
        return model_audit(X, y, *answers, subjects, swaps, backbone, folder, **named)
    known = {"sites": sites, "subjects": subjects, "covariates": covariates}
    dataset = dataset_from(X, y, groups, need_labels=False, **known)
    with backbone_setting(backbone, dataset) as settings:
        found = audit_data(dataset, settings)
    if folder:
        write_audit(found, dataset, settings, "", folder)
    table, signal = found.leading, found.signal
    counts = pandas.DataFrame(table.counts, table.groups, table.classes)
    label = (
        (table.confounding.accuracy, table.confounding.chance) if found.has_label else (nan, nan)
    )
    site = (signal.accuracy, signal.parts) if signal else (None, None)
    return AuditResult(found.verdict, "\n".join(audit_lines(found)), *label, counts, *site)


def validate(
    X: Any,
    y: Any = None,
    *,
    sites: Any = None,
    groups: Any = None,
    subjects: Any = None,
    backbone: "str | nn.Module | None" = None,
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> ValidationResult:
    """Leaves out one site at a time, beside a linear model with and without ComBat.

    Args:
        X: N samples, in any form that `Disentangler.fit` takes.
        y: (N,) classes, or a number such as age, unless X is a path that has its own. Give
            classes that have many numbers for names as text.
        sites: (N,) each sample's site or scanner, or (N, S) columns that together make it.
        groups: (N,) in place of `sites`, styles that are left out in turn, but train nothing.
        subjects: (N,) each sample's patient or unit. One that is at another site too is not scored.
        backbone: a pretrained model, as for `Disentangler`, or "none".
        settings: any others by their dotted names, such as `{"method.name": "clear"}`.
        out: a folder that keeps the runs and validation.html. A second call reuses its runs. By
            default nothing is kept.

    Returns:
        The balanced accuracy at each site, or for a number the mean absolute error.
    """
    dataset = dataset_from(X, y, groups, sites=sites, subjects=subjects)
    if dataset.styles is None:
        raise UnbraidError("validate leaves out each site in turn. Pass each sample's as sites=.")
    labels = dataset.labels
    if labels and labels.value_type != "text" and looks_continuous(labels):
        dataset = with_targets(dataset, as_numbers(labels, "y"))
    with ExitStack() as stack:
        chosen = flatten(settings or {}) | stack.enter_context(backbone_setting(backbone, dataset))
        study = Path(out or stack.enter_context(TemporaryDirectory())).expanduser()
        found = validation.validate("arrays", ReadOptions(), chosen, study, Workers(1), dataset)
    scores = pandas.DataFrame(found.rows, columns=found.header).set_index("site")
    return ValidationResult(for_caller("\n".join(found.lines)), scores)


def compare(
    X: Any,
    y: Any = None,
    *,
    methods: Sequence[str | Method | type[Method]],
    groups: Any = None,
    sites: Any = None,
    subjects: Any = None,
    factors: Any = None,
    pairs: Any = None,
    sequences: Any = None,
    seen_styles: int | Sequence[int] = (),
    rare_share: float | Sequence[float] = (),
    splits: int | None = None,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    redo: Sequence[str] = (),
    jobs: int | None = None,
) -> pandas.DataFrame:
    """Trains and scores several methods on the same splits, with the same network.

    Args:
        X: N samples, in any form that `Disentangler.fit` takes.
        y: (N,) labels, unless X is a path that has its own.
        methods: each a name such as "clear" or "clear:beta=0.5", "file.py:Class", a subclass of
            `Method`, or an instance with its settings.
        groups: (N,) each sample's style, which `seen_styles` needs.
        sites: (N,) in place of `groups`, styles that training may see too.
        subjects: (N,) the patient or unit of each sample, which no split may part.
        factors: (N, K) true factors, for methods that learn from pairs and for the factor scores.
        pairs: (N, ...) a partner for each sample, or (P, 2) row numbers, as in `Disentangler.fit`.
        sequences: (N,) in place of `pairs`, the clip or series that each sample is from.
        seen_styles: how many styles each class shows in training; the test is on the others. Left
            out, the test is on a held-out share.
        rare_share: the share of training samples that come from those other styles all the same.
        splits: draws of the seen styles, 3 by default.
        seeds: runs on each split: 3 by default, or 1 with `seen_styles`.
        settings: for every method that has them, such as `{"training.steps": 500}`.
        out: a folder that keeps the runs, tables and plots. A second call reuses its runs. By
            default nothing is kept.
        redo: the names of methods whose runs in `out` are trained again.
        jobs: runs at once, by default one a core. It applies when X is a path and every method is
            a string. Otherwise the runs take turns in this process.

    Returns:
        A row for each run: its method, split and seed, its scores, and any error that ended it.

    Examples:
        >>> import unbraid
        >>> from sklearn.datasets import load_iris
        >>> runs = unbraid.compare(
        ...     *load_iris(return_X_y=True),
        ...     methods=["plain", unbraid.methods.Clear(beta=0.5)],
        ...     seeds=2,
        ...     settings={"training.steps": 50, "classifier.steps": 50},
        ... )
        >>> runs.groupby("method")["accuracy"].count().to_dict()
        {'clear:beta=0.5': 2, 'plain': 2}
    """
    if any(count is not None and count < 1 for count in (splits, seeds, jobs)):
        raise UnbraidError("splits, seeds and jobs are counts. Give at least 1, or leave them out.")
    chosen = [method() if isinstance(method, type) else method for method in _listed(methods)]
    known = {"sites": sites, "subjects": subjects, "pairs": pairs, "sequences": sequences}
    bare_path = isinstance(X, str | os.PathLike)
    bare_path &= all(given is None for given in (y, groups, factors, *known.values()))
    with ExitStack() as stack:
        stack.enter_context(registered(type(m) for m in chosen if not isinstance(m, str)))
        chosen = [resolved(method) if isinstance(method, str) else method for method in chosen]
        in_workers = bare_path and all(map(_found_by_workers, chosen))
        comparison = Comparison(
            os.fspath(X) if bare_path else "arrays",
            ReadOptions(),
            chosen,
            flatten(settings or {}),
            _listed(seen_styles),
            _listed(rare_share),
            splits,
            seeds,
            redo=_listed(redo),
            dataset=None if in_workers else dataset_from(X, y, groups, factors, **known),
        )
        study = Path(out or stack.enter_context(TemporaryDirectory())).expanduser()
        header, rows = run_table(results := studies.compare(comparison, study, Workers(jobs)))
    for result in results:
        if result.error:
            warn(describe(result))
    runs = pandas.DataFrame(rows, columns=header)
    return runs.assign(error=runs["error"].map(for_caller, na_action="ignore"))


def _found_by_workers(method: str | Method) -> bool:
    if not isinstance(method, str):
        return False
    return is_built_in(named := method_named(method.partition(":")[0])) or named in SOURCES


def _listed(values: Any) -> list[Any]:
    many = isinstance(values, Iterable) and not isinstance(values, str | Method)
    return list(values) if many else [values]
