"""The commands that draw samples from edited codes."""

from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.cli import options
from unbraid.cli.options import argument, flag
from unbraid.cli.outputs import check_output, protect_inputs
from unbraid.cli.shared_flags import takes
from unbraid.core.errors import UnbraidError, log, warn
from unbraid.readers.read_options import ReadOptions

if TYPE_CHECKING:
    from unbraid.data.dataset import Dataset
    from unbraid.runs.run import Run
    from unbraid.scoring.editing import EncodedSamples

_MAX_SAMPLES = 32
_SHEET = flag("FILE", "A .png, .jpg or .tif; for a table a .csv; for text a .txt or .csv.")


def _load(
    run: Path, out: Path, overwrite: bool, read_options: ReadOptions, skip: bool, *sides: str
) -> tuple["Run", list["EncodedSamples"]]:
    """Loads the run, and the samples of each side."""
    from unbraid.figures.sheets import SUFFIXES
    from unbraid.runs.folder import RunFolder
    from unbraid.scoring.editing import EncodedSamples, content_size, warn_of_training_rows

    trained = RunFolder(run).load()
    check_output(out, SUFFIXES[trained.modality.renders], overwrite, *sides)
    content_size(trained)
    datasets = [_samples(trained, side, read_options, out, skip) for side in sides]
    encoded = [EncodedSamples.of(trained, trained.inputs(data), data.rows) for data in datasets]
    warn_of_training_rows(trained, datasets)
    return trained, encoded


def _samples(run: "Run", side: str, read_options: ReadOptions, out: Path, skip: bool) -> "Dataset":
    from unbraid.data.dataset import Dataset
    from unbraid.data.files import Files
    from unbraid.data.texts import Texts
    from unbraid.readers.pictures.decoding import without_unreadable
    from unbraid.sources.opening import is_literal, open_data

    if is_literal(side, run.input_spec):
        return Dataset(Texts.of([side]))
    dataset = open_data(side, read_options, False, run.input_spec)
    if isinstance(files := dataset.samples, Files):
        protect_inputs(out, *(files.root / name for name in files.names))
    dataset = without_unreadable(dataset) if skip else dataset
    if len(dataset) > _MAX_SAMPLES:
        warn(f"{side} holds {len(dataset):,} samples. Only the first {_MAX_SAMPLES} are drawn.")
    return dataset.only(dataset.rows[:_MAX_SAMPLES])


@takes()
def swap(
    run: options.RunPath,
    content: str = argument("CONTENT", "The samples that give each row its content, or a text."),
    style: str = argument("STYLE", "The samples that give each column its style, or a text."),
    out: Path = _SHEET,
    overwrite: options.Replace = False,
    skip_unreadable: options.Skip = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Draw each content in each style.

    A text's wording is style, so its swap is STYLE, rewritten towards the class of CONTENT.
    """
    from unbraid.figures.sheets import save_sheet
    from unbraid.scoring.editing import swaps

    trained, (left, top) = _load(run, out, overwrite, read_options, skip_unreadable, content, style)
    save_sheet(swaps(trained, left, top), out)
    print(out)


@takes()
def interpolate(
    run: options.RunPath,
    a: str = argument("A", "The samples to start from."),
    b: str = argument("B", "Those to move towards: one, or one for each."),
    along: str = flag("content|style", "The part of the code that moves."),
    out: Path = _SHEET,
    frames: int = flag("N", "Samples from start to end.", 9, min=2, max=100),
    overwrite: options.Replace = False,
    skip_unreadable: options.Skip = False,
    *,
    read_options: ReadOptions,
) -> None:
    """Draw the way from A to B along content or style."""
    from unbraid.figures.sheets import save_sheet
    from unbraid.scoring.editing import Along, interpolations

    if along not in ("content", "style"):
        raise UnbraidError(f"--along cannot be {along!r}. Choose content or style.")
    trained, (left, right) = _load(run, out, overwrite, read_options, skip_unreadable, a, b)
    part: Along = "content" if along == "content" else "style"
    save_sheet(interpolations(trained, left, right, part, frames), out)
    print(out)


def traverse(
    run: options.RunPath,
    out: Path = flag("FILE", "As for swap, or a .gif for an animation."),
    overwrite: options.Replace = False,
) -> None:
    """Draw what each dimension in use does."""
    from unbraid.data.sheet import Sheet
    from unbraid.figures.grids import grid, save_animation
    from unbraid.figures.sheets import SUFFIXES, save_sheet
    from unbraid.runs.folder import RunFolder
    from unbraid.scoring.editing import held_out_traversals

    trained = RunFolder(run).load()
    suffixes = SUFFIXES[trained.modality.renders]
    suffix = check_output(out, suffixes + (".gif",) * (".png" in suffixes), overwrite)
    if suffix == ".gif":
        sweeps = held_out_traversals(trained, steps=24, others=3)
        cells = ([[row[frame] for row in sweep.cells] for sweep in sweeps] for frame in range(24))
        save_animation([grid(Sheet(frame, note=sweeps[0].note)) for frame in cells], out)
        numbers = sweeps[0].numbers
        log.info(f"A row for each sample, and a column for each of the dimensions {numbers}")
    else:
        save_sheet(sheet := held_out_traversals(trained)[0], out)
        log.info(f"A row for each of the dimensions {sheet.numbers}")
    print(out)
