"""The commands that draw samples from edited codes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from unbraid.cli import options
from unbraid.cli.outputs import check_output
from unbraid.core.errors import UnbraidError, warn

if TYPE_CHECKING:
    from torch import Tensor

    from unbraid.runs.run import Run

_MOST_SAMPLES = 32
PictureFile = Annotated[Path, Option(metavar="FILE", help="A .png or .jpg.")]


def _load(run: Path, out: Path, overwrite: bool, *sides: str) -> tuple["Run", list["Tensor"]]:
    """The run, and the samples of each side."""
    from unbraid.data.sources import open_data
    from unbraid.evaluation.editing import content_size
    from unbraid.figures.grids import PICTURE_SUFFIXES
    from unbraid.runs.folder import RunFolder

    check_output(out, PICTURE_SUFFIXES, overwrite)
    trained, samples = RunFolder(run).load(), []
    content_size(trained)
    for side in sides:
        dataset = open_data(side, need_labels=False, usual=trained.data.columns)
        if len(dataset) > _MOST_SAMPLES:
            warn(
                f"{side} holds {len(dataset):,} samples. Only the first {_MOST_SAMPLES} are drawn."
            )
        samples.append(trained.inputs(dataset).take(dataset.rows[:_MOST_SAMPLES]))
    return trained, samples


def swap(
    run: options.RunPath,
    content: Annotated[
        str, Argument(metavar="CONTENT", help="The samples that give each row its content.")
    ],
    style: Annotated[
        str, Argument(metavar="STYLE", help="The samples that give each column its style.")
    ],
    out: PictureFile,
    overwrite: options.Replace = False,
) -> None:
    """Draw each content in each style."""
    from unbraid.evaluation.editing import swap_grid
    from unbraid.figures.grids import grid, save_picture

    trained, (left, top) = _load(run, out, overwrite, content, style)
    cells = swap_grid(trained, trained.encode(left).mean, trained.encode(top).mean)
    save_picture(grid(cells, left=left, top=top), out)
    print(out)


def interpolate(
    run: options.RunPath,
    a: Annotated[str, Argument(metavar="A", help="The samples to start from.")],
    b: Annotated[str, Argument(metavar="B", help="Those to move towards: one, or one for each.")],
    along: Annotated[str, Option(metavar="content|style", help="The part of the code that moves.")],
    out: PictureFile,
    frames: Annotated[
        int, Option(metavar="N", min=2, max=100, help="Pictures from start to end.")
    ] = 9,
    overwrite: options.Replace = False,
) -> None:
    """Draw the way from A to B along content or style."""
    from unbraid.evaluation.editing import interpolations
    from unbraid.figures.grids import grid, save_picture

    if along not in ("content", "style"):
        raise UnbraidError(f"--along cannot be {along!r}. Choose content or style.")
    trained, (left, right) = _load(run, out, overwrite, a, b)
    if len(left) != len(right):  # a row for every combination
        left, right = left.repeat_interleave(len(right), 0), right.repeat(len(left), 1, 1, 1)
    start, end = trained.encode(left).mean, trained.encode(right).mean
    cells = interpolations(
        trained, start, end, "content" if along == "content" else "style", frames
    )
    save_picture(grid(cells, left=left, right=right), out)
    print(out)


def traverse(
    run: options.RunPath,
    out: Annotated[Path, Option(metavar="FILE", help="A .png, or a .gif for an animation.")],
    overwrite: options.Replace = False,
) -> None:
    """Draw what each dimension in use does."""
    import torch

    from unbraid.core.errors import log
    from unbraid.core.seeds import at_most
    from unbraid.evaluation.editing import traversals, typical_row
    from unbraid.figures.grids import PICTURE_SUFFIXES, grid, save_animation, save_picture
    from unbraid.runs.folder import RunFolder

    suffix = check_output(out, (*PICTURE_SUFFIXES, ".gif"), overwrite)
    trained = RunFolder(run).load()
    code = trained.codes(trained.held_out)
    if suffix == ".gif":
        starts = [typical_row(code), *at_most(trained.held_out.rows, 3)]
        dimensions, sweeps = zip(
            *(traversals(trained, code[row], code, steps=24) for row in starts), strict=True
        )
        save_animation([grid(frame) for frame in torch.stack(sweeps).unbind(2)], out)
        log.info(
            "A row for each sample, and a column for each of the dimensions "
            f"{dimensions[0].tolist()}"
        )
    else:
        moved, cells = traversals(trained, code[typical_row(code)], code)
        save_picture(grid(cells), out)
        log.info(f"A row for each of the dimensions {moved.tolist()}")
    print(out)
