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
from unbraid.pipeline.matching import default_method
from unbraid.pipeline.photographs import with_backbone
from unbraid.pipeline.sources import open_data
from unbraid.readers.read_options import ReadOptions
from unbraid.report.pages import embedded, render
from unbraid.studies import tables
from unbraid.studies.compare import Workers, compare
from unbraid.studies.jobs import Result
from unbraid.studies.planning import Comparison
from unbraid.studies.protocols import with_sites

MODELS = {"unbraid": "unbraid", "logistic": "logistic regression", "combat": "after ComBat"}
_MAX_SITES = 100


class Validation(NamedTuple):
    """The table as Markdown, the finding in sentences, and how many runs failed."""

    table: str
    lines: list[str]
    failed: int


def validate(
    data: str, options: ReadOptions, settings: Dotted, out: Path, workers: Workers
) -> Validation:
    """Trains a run without each site, and writes validation.csv and validation.html."""
    dataset = with_sites(open_data(data, options))
    settings = dict(with_backbone(dataset, settings, to_train=True))
    method = settings.pop("method.name", default_method(dataset))
    sites = _testable_sites(dataset)
    comparison = Comparison(data, options, [method], settings, seeds=1, left_out=sites)
    results = compare(comparison, out, workers)
    done = [result for result in results if not result.error]
    rows: list[list[Any]] = [
        [job.left_out, int(scores["samples"]), int(scores["classes"]), *map(scores.get, MODELS)]
        for job, scores in ((result.job, result.scores) for result in done)
    ]
    write_csv(out / "validation.csv", ["site", "samples", "classes", *MODELS], rows)
    lines = _finding(done) + [tables.describe(result) for result in results if result.error]
    scores = {name: [result.scores[key] for result in done] for key, name in MODELS.items()}
    chart = done and embedded("svg+xml", charts.by_site([row[0] for row in rows], scores))
    page = render("validation.html", source=Path(data).name, lines=lines, rows=rows, chart=chart)
    write_text(out / "validation.html", page)
    body = [[tables.as_text(r[0]), *map(str, r[1:3]), *(f"{v:.3f}" for v in r[3:])] for r in rows]
    table = tables.as_markdown([["site", "samples", "classes", *MODELS.values()], *body])
    return Validation(table, lines, len(results) - len(done))


def _testable_sites(dataset: Dataset) -> list[str]:
    """Those without which training still has two classes, and one of the site's own."""
    assert dataset.labels is not None and dataset.styles is not None
    y, sites = dataset.labels.numbers[dataset.rows], dataset.styles[dataset.rows]
    if not 2 <= len(sites.present) <= _MAX_SITES:
        raise UnbraidError(
            f"validate trains once for each site, and takes 2 to {_MAX_SITES} of them, but there "
            f"are {len(sites.present):,}. Check the column that --site names."
        )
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


def _finding(results: Sequence[Result]) -> list[str]:
    """A site with one class has no balanced accuracy, and stays out of the means."""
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
        lead = 100 * (ours - best)
        margin = stats.t.ppf(0.975, len(lead) - 1) * stats.sem(lead)
        clear = "is clear" if abs(lead.mean()) > margin else "could be chance"
        lines.append(
            f"Against the better of those, {name}, unbraid's lead is {lead.mean():+.1f} ± "
            f"{margin:.1f} points (95% interval over the sites). That difference {clear}."
        )
    if single := len(results) - len(mixed):
        lines.append(f"{single} of the sites have only one class, and are not in these means.")
    return lines
