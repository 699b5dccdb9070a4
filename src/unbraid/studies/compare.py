"""Running a comparison in a study's folder, and carrying on after a stop."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from unbraid.core.errors import UnbraidError, log, warn
from unbraid.core.files import damaged, write_json
from unbraid.core.locks import locked
from unbraid.core.progress import duration
from unbraid.core.threads import allowed_cores
from unbraid.runs.schema import STUDY_VERSION, to_saved
from unbraid.studies import cluster, tables
from unbraid.studies.jobs import Result
from unbraid.studies.planning import Comparison, StudyPlan, plan_study
from unbraid.studies.pool import results_here, results_of
from unbraid.studies.reuse import check_redo, reused_and_waiting, with_config


class Workers(NamedTuple):
    """A choice of how many runs go at once, and of a Ray cluster if they do not run here."""

    at_once: int | None = None
    ray: str | None = None


def compare(
    comparison: Comparison, study: Path, workers: Workers, tell_cost: bool = False
) -> list[Result]:
    """Carries out the jobs that have no result yet, and writes the tables and plots."""
    if workers.ray:
        cluster.check_address(workers.ray)
    plan = plan_study(comparison, tell_cost)
    check_redo(comparison.redo, plan.jobs)
    if study.is_file():
        raise UnbraidError(f"{study} is a file, and a study is a folder. Choose another --out.")
    with locked(study):
        _claim(study, comparison, plan.fingerprint)
        return _carry_on(comparison, plan, study, workers)


def _carry_on(
    comparison: Comparison, plan: StudyPlan, study: Path, workers: Workers
) -> list[Result]:
    jobs, _, planned, seconds = plan
    at_once = workers.at_once or (len(jobs) if workers.ray else allowed_cores())
    at_once = 1 if comparison.dataset else at_once
    results, waiting = reused_and_waiting(jobs, planned, study, comparison.redo)
    log.info(f"{len(jobs)} runs, {len(results)} already done, {at_once} at a time")
    if seconds and waiting:
        total = sum(seconds[job.settings["method.name"]] for job in waiting)
        log.info(
            f"Expected cost: about {duration(total)} of training at this machine's speed, or "
            f"{duration(total / min(at_once, len(waiting)))} with {at_once} at a time. Ctrl-C "
            "stops, and the same command carries on"
        )
    began = time.monotonic()
    if comparison.dataset:
        ending = results_here(waiting, study, comparison.dataset)
    elif workers.ray:
        ending = cluster.results_of(waiting, study, at_once, workers.ray)
    else:
        ending = results_of(waiting, study, at_once)
    for count, result in enumerate(ending, 1):
        results[result.job.name] = with_config(result, study)
        rounds, to_come = -(-count // at_once), -(-(len(waiting) - count) // at_once)
        left = f", about {duration((time.monotonic() - began) / rounds * to_come)} left"
        log.info(f"{tables.describe(result)} ({len(results)} of {len(jobs)}{left * bool(to_come)})")
        for message in result.warnings:
            warn(message)
        if not comparison.left_out:
            tables.write_tables([results[job.name] for job in jobs if job.name in results], study)
    ordered = [results[job.name] for job in jobs]
    if not comparison.left_out:  # `validate` writes a table of its own
        tables.write_tables(ordered, study)
        tables.write_plots(ordered, study)
    return ordered


def _claim(study: Path, comparison: Comparison, data_print: str) -> None:
    """Claims a study's folder, which serves one data set and one set of shared settings."""
    record = study / "study.json"
    shared = {k: str(v) for k, v in comparison.settings.items() if k != "training.device"}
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
