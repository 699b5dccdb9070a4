"""The commands that study data, codes or methods, with no run to start from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer
from typer import Context

from unbraid.cli import options
from unbraid.cli.options import argument, flag
from unbraid.cli.outputs import check_output
from unbraid.cli.shared_flags import FIT, READ, takes
from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.readers.read_options import ReadOptions

_UNSEEN = "each class trains in some styles, and is tested in the others"


@takes(*READ)
def audit(
    context: Context,
    data: options.Data,
    out: Path = flag("DIR", "Gets audit.html and audit.json."),
    prediction: list[str] = flag("COL", "A model's classes or probabilities; repeatable.", []),
    suspect: list[str] = flag("COL", "A column that this model may lean on; repeatable.", []),
    overwrite: options.Replace = False,
    dry_run: options.DryRun = False,
    *,
    settings: dict[str, Any],
    read_options: ReadOptions,
) -> None:
    """Check whether the label is confounded with a style, or a model leans on a column."""
    if dry_run and (prediction or suspect):
        from unbraid.sources.prediction_tables import read_predictions

        print(read_predictions(Path(data).expanduser(), prediction, suspect, read_options).account)
        return
    if dry_run:
        options.print_dry_run(data, read_options, settings, "none: an audit trains nothing")
        return
    for name in ("audit.html", "audit.json"):
        check_output(out / name, [".html", ".json"], overwrite, data)
    if prediction or suspect:
        _audit_model(context, data, out, prediction, suspect, settings, read_options)
        return
    from unbraid.report.audit_page import write_audit
    from unbraid.report.findings import audit_lines
    from unbraid.scoring.audit import audit_data
    from unbraid.sources.opening import open_data

    dataset = open_data(data, read_options, need_labels=False)
    findings = audit_data(dataset, settings)
    page = write_audit(findings, dataset, settings, options.command_of(context), out)
    print(*audit_lines(findings), f"Page: {page}", sep="\n")


def _audit_model(
    context: Context,
    data: str,
    out: Path,
    predicted: list[str],
    suspected: list[str],
    settings: dict[str, Any],
    read_options: ReadOptions,
) -> None:
    from unbraid.report.model_audit_page import model_audit_lines, write_model_audit
    from unbraid.sites.leaning.auditing import audit_model
    from unbraid.sources.prediction_tables import read_predictions

    table = read_predictions(Path(data).expanduser(), predicted, suspected, read_options)
    found = audit_model(table.predictions, table.suspects, table.subjects)
    if not table.suspects:
        from unbraid.scoring.slice_search import with_slices
        from unbraid.sources.opening import open_data

        # As covariates, the predictions are no features.
        dataset = open_data(data, replace(read_options, covariates=tuple(table.predicted)))
        known = table.predictions, table.subjects
        found = with_slices(found, *known, dataset.only(table.rows), settings)
    page = write_model_audit(found, data, table.columns, options.command_of(context), out)
    print(*model_audit_lines(found), f"Page: {page}", sep="\n")


def score(
    file: Path = argument("FILE.npz", "Holds `code` (N, D) and `factors` (N, K)."),
    as_json: options.AsJson = False,
    seed: int = flag("N", "Of the points drawn.", 0, min=0),
) -> None:
    """Score anyone's codes against the true factors."""
    from unbraid.metrics.suite import score_factors
    from unbraid.readers.npz import Npz

    archive = Npz(file)
    if lacking := [key for key in ("code", "factors") if key not in archive]:
        remedy = "For labels without factors, use evaluate." if "y" in archive else "Save both."
        raise UnbraidError(
            f"The factor metrics need `code` and `factors`, but {file} lacks {some_of(lacking)} "
            f"and holds {some_of(archive.keys) or 'nothing'}. {remedy}"
        )
    found = score_factors(archive["code"], archive["factors"], seed)
    for reason in found.missing:
        warn(reason)
    options.print_scores(found.scores, as_json)


@takes("sequence", *READ, *FIT)
def compare(
    data: options.Data,
    methods: str = flag("A,B", "Each NAME or FILE.py:Class, then any :KEY=VALUE."),
    out: Path = flag("DIR", "Repeat the command to carry a study on."),
    seen_styles: str | None = options.SEEN_STYLES,
    rare_share: str | None = flag("P", "Share of training samples from the other styles.", None),
    splits: int | None = flag("N", "Draws of the seen styles; 3 by default.", None, min=1),
    seeds: int | None = flag("N", "By default 3, or 1 with --seen-styles.", None, min=1),
    redo: list[str] | None = options.REDO,
    jobs: int | None = options.JOBS,
    ray: str | None = options.RAY,
    dry_run: options.DryRun = False,
    *,
    settings: dict[str, Any],
    read_options: ReadOptions,
) -> None:
    """Compare methods over seeds, or on unseen combinations of class and style."""
    if dry_run:
        _dry_run(data, read_options, settings, _UNSEEN * bool(seen_styles))
        return
    from unbraid.studies import compare as study
    from unbraid.studies.planning import Comparison
    from unbraid.studies.tables import markdown

    names = options.listed(methods, str, "--methods")
    ks = options.listed(seen_styles, int, "--seen-styles")
    shares = options.listed(rare_share, float, "--rare-share")
    comparison = Comparison(
        data, read_options, names, settings, ks, shares, splits, seeds, redo=redo or ()
    )
    with _resumable():
        results = study.compare(comparison, out, study.Workers(jobs, ray))
    print(markdown(results), end="")
    log.info(f"Tables and plots are in {out}")
    _end(sum(result.error is not None for result in results))


@takes("method", "seed", *READ, *FIT)
def validate(
    data: options.Data,
    out: Path = flag("DIR", "Gets validation.html and validation.csv. Repeat to carry on."),
    jobs: int | None = options.JOBS,
    ray: str | None = options.RAY,
    dry_run: options.DryRun = False,
    *,
    settings: dict[str, Any],
    read_options: ReadOptions,
) -> None:
    """Leave out one site at a time, beside a linear model with and without ComBat."""
    if dry_run:
        _dry_run(data, read_options, settings, "each site in turn is held out")
        return
    from unbraid.studies import validation
    from unbraid.studies.compare import Workers

    with _resumable():
        found = validation.validate(data, read_options, settings, out, Workers(jobs, ray))
    print(found.table, "", *found.lines, f"Page: {out / 'validation.html'}", sep="\n")
    _end(found.failed)


@takes("label", "style", *FIT)
def reproduce(
    name: str = argument("NAME", "One of `unbraid list experiments`."),
    out: Path = flag("DIR", "Experiments in one folder share their runs."),
    data: str | None = flag("DATA", "Another of the paper's sets, or your own.", None, "--data"),
    seeds: int | None = flag("N", "Seeds, or splits, of each model.", None, min=1),
    seen_styles: str | None = options.SEEN_STYLES,
    redo: list[str] | None = options.REDO,
    jobs: int | None = options.JOBS,
    ray: str | None = options.RAY,
    dry_run: options.DryRun = False,
    *,
    settings: dict[str, Any],
    read_options: ReadOptions,
) -> None:
    """Run an experiment of the CLEAR or the SW-VAE paper, with its numbers beside ours."""
    from unbraid.studies import reproduce as experiments
    from unbraid.studies.compare import Workers

    ks = tuple(options.listed(seen_styles, int, "--seen-styles"))
    request = experiments.Request(name, settings, data, read_options, seeds, ks, tuple(redo or ()))
    if dry_run:
        experiment, names = experiments.planned(request)
        for one in names:
            _dry_run(one, read_options, settings, _UNSEEN * experiment.unseen)
        return
    failed = 0
    with _resumable():
        for done in experiments.reproduce(request, out, Workers(jobs, ray)):
            print(done.page, *done.files, sep="\n")
            failed += done.failed
    _end(failed)


def _dry_run(data: str, read_options: ReadOptions, settings: dict[str, Any], split: str) -> None:
    """Describes a study's data. Its other settings may each belong to only some of its methods."""
    of_data = {key: value for key, value in settings.items() if key.startswith(("data.", "seed"))}
    options.print_dry_run(data, read_options, of_data, split)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("Stopped. Repeat the command to carry on.")
        raise


def _end(failed: int) -> None:
    if failed:
        log.info(f"{failed} of the runs failed. Repeat the command to try them again.")
        raise typer.Exit(1)
