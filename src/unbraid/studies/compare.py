"""A comparison: its jobs, the checks before any starts, and carrying on after a stop."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import joblib

from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.core.files import write_json
from unbraid.core.locks import locked
from unbraid.core.progress import duration
from unbraid.core.tensors import damaged
from unbraid.data.dataset import Dataset
from unbraid.datasets.registry import BUILT_IN
from unbraid.methods.registry import method_named
from unbraid.pipeline.plan import make_plan
from unbraid.pipeline.presets import PAPER_UNSEEN_DIGITS
from unbraid.pipeline.sources import open_data
from unbraid.pipeline.supervision import batches_for
from unbraid.readers.read_options import ReadOptions
from unbraid.runs.config import RunConfig, config_from, setting_names
from unbraid.runs.fingerprint import fingerprint
from unbraid.runs.schema import STUDY_VERSION, from_saved, to_saved
from unbraid.studies import cluster, tables
from unbraid.studies.cost import training_seconds
from unbraid.studies.fairness import matched_settings, precedence
from unbraid.studies.jobs import Job, Result
from unbraid.studies.pool import results_of
from unbraid.studies.protocols import check_k, thinned, with_styles
from unbraid.studies.reuse import check_redo, reused_and_waiting, with_config


@dataclass(frozen=True)
class Comparison:
    """`methods` are names, each perhaps with settings of its own: "clear:beta=0.5:alpha=10"."""

    data: str
    read_options: ReadOptions
    methods: Sequence[str]
    settings: Mapping[str, Any]
    seen_styles: Sequence[int] = ()
    rare_shares: Sequence[float] = ()
    splits: int | None = None
    seeds: int | None = None
    max_per_class: int | None = None
    redo: Sequence[str] = ()


class Workers(NamedTuple):
    """How many runs go at once, and the address of a Ray cluster if they do not run here."""

    at_once: int | None = None
    ray: str | None = None


class _Checked(NamedTuple):
    """The jobs, each method's settings and, if it was timed, the seconds that it trains."""

    jobs: list[Job]
    fingerprint: str
    planned: dict[str, RunConfig]
    seconds: dict[str, float]


def compare(
    comparison: Comparison, study: Path, workers: Workers, tell_cost: bool = False
) -> list[Result]:
    """Carries out the jobs that have no result yet, and writes the tables and plots."""
    if workers.ray:
        cluster.check_address(workers.ray)
    checked = _checked_jobs(comparison, tell_cost)
    check_redo(comparison.redo, checked.jobs)
    if study.is_file():
        raise UnbraidError(f"{study} is a file, and a study is a folder. Choose another --out.")
    with locked(study):
        _claim(study, comparison, checked.fingerprint)
        return _carry_on(checked, study, workers, comparison.redo)


def _carry_on(
    checked: _Checked, study: Path, workers: Workers, redo: Sequence[str]
) -> list[Result]:
    jobs, _, planned, seconds = checked
    at_once = workers.at_once or (len(jobs) if workers.ray else joblib.cpu_count())
    results, waiting = reused_and_waiting(jobs, planned, study, redo)
    log.info(f"{len(jobs)} runs, {len(results)} already done, {at_once} at a time")
    if seconds and waiting:
        total = sum(seconds[job.settings["method.name"]] for job in waiting)
        log.info(
            f"Expected cost: about {duration(total)} of training at this machine's speed, or "
            f"{duration(total / min(at_once, len(waiting)))} with {at_once} at a time. Ctrl-C "
            "stops, and the same command carries on"
        )
    began = time.monotonic()
    ending = (
        cluster.results_of(waiting, study, at_once, workers.ray)
        if workers.ray
        else results_of(waiting, study, at_once)
    )
    for count, result in enumerate(ending, 1):
        results[result.job.name] = with_config(result, study)
        rounds, to_come = -(-count // at_once), -(-(len(waiting) - count) // at_once)
        left = (
            f", about {duration((time.monotonic() - began) / rounds * to_come)} left"
            if to_come
            else ""
        )
        log.info(f"{tables.describe(result)} ({len(results)} of {len(jobs)}{left})")
        for message in result.warnings:
            warn(message)
        tables.write_tables([results[job.name] for job in jobs if job.name in results], study)
    ordered = [results[job.name] for job in jobs]
    tables.write_tables(ordered, study)
    tables.write_plots(ordered, study)
    return ordered


def _checked_jobs(comparison: Comparison, timed: bool) -> _Checked:
    if not comparison.seen_styles and (comparison.rare_shares or comparison.splits):
        raise UnbraidError(
            "--splits and --rare-share go with --seen-styles. Add it, or use --seeds."
        )
    if any(not 0 <= share <= 0.5 for share in comparison.rare_shares):
        raise UnbraidError("--rare-share is a share from 0 to 0.5. For 1%, write 0.01.")
    dataset = open_data(comparison.data, comparison.read_options)
    if comparison.seen_styles:
        dataset = with_styles(dataset)
    data_print, dataset = fingerprint(dataset), thinned(dataset, comparison.max_per_class)
    if comparison.seen_styles:
        for k in comparison.seen_styles:
            check_k(dataset, k)
    chosen = _settings_by_method(comparison, dataset)
    seconds: dict[str, float] = {}
    matched: dict[str, dict[str, Any]] = {}
    planned: dict[str, RunConfig] = {}
    usual = _usual_configs(comparison, dataset, data_print)
    for written, settings in chosen.items():
        plan = make_plan(dataset, settings, data_print)
        matched[written] = matched_settings(plan.config, settings, plan.dataset, usual)
        if matched[written]:
            changes = ", ".join(f"{key}={value}" for key, value in matched[written].items())
            log.info(f"To match the other methods, {written} gets {changes}")
            plan = make_plan(dataset, matched[written] | settings, data_print)
        planned[written] = plan.config
        batches_for(plan, None)
        if (
            plan.config.method.debiasing
            and plan.config.method.debiasing.groups == "given"
            and not dataset.styles
        ):
            raise UnbraidError(
                "method.groups=given needs styles, and this data has none. Leave it out."
            )
        if timed and plan.config.method.name not in seconds:
            seconds[plan.config.method.name] = training_seconds(plan)

    data = (
        comparison.data
        if comparison.data in BUILT_IN
        else str(Path(comparison.data).expanduser().resolve())
    )
    first = plan.config.seed
    splits = range(first, first + (comparison.splits or 3)) if comparison.seen_styles else [None]
    seeds = range(first, first + (comparison.seeds or (1 if comparison.seen_styles else 3)))
    ks: list[int | None] = [*comparison.seen_styles] or [None]
    grid = product(ks, comparison.rare_shares or [0.0], splits, seeds, chosen)
    jobs = [
        Job(
            data=data,
            read_options=comparison.read_options,
            method=method,
            settings=chosen[method] | {"seed": seed},
            seen_styles=k,
            rare_share=share,
            split=split,
            max_per_class=comparison.max_per_class,
            matched=matched[method],
        )
        for k, share, split, seed, method in grid
    ]
    return _Checked(list({job.name: job for job in jobs}.values()), data_print, planned, seconds)


def _usual_configs(comparison: Comparison, dataset: Dataset, data_print: str) -> list[RunConfig]:
    """Of the methods without their variants' settings, in order of precedence."""
    names = sorted({written.partition(":")[0] for written in comparison.methods}, key=precedence)
    if len(names) < 2:
        return []
    bare = _settings_by_method(replace(comparison, methods=names), dataset)
    return [make_plan(dataset, bare[name], data_print).config for name in names]


def _settings_by_method(comparison: Comparison, dataset: Dataset) -> dict[str, dict[str, Any]]:
    """A shared method setting goes to every method that has it."""
    if not comparison.methods:
        raise UnbraidError("--methods is empty. Give names such as plain,clear-debiased.")
    settings = from_saved("settings", comparison.settings)
    chosen, unused = {}, settings
    for written in comparison.methods:
        name, *pieces = written.split(":")
        method = method_named(name)
        known = setting_names(method)
        shared = {key: value for key, value in settings.items() if key in known}
        unused = {key: value for key, value in unused.items() if key not in known}
        paper = comparison.seen_styles and dataset.restyle and shared.get("preset") == "paper"
        if paper and method.decodes and "training.steps" not in shared:
            shared = {
                key: value for key, value in PAPER_UNSEEN_DIGITS.items() if key in known
            } | shared
        if paper:
            shared = {"data.max_train": None} | shared
        if malformed := [piece for piece in pieces if "=" not in piece]:
            raise UnbraidError(
                f"Cannot read {some_of(malformed)} in --methods. Write NAME:KEY=VALUE."
            )
        own = {
            key if "." in key else f"method.{key}": value
            for key, value in (piece.split("=", 1) for piece in pieces)
        }
        chosen[written] = shared | from_saved("settings", own) | {"method.name": name}
    config_from(unused | {"method.name": name})  # refuses a setting that no method has
    return chosen


def _claim(study: Path, comparison: Comparison, data_print: str) -> None:
    """A study's folder serves one data set and one set of shared settings."""
    record = study / "study.json"
    shared = {
        key: str(value) for key, value in comparison.settings.items() if key != "training.device"
    }
    identity = {"fingerprint": data_print, "settings": to_saved("settings", shared)}
    if record.exists():
        with damaged(record):
            saved = json.loads(record.read_bytes())
            if saved["format_version"] > STUDY_VERSION:
                raise UnbraidError(
                    f"{study} has the format version {saved['format_version']}. Upgrade unbraid."
                )
            if differing := [key for key in identity if saved[key] != identity[key]]:
                what = "settings" if differing == ["settings"] else "data"
                raise UnbraidError(
                    f"{study} holds a study with other {what}. Repeat its command, or choose "
                    "another --out."
                )
    elif any((study / name).exists() for name in tables.OWN_NAMES):
        raise UnbraidError(f"{study} holds files that a study would replace. Choose another --out.")
    else:
        about = {"format": "unbraid study", "format_version": STUDY_VERSION}
        write_json(record, about | {"data": Path(comparison.data).name} | identity)
