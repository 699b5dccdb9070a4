"""New samples from edited codes, laid out as sheets."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from unbraid.core.errors import UnbraidError
from unbraid.core.posterior import Posterior, Tokens
from unbraid.core.seeds import at_most
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Inputs, Rendered
from unbraid.data.sheet import Sheet
from unbraid.data.texts import Texts
from unbraid.modalities.renderer import Originals
from unbraid.runs.run import Run
from unbraid.runs.training_samples import warn_of_training_samples
from unbraid.scoring.scores import dimensions_in_use

Along = Literal["content", "style"]
PARTS: tuple[Along, ...] = ("content", "style")
_SOURCES_AT_ONCE = 128


class EncodedSamples(NamedTuple):
    """Some real samples, as they are shown and as they are encoded."""

    shown: Sequence[Rendered]
    posterior: Posterior

    @classmethod
    def of(cls, run: Run, inputs: Inputs, rows: np.ndarray) -> "EncodedSamples":
        """Encodes these rows with the run's encoder."""
        return cls(inputs.show(rows), run.codes.encode(inputs.take(rows)))

    def rows(self, places: np.ndarray) -> "EncodedSamples":
        """Gives the samples at these places, which may repeat."""
        return EncodedSamples([self.shown[place] for place in places], self.posterior.rows(places))

    @property
    def pictures(self) -> Tensor:
        """Gives the (B, C, H, W) samples, where they are pictures."""
        return torch.from_numpy(np.array(self.shown))


def warn_of_training_rows(run: Run, sides: Sequence[Dataset]) -> None:
    """Warns of training samples where drawn ones get analysed as data, as a table's rows do."""
    if run.modality.drawn_as_data:
        any(warn_of_training_samples(run, side) for side in sides)


def content_size(run: Run) -> int:
    """Counts the content's dimensions. A run that cannot swap is refused."""
    method = run.config.method
    if method.content is None or not method.decodes:
        remedy = "Use traverse" if method.decodes else "Train clear or clear-debiased"
        raise UnbraidError(
            f"{method.name} does not split its code into content and style. {remedy} instead."
        )
    return method.content


def decoded(run: Run, code: np.ndarray, texts: Sequence[str] | None) -> list[Rendered]:
    """Draws a sample from each code. A text takes its wording from the one at the same place."""
    drawn: list[Rendered] = []
    for start in range(0, len(code), _SOURCES_AT_ONCE):
        rows, source = slice(start, start + _SOURCES_AT_ONCE), None
        if texts:
            few = Dataset(Texts(tuple(texts[rows])))
            source = run.codes.encode(run.inputs(few).take(few.rows))
        drawn += run.codes.draw(torch.from_numpy(code[rows]), source)
    return drawn


def _in_rows(cells: list[Rendered], width: int) -> list[list[Rendered]]:
    return [cells[start : start + width] for start in range(0, len(cells), width)]


def paired_swaps(run: Run, content: EncodedSamples, style: EncodedSamples) -> list[Rendered]:
    """Draws each content in the style of the sample at the same place."""
    own, size = content.posterior.mean, content_size(run)
    code = torch.cat([own[:, :size], style.posterior.mean[:, size:]], 1)
    originals = (
        Originals(content.pictures, style.pictures, own) if run.codes.renderer.restyles else None
    )
    return run.codes.draw(code, style.posterior, originals)


def swaps(run: Run, content: EncodedSamples, style: EncodedSamples) -> Sheet:
    """Draws a sheet whose cell (i, j) has the content of sample i and the style of sample j."""
    pairs, cells = np.indices((len(content.shown), len(style.shown))).reshape(2, -1), []
    # A text's posterior is large, and is copied for each cell.
    for start in range(0, pairs.shape[1], _SOURCES_AT_ONCE):
        rows, columns = pairs[:, start : start + _SOURCES_AT_ONCE]
        cells += paired_swaps(run, content.rows(rows), style.rows(columns))
    axes, note = ("content_row", "style_row"), run.codes.renderer.swap_note
    return Sheet(_in_rows(cells, len(style.shown)), content.shown, style.shown, (), axes, note=note)


def interpolations(
    run: Run, start: EncodedSamples, end: EncodedSamples, along: Along, steps: int = 9
) -> Sheet:
    """Draws rows that each move one part of the code from start i to end i, and keep the other.

    If the two differ in number, there is a row for every combination.
    """
    if len(start.shown) != len(end.shown):
        starts, ends = np.indices((len(start.shown), len(end.shown))).reshape(2, -1)
        start, end = start.rows(starts), end.rows(ends)
    rows = np.arange(len(start.shown)).repeat(steps)
    first, last = start.posterior.rows(rows), end.posterior.rows(rows)
    way = torch.linspace(0, 1, steps).repeat(len(start.shown))[:, None]
    is_content = torch.arange(first.mean.shape[1]) < content_size(run)
    code = first.mean.lerp(last.mean, way * (is_content if along == "content" else ~is_content))
    if along == "style" and first.tokens and last.tokens:
        own = first.mean.lerp(last.mean, way)
        first = Posterior(own, first.log_var, _between(first.tokens, last.tokens, way))
    renderer, originals = run.codes.renderer, None
    # Redrawing keeps a picture's shapes, so along the content it could only fade one into another.
    if renderer.restyles and along == "style":
        fixed = start.pictures[rows]
        donor = fixed.lerp(end.pictures[rows], way[..., None, None])
        originals = Originals(fixed, donor, first.mean)
    cells = _in_rows(run.codes.draw(code, first, originals), steps)
    note = "" if originals else renderer.note
    return Sheet(cells, start.shown, (), end.shown, ("pair", "frame"), note=note)


def _between(first: Tokens, last: Tokens, way: Tensor) -> Tokens:
    """Blends two texts' wording, which is style, token by token while the length changes evenly."""
    length = max(first.ids.shape[1], last.ids.shape[1])
    a, b = (pad(t.mean, (0, 0, 0, length - t.ids.shape[1])) for t in (first, last))
    a_ids, b_ids = (pad(t.ids, (0, length - t.ids.shape[1]), value=-1) for t in (first, last))
    share = torch.where(a_ids < 0, 1.0, torch.where(b_ids < 0, 0.0, way))
    a_count, b_count = ((ids >= 0).sum(1, keepdim=True).float() for ids in (a_ids, b_ids))
    kept = torch.arange(length) < a_count.lerp(b_count, way).round()
    mean = a.lerp(b, share[..., None])
    ids = torch.where(share < 0.5, a_ids, b_ids).where(kept, -1)
    return Tokens(mean, torch.zeros_like(mean), ids)


def traversals(
    run: Run, start: EncodedSamples, code: np.ndarray, steps: int = 9, limit: int = 16
) -> Sheet:
    """Sweeps one sample along each dimension in use, over that dimension's range in `code`."""
    used = dimensions_in_use(code)
    widest = np.argsort(-code.var(0), kind="stable")
    dimensions = np.sort(widest[: min(len(used) or limit, limit)])
    grid = np.tile(start.posterior.mean[0].numpy(), (len(dimensions), steps, 1))
    for row, dimension in enumerate(dimensions):
        low, high = np.quantile(code[:, dimension], [0.02, 0.98])
        grid[row, :, dimension] = np.linspace(low, high, steps)
    sources = start.posterior.rows(np.zeros(grid[..., 0].size, int))
    cells = _in_rows(run.codes.draw(torch.from_numpy(grid).flatten(0, 1), sources), steps)
    axes = ("dimension", "frame")
    return Sheet(cells, axes=axes, numbers=dimensions.tolist(), note=run.codes.renderer.note)


def held_out_traversals(run: Run, steps: int = 9, others: int = 0) -> list[Sheet]:
    """Sweeps the most typical of the run's held-out samples, and then some `others`."""
    run.codes.require_decoder()
    code, inputs = run.encoded(run.held_out), run.inputs(run.held_out)
    rows = np.r_[typical_row(code), at_most(run.held_out.rows, others)][:, None]
    return [traversals(run, EncodedSamples.of(run, inputs, row), code, steps) for row in rows]


def typical_row(code: np.ndarray) -> np.ndarray:
    """Finds the sample nearest the codes' middle, from which a sweep stays among real ones."""
    return np.square(code - np.median(code, 0)).sum(1).argmin(keepdims=True)
