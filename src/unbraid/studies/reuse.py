"""Which of a study's saved runs still serve, and telling the user so."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.methods.registry import code_digest, method_named
from unbraid.studies.jobs import Job, Result
from unbraid.studies.pool import saved_result


def check_redo(redo: Sequence[str], jobs: Sequence[Job]) -> None:
    """Each must be a method as it was written, or the name that its variants share."""
    known = dict.fromkeys(name for job in jobs for name in _names(job))
    for name in redo:
        if name not in known:
            raise UnbraidError(f"There is no method {name!r} to redo. {suggestion(name, known)}")


def _names(job: Job) -> tuple[str, str]:
    return job.method, job.settings["method.name"]


def reused_and_waiting(
    jobs: Sequence[Job], study: Path, redo: Sequence[str]
) -> tuple[dict[str, Result], list[Job]]:
    """The results that stand, by their job's name, and the jobs that are still to be done."""
    reused, waiting = {}, []
    for job in jobs:
        result, change = saved_result(job, study), _change(job, study)
        again = bool(set(_names(job)) & set(redo))
        if again or not result or result.error:
            # What is left of a run must not be carried on by other code, or with other settings.
            waiting.append(job.model_copy(update={"afresh": again or bool(change)}))
        elif change:
            said = (
                f"Saved runs of {job.method} are shown, but {change}. To train them again, add "
                f"--redo {job.method}."
            )
            warn(said)
            reused[job.name] = result.model_copy(update={"warnings": [*result.warnings, said]})
        else:
            reused[job.name] = result
    for method, count in Counter(result.job.method for result in reused.values()).items():
        log.info(f"Reusing {count} saved run(s) of {method}. --redo {method} trains them again")
    return {name: with_config(result, study) for name, result in reused.items()}, waiting


def with_config(result: Result, study: Path) -> Result:
    """The result with the settings that its run really had, if the run is still there."""
    with suppress(UnbraidError):
        config = result.job.folder(study).read_start()[0]
        return result.model_copy(update={"config": config.dotted()})
    return result


def _change(job: Job, study: Path) -> str | None:
    """How the job's saved run differs from the one that would be trained now."""
    folder = job.folder(study)
    if folder.replacement.holds_run and not job.result_file(study).exists():  # a stopped --redo
        folder = folder.replacement
    if digest := code_digest(method_named(job.settings["method.name"])):
        if not folder.method_code:
            return "they have no record of the code that trained them"
        if folder.method_code != digest:
            return "its code has changed since they were trained"
    if not folder.holds_run:
        return None
    try:
        saved = folder.read_start()[0].dotted()
    except UnbraidError:
        return "their settings can no longer be read"
    if unlike := [key for key, value in job.matched.items() if saved[key] != value]:
        return f"they were trained with other values of {some_of(unlike)} than the other methods"
    return None
