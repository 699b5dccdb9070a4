"""Which of a study's saved runs still serve, and telling the user so."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from unbraid.core.errors import UnbraidError, log, some_of, suggestion, warn
from unbraid.methods.registry import code_digest
from unbraid.planning.config import RunConfig
from unbraid.planning.photographs import AUTO
from unbraid.runs.folder import RunFolder
from unbraid.studies.fairness import unlike_settings
from unbraid.studies.jobs import Job, Result
from unbraid.studies.pool import saved_result


def check_redo(redo: Sequence[str], jobs: Sequence[Job]) -> None:
    """Refuses a name that is neither a method as written, nor the one that its variants share."""
    known = dict.fromkeys(name for job in jobs for name in _names(job))
    for name in redo:
        if name not in known:
            raise UnbraidError(f"There is no method {name!r} to redo. {suggestion(name, known)}")


def _names(job: Job) -> tuple[str, str]:
    return job.method, job.settings["method.name"]


def reused_and_waiting(
    jobs: Sequence[Job], planned: Mapping[str, RunConfig], study: Path, redo: Sequence[str]
) -> tuple[dict[str, Result], list[Job]]:
    """Gives the results that stand, by their job's name, and the jobs that are still to be done."""
    reused, waiting = {}, []
    for job in jobs:
        result, folder = saved_result(job, study), job.folder(study)
        if (not result or result.error) and folder.replacement.holds_run:  # a --redo that stopped
            folder = folder.replacement
        again = bool(set(_names(job)) & set(redo))
        change = _change(folder, planned[job.method], job.settings.get("data.backbone") == AUTO)
        if again or not result or result.error:
            # What is left of a run must not be carried on by other code, or with other settings.
            waiting.append(job.model_copy(update={"afresh": again or bool(change)}))
        elif change:
            said = (
                f"Saved runs of {job.method} are shown, but {change}. To train them again, add "
                f"--redo {job.method!r}."
            )
            warn(said)
            reused[job.name] = result.model_copy(update={"warnings": [*result.warnings, said]})
        else:
            reused[job.name] = result
    for method, count in Counter(result.job.method for result in reused.values()).items():
        log.info(f"Reusing {count} saved run(s) of {method}. --redo {method!r} trains them again")
    return {name: with_config(result, study) for name, result in reused.items()}, waiting


def with_config(result: Result, study: Path) -> Result:
    """Gives the result with the settings that its run really had, if the run is still there."""
    with suppress(UnbraidError):
        config = result.job.folder(study).read_start()[0]
        return result.model_copy(update={"config": config.dotted()})
    return result


def _change(folder: RunFolder, planned: RunConfig, chooses: bool) -> str | None:
    """Says how a saved run, which `chooses` its encoder or not, differs from a new one."""
    if digest := code_digest(type(planned.method)):
        if not folder.method_code:
            return "they have no record of the code that trained them"
        if folder.method_code != digest:
            return "its code has changed since they were trained"
    if not folder.holds_run:
        return None
    try:
        saved = folder.read_start()[0]
    except UnbraidError:
        return "their settings can no longer be read"
    chose_otherwise = chooses and saved.data.backbone != planned.data.backbone
    unlike = [] if chose_otherwise else unlike_settings(saved, planned)
    return f"they have other values of {some_of(unlike)} than new runs would" if unlike else None
