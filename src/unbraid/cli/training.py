"""The commands that train one model."""

import logging
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from unbraid.cli import options
from unbraid.cli.outputs import protect_inputs
from unbraid.core.errors import UnbraidError, log, warn

if TYPE_CHECKING:
    from unbraid.readers.read_options import ReadOptions

Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the run there, once the new one is complete.")
]
Resume = Annotated[bool, Option("--resume", help="Go on from the run's last checkpoint.")]
_DEMO = {"method.name": "clear", "training.steps": 1200}


def demo(
    out: Annotated[
        Path | None, Option(metavar="RUN", help="By default a new folder in runs/.")
    ] = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Train on 5,000 styled digits in about a minute, with no download."""
    out = out or _demo_folder(latest=resume or overwrite)
    _train("demo-digits", None, _DEMO, out, resume, overwrite)


def _demo_folder(latest: bool) -> Path:
    def numbered(number: int) -> Path:
        return Path("runs") / ("demo" if number <= 1 else f"demo-{number}")

    return numbered(next(number for number in count(1) if not numbered(number).exists()) - latest)


@options.reads_tables
def train_command(
    data: options.Data,
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write.")],
    method: Annotated[
        str | None, Option(metavar="NAME", help="By default, the best for this data.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Of the split, weights and batches; 0 by default.")
    ] = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    label: options.Label = None,
    inputs: options.Inputs = None,
    style: options.Style = None,
    exclude_class: options.Excluded = None,
    backbone: options.Backbone = None,
    skip_unreadable: options.Skip = False,
    preset: options.Preset = None,
    steps: options.Steps = None,
    device: options.Device = None,
    config: options.Config = None,
    assignments: options.Set = None,
    *,
    file_options: options.FileOptions,
) -> None:
    """Train a model, score it and write its report."""
    flags = {"method.name": method, "seed": seed} | options.fit_flags(
        preset, steps, device, skip_unreadable, backbone
    )
    settings = options.dotted_settings(config, assignments, flags)
    _train(
        data,
        options.read_options(file_options, label, inputs, style, exclude_class),
        settings,
        out,
        resume,
        overwrite,
    )


def _train(
    data: str,
    read_options: "ReadOptions | None",
    settings: dict[str, Any],
    out: Path,
    resume: bool,
    overwrite: bool,
) -> None:
    from unbraid.runs.claiming import claimed
    from unbraid.runs.folder import RunFolder
    from unbraid.train import train
    from unbraid.training import distributed
    from unbraid.training.divergence import Diverged

    folder = RunFolder(out)
    for file in (*folder.own_files, *folder.replacement.own_files):
        protect_inputs(file, data)
    try:
        with distributed.joined(), claimed(folder, resume, overwrite) as target:
            if not distributed.is_first():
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
