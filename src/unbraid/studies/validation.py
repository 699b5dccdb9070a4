"""Leaving out one site at a time, to learn how a model will do at the next one."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.core.files import write_csv, write_text
from unbraid.data.dataset import Dataset
from unbraid.figures import charts
from unbraid.modalities.base import Dotted
from unbraid.planning.method_choice import default_method
from unbraid.planning.photographs import with_backbone
from unbraid.readers.read_options import ReadOptions
from unbraid.report.pages import embedded, render
from unbraid.sources.opening import open_data
from unbraid.studies import tables
from unbraid.studies.compare import Workers, compare
from unbraid.studies.jobs import Result
from unbraid.studies.planning import Comparison
from unbraid.studies.protocols import with_sites

MODELS = {"unbraid": "unbraid", "logistic": "logistic regression", "combat": "after ComBat"}
REGRESSORS = {"unbraid": "unbraid", "ridge": "ridge regression", "combat": "after ComBat"}
_MAX_SITES = 100
_ENDS, _AUC = ("low", "high"), ("auc", "auc_low", "auc_high")


class Validation(NamedTuple):
    """A validation's table as Markdown, its finding in sentences, and how many runs failed.

    `header` and `rows` are those of validation.csv.
    """

    table: str
    lines: list[str]
    failed: int
    header: list[str]
    rows: list[list[Any]]


class _Summary(NamedTuple):
    """A row for each site, with the `counts`, the `models`' scores by the `measure`, and `more`."""

    measure: str
    counts: tuple[str, ...]
    models: dict[str, str]
    rows: list[list[Any]]
    lines: list[str]
    more: tuple[str, ...]

    def shown(self) -> list[list[str]]:
        """Gives the header and each site's cells, as the command and the page show them."""
        is_error = "auc" not in self.more
        last = "unbraid's R²" if is_error else "unbraid's AUC"
        shown = [["site", *self.counts, *self.models.values(), last]]
        for site, *values in self.rows:
            row = dict(zip([*self.counts, *self.models, *self.more], values, strict=True))
            peers = (_figure(row[key]) for key in list(self.models)[1:])
            ours = _figure(row["unbraid"], row["low"], row["high"])
            more = ["unbraid_r2"] if is_error else _AUC
            counts = (f"{row[key]:,}" for key in self.counts)
            shown.append([site, *counts, ours, *peers, _figure(*(row[key] for key in more))])
        return shown


def _figure(value: float | None, low: float | None = None, high: float | None = None) -> str:
    if value is None:
        return ""
    return f"{value:.3f}" if low is None else f"{value:.3f} ({low:.3f} to {high:.3f})"


def validate(
    data: str,
    options: ReadOptions,
    settings: Dotted,
    out: Path,
    workers: Workers,
    given: Dataset | None = None,
) -> Validation:
    """Trains a run without each site, and writes validation.csv and validation.html.

    A data set that is `given` takes the place of reading `data`.
    """
    dataset = with_sites(given or open_data(data, options))
    asked, settings = settings, dict(with_backbone(dataset, settings, to_train=True))
    method = settings.pop("method.name", default_method(dataset, settings))
    if "network.kind" in settings.keys() - asked.keys():  # a study is known by the user's settings
        method += f":network.kind={settings.pop('network.kind')}"
    sites = _testable_sites(dataset)
    comparison = Comparison(
        data, options, [method], settings, seeds=1, dataset=given, left_out=sites
    )
    results = compare(comparison, out, workers)
    done = [result for result in results if not result.error]
    summary = (_of_classes if dataset.targets is None else _of_numbers)(done)
    header, rows = ["site", *summary.counts, *summary.models, *summary.more], summary.rows
    write_csv(out / "validation.csv", header, rows)
    lines = summary.lines + [tables.describe(result) for result in results if result.error]
    scores = {name: [r.scores[key] for r in done] for key, name in summary.models.items()}
    chart = done and charts.by_site([row[0] for row in rows], scores, summary.measure)
    chart_url = chart and embedded("svg+xml", chart)
    shown = {"source": Path(data).name, "lines": lines, "chart": chart_url}
    head, *body = cells = summary.shown()
    page = render("validation.html", summary=summary, cells=cells, **shown)
    write_text(out / "validation.html", page)
    table = tables.as_markdown([head, *([tables.as_text(site), *rest] for site, *rest in body)])
    return Validation(table, lines, len(results) - len(done), header, rows)


def _testable_sites(dataset: Dataset) -> list[str]:
    """Lists the sites without which training still has two classes, and one of the site's own."""
    assert dataset.labels is not None and dataset.styles is not None
    y, sites = dataset.labels.numbers[dataset.rows], dataset.styles[dataset.rows]
    if not 2 <= len(sites.present) <= _MAX_SITES:
        raise UnbraidError(
            f"validate trains once for each site, and takes 2 to {_MAX_SITES} of them, but there "
            f"are {len(sites.present):,}. Check the column that --site names."
        )
    if dataset.targets is not None:
        return list(sites.present)
    testable = []
    for name in sites.present:
        here = sites.numbers == sites.names.index(name)
        if len(others := set(y[~here])) > 1 and others & set(y[here]):
            testable.append(name)
    if not testable:
        raise UnbraidError("No site's classes occur at the others, so none can be left out.")
    if rest := [name for name in sites.present if name not in testable]:
        warn(f"{some_of(rest)} cannot be left out, since the other sites lack the classes.")
    return testable


def _of_classes(results: Sequence[Result]) -> _Summary:
    counts, more, rows = ("samples", "classes"), (*_ENDS, *_AUC), list[list[Any]]()
    for result in results:
        sizes = (int(result.scores[key]) for key in counts)
        rows.append([result.job.left_out, *sizes, *map(result.scores.get, (*MODELS, *more))])
    return _Summary("balanced accuracy", counts, MODELS, rows, _finding(results), more)


def _of_numbers(results: Sequence[Result]) -> _Summary:
    rows: list[list[Any]] = []
    for job, scores in ((result.job, result.scores) for result in results):
        variance = scores["variance"]
        r2 = (1 - scores[f"{key}_mse"] / variance if variance else None for key in REGRESSORS)
        rows.append([job.left_out, int(scores["samples"]), *map(scores.get, REGRESSORS), *r2])
        rows[-1] += map(scores.get, _ENDS)
    more, lines = (
        (*(f"{key}_r2" for key in REGRESSORS), *_ENDS),
        _errors(results) if results else [],
    )
    return _Summary("mean absolute error", ("samples",), REGRESSORS, rows, lines, more)


def _errors(results: Sequence[Result]) -> list[str]:
    shared = set.intersection(*(set(result.scores) for result in results))
    each = {key: np.array([result.scores[key] for result in results]) for key in shared}
    weights = each["samples"] / each["samples"].sum()
    variance = weights @ (each["variance"] + (each["mean"] - weights @ each["mean"]) ** 2) or np.nan
    ours, plain, combat = (
        f"{weights @ each[key]:.3g} (R² {1 - weights @ each[f'{key}_mse'] / variance:.2f})"
        for key in REGRESSORS
    )
    lines = [
        f"At sites that it has not seen, unbraid's mean absolute error over all samples is {ours}. "
        f"That of ridge regression is {plain}, and after ComBat {combat}."
    ]
    if len(results) > 2:
        best = min(("ridge", "combat"), key=lambda key: each[key].sum())
        name = "ridge regression" if best == "ridge" else "ComBat"
        lines.append(_lead(name, each[best] - each["unbraid"], ".3g", ""))
    return lines


def _lead(name: str, lead: np.ndarray, digits: str, unit: str) -> str:
    margin = stats.t.ppf(0.975, len(lead) - 1) * stats.sem(lead)
    clear = "is clear" if abs(lead.mean()) > margin else "could be chance"
    return (
        f"Against the better of those, {name}, unbraid's lead is {lead.mean():+{digits}} ± "
        f"{margin:{digits}}{unit} (the mean over the sites, with its 95% interval). "
        f"That difference {clear}."
    )


def _finding(results: Sequence[Result]) -> list[str]:
    """Sums up the balanced accuracies. A site with one class has none, and is in no mean."""
    mixed = [result for result in results if result.scores["classes"] > 1] or results
    if not mixed:
        return []
    ours, plain, combat = (np.array([r.scores[key] for r in mixed]) for key in MODELS)
    worst = mixed[int(ours.argmin())].job.left_out
    lines = [
        f"At a site that it has not seen, unbraid's balanced accuracy averages {fmean(ours):.1%}, "
        f"from {ours.min():.1%} at {worst!r} to {ours.max():.1%}. Logistic regression averages "
        f"{fmean(plain):.1%}, and {fmean(combat):.1%} after ComBat."
    ]
    if len(mixed) > 2:
        is_plain = plain.sum() >= combat.sum()
        name, best = ("logistic regression", plain) if is_plain else ("ComBat", combat)
        lines.append(_lead(name, 100 * (ours - best), ".1f", " points"))
    if single := len(results) - len(mixed):
        lines.append(f"{single} of the sites have only one class, and are not in these means.")
    return lines
