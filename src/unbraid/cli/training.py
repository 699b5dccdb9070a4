"""The commands that train one model."""

import logging
from itertools import count
from pathlib import Path
from typing import Any

from unbraid.cli import options
from unbraid.cli.options import flag
from unbraid.cli.outputs import protect_inputs
from unbraid.cli.shared_flags import FIT, READ, takes
from unbraid.core.errors import UnbraidError, log, warn
from unbraid.core.processes import is_first
from unbraid.readers.read_options import ReadOptions

_OVERWRITE = flag(None, "Replace the run there, once the new one is whole.", False, "--overwrite")
_RESUME = flag(None, "Go on from the run's last checkpoint.", False, "--resume")
_DEMO = {"training.steps": 1500, "drawing.steps": 2400}


def demo(
    out: Path | None = flag("RUN", "By default a new folder in runs/.", None),
    resume: bool = _RESUME,
    overwrite: bool = _OVERWRITE,
    dry_run: options.DryRun = False,
) -> None:
    """Train on 5,000 styled digits in a few minutes, with no download."""
    if dry_run:
        options.print_dry_run("demo-digits", ReadOptions(), {})
        return
    from unbraid.runs.folder import RunFolder
    from unbraid.runs.resuming import resumes

    out = out or _demo_folder(latest=resume or overwrite)
    # A demo that has begun keeps its own settings, which may be another release's.
    begun = resumes(RunFolder(out), resume)
    _train("demo-digits", None, {} if begun else dict(_DEMO), out, resume, overwrite)


def _demo_folder(latest: bool) -> Path:
    def numbered(number: int) -> Path:
        return Path("runs") / ("demo" if number <= 1 else f"demo-{number}")

    return numbered(next(number for number in count(1) if not numbered(number).exists()) - latest)


@takes("method", "seed", "sequence", *READ, *FIT)
def train_command(
    data: options.Data,
    out: Path = flag("RUN", "The folder to write."),
    resume: bool = _RESUME,
    overwrite: bool = _OVERWRITE,
    dry_run: options.DryRun = False,
    *,
    settings: dict[str, Any],
    read_options: ReadOptions,
) -> None:
    """Train a model, score it and write its report."""
    if method := settings.get("method.name"):
        from unbraid.methods.importing import resolved

        settings["method.name"] = resolved(str(method))
    if dry_run:
        options.print_dry_run(data, read_options, settings)
    else:
        _train(data, read_options, settings, out, resume, overwrite)


def _train(
    data: str,
    read_options: ReadOptions | None,
    settings: dict[str, Any],
    out: Path,
    resume: bool,
    overwrite: bool,
) -> None:
    from unbraid.core.processes import joined
    from unbraid.runs.folder import RunFolder
    from unbraid.runs.locking import claimed
    from unbraid.train import train
    from unbraid.training.divergence import Diverged

    folder = RunFolder(out)
    for file in (*folder.own_files, *folder.replacement.own_files):
        protect_inputs(file, *(read_options or ReadOptions()).files(data))
    try:
        with joined(), claimed(folder, resume, overwrite) as target:
            if not is_first():
                log.setLevel(logging.ERROR)
            if (found := train(data, read_options, settings, target, resume)) is None:
                return
    except Diverged as error:
        kept = " The earlier run is untouched." * folder.replacement.holds_run
        raise UnbraidError(f"{error} Pass --overwrite when you do.{kept}") from error
    except KeyboardInterrupt:
        how = "--resume in place of --overwrite" if overwrite else "--resume"
        log.info(f"Stopped. Repeat the command with {how} to go on from the last checkpoint.")
        raise
    for reason in found.missing:
        warn(reason)
    options.print_scores(found.scores)
    print(f"Report: {folder.report}")
