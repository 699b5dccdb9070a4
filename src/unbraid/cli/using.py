"""The commands that score a run, or apply it to data."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.cli import options
from unbraid.cli.options import argument, flag
from unbraid.cli.outputs import check_output, run_files
from unbraid.cli.shared_flags import COLUMNS, NEW, takes
from unbraid.core.errors import log, warn
from unbraid.readers.read_options import ReadOptions

if TYPE_CHECKING:
    from unbraid.data.dataset import Dataset
    from unbraid.runs.run import Run


def blocks_for(
    run: "Run",
    data: str,
    read_options: ReadOptions,
    skip_unreadable: bool,
    scored: bool = False,
    whole: bool = False,
) -> Iterator["Dataset"]:
    """Reads new data for a run. Data to be scored comes whole, and must have readable labels."""
    from unbraid.readers.pictures.decoding import without_unreadable
    from unbraid.sources.opening import data_blocks

    for dataset in data_blocks(data, read_options, scored, run.input_spec, whole or scored):
        yield without_unreadable(dataset) if skip_unreadable else dataset


@takes(*COLUMNS, "subject", "sequence", "order", *NEW)
def evaluate(
    run: options.RunPath,
    data: str | None = argument("[DATA]", "By default the run's held-out part.", None),
    as_json: options.AsJson = False,
    prior: str = options.PRIOR,
    skip_unreadable: options.Skip = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Print every score that applies."""
    from unbraid.runs.folder import RunFolder
    from unbraid.scoring import evaluation as scoring

    trained = RunFolder(run).load()
    dataset = None
    if data is not None:
        dataset = next(blocks_for(trained, data, read_options, skip_unreadable, scored=True))
    found = scoring.evaluate(trained, dataset, prior)
    for reason in found.missing:
        warn(reason)
    if trained.networks and found.dataset.factors is None:
        log.info("MIG, DCI and the other factor metrics need true factors, which this data lacks")
    options.print_scores(found.scores, as_json)
    if not as_json:
        for site, one in found.by_site.items():
            r2 = "" if one.r2 is None else f", R² {one.r2:.2f}"
            print(f"At {site!r}, {one.samples:,} samples: MAE {one.mae:.4g}{r2}")


@takes("inputs", "style", "sites", "subject", *NEW)
def predict(
    run: options.RunPath,
    data: options.Data,
    out: Path = flag("FILE.csv", "id, prediction and any class's probability."),
    per_subject: bool = flag(None, "Pool each subject's samples.", False, "--per-subject"),
    prior: str = options.PRIOR,
    skip_unreadable: options.Skip = False,
    overwrite: options.Replace = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Predict the class, or the number, of each sample."""
    from unbraid.runs.folder import RunFolder
    from unbraid.writers.exports import write_predictions

    check_output(out, [".csv"], overwrite, *read_options.files(data))
    trained = RunFolder(run).load()
    blocks = blocks_for(trained, data, read_options, skip_unreadable)
    write_predictions(trained, blocks, out, prior, per_subject)
    print(out)


@takes("label", "inputs", *NEW)
def encode(
    run: options.RunPath,
    data: options.Data,
    out: Path = flag("FILE", "An .npz, .csv, .parquet or .h5ad."),
    skip_unreadable: options.Skip = False,
    overwrite: options.Replace = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Write the code of each sample."""
    from unbraid.runs.folder import RunFolder
    from unbraid.writers.exports import CODE_WRITERS

    suffix = check_output(out, CODE_WRITERS, overwrite, *read_options.files(data), *run_files(run))
    trained = RunFolder(run).load()
    CODE_WRITERS[suffix](trained, blocks_for(trained, data, read_options, skip_unreadable), out)
    print(out)


def report(
    run: options.RunPath,
    no_samples: bool = flag(None, "Show no sample, real or decoded.", False, "--no-samples"),
) -> None:
    """Write the run's report.html again."""
    from unbraid.report.run_page import write_report
    from unbraid.runs.folder import RunFolder
    from unbraid.runs.locking import held

    with held(folder := RunFolder(run)):
        write_report(folder.load(), folder, samples=not no_samples)
    print(folder.report)


def export(
    run: options.RunPath,
    out: Path = flag("FILE.onnx", "The encoder and the classifier."),
    overwrite: options.Replace = False,
) -> None:
    """Write a model of pictures or tables as ONNX, and print what it takes and gives."""
    from unbraid.runs.folder import RunFolder
    from unbraid.writers import onnx_export

    check_output(out, [".onnx"], overwrite)
    print(json.dumps(onnx_export.export(RunFolder(run).load(), out), indent=1, ensure_ascii=False))
    log.info(f"Wrote {out}")
