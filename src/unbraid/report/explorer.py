"""The data behind the report's controls. Samples are listed once, and referred to by number."""

import io
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from unbraid.core.seeds import at_most
from unbraid.data.inputs import Rendered
from unbraid.data.sheet import Sheet
from unbraid.figures.grids import as_picture
from unbraid.report.samples import MAPPED_SAMPLES, brief, code_map, varied_rows
from unbraid.runs.run import Run
from unbraid.scoring import editing
from unbraid.scoring.editing import EncodedSamples
from unbraid.scoring.scores import Evaluation
from unbraid.scoring.swap_check import SwapCheck, check_swaps

_MAX_SIDE = 64
_MAX_ATLAS_BYTES = 3 * 2**20
_IDLE_STYLE = 0.15  # of the variation that the content brings


class _Budget(NamedTuple):
    samples: int
    pairs: int
    frames: int
    dimensions: int


_BUDGETS = {
    "picture": _Budget(samples=20, pairs=6, frames=11, dimensions=64),
    "text": _Budget(samples=6, pairs=2, frames=5, dimensions=4),  # BART writes a few texts a second
    "row": _Budget(samples=10, pairs=4, frames=9, dimensions=32),
}


class Explorer(NamedTuple):
    """The data of the controls. `atlas` is one picture of all the others, as its kind and bytes."""

    data: dict[str, Any]
    atlas: tuple[str, bytes] | None
    idle_style: bool
    check: SwapCheck | None


class _Items(list[Rendered]):
    def add(self, samples: Sequence[Rendered]) -> list[int]:
        self.extend(samples)
        return list(range(len(self) - len(samples), len(self)))

    def add_cells(self, sheet: Sheet) -> list[list[int]]:
        return [self.add(row) for row in sheet.cells]


def explorer(run: Run, found: Evaluation, samples: bool) -> Explorer:
    """Gathers the controls' data. Without `samples` it has map points, nothing real or decoded."""
    assert found.inputs
    items, idle, check = _Items(), False, None
    data: dict[str, Any] = {"map": _map(run, found, items if samples else None)}
    if samples and run.config.method.decodes:
        budget = _BUDGETS[run.modality.renders]
        rows = varied_rows(found.dataset, budget.samples)
        encoded = EncodedSamples.of(run, found.inputs, rows)
        data["given"] = items.add(encoded.shown)
        labels = found.dataset.labels
        data["names"] = [n[:40] for n in labels[rows].spelled()] if labels else [""] * len(rows)
        if run.config.method.content is None:
            data["copies"] = items.add(run.codes.draw(encoded.posterior.mean, encoded.posterior))
        else:
            swaps = editing.swaps(run, encoded, encoded)
            data |= {"swaps": items.add_cells(swaps), "paths": _paths(run, encoded, budget, items)}
            check = check_swaps(run, found)
            is_drawn = isinstance(swaps.cells[0][0], Tensor) and not run.codes.renderer.note
            idle = is_drawn and _style_is_idle(swaps)
        typical = found.dataset.rows[editing.typical_row(found.code)]
        start, size = EncodedSamples.of(run, found.inputs, typical), run.config.method.content
        sweeps = editing.traversals(run, start, found.code, budget.frames, budget.dimensions)
        data["dimensions"] = [
            {"name": f"{n}, {editing.PARTS[n >= size]}" if size else f"{n}", "frames": frames}
            for n, frames in zip(sweeps.numbers, items.add_cells(sweeps), strict=True)
        ]
    if items and isinstance(items[0], Tensor):
        data["atlas"], atlas = _atlas(items)
        return Explorer(data, atlas, idle, check)
    return Explorer(data | _written(items), None, idle, check)


def _paths(
    run: Run, encoded: EncodedSamples, budget: _Budget, items: _Items
) -> list[dict[str, Any]]:
    count = len(encoded.shown)
    starts = np.unique(np.linspace(0, count - 1, budget.pairs).round().astype(int))
    ends = (starts + count // 2 + (count > 4)) % count
    between = partial(editing.interpolations, run, encoded.rows(starts), encoded.rows(ends))
    ways = {along: items.add_cells(between(along, budget.frames)) for along in editing.PARTS}
    return [
        {"from": int(start), "to": int(end)} | {along: rows[place] for along, rows in ways.items()}
        for place, (start, end) in enumerate(zip(starts, ends, strict=True))
    ]


def _style_is_idle(swaps: Sheet) -> bool:
    cells = torch.from_numpy(np.array(swaps.cells))
    return bool(cells.var(1, correction=0).mean() < _IDLE_STYLE * cells.var(0, correction=0).mean())


def _map(run: Run, found: Evaluation, items: _Items | None) -> dict[str, Any]:
    dataset, size = found.dataset, run.config.method.content
    places = at_most(np.arange(len(found.code)), MAPPED_SAMPLES)
    code, rows = found.code[places], dataset.rows[places]
    split = {"Content code": code[:, :size], "Style code": code[:, size:]}
    planes = {}
    for name, values in (split if size else {"Code": code}).items():
        points = code_map(values)
        points = (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
        planes[name] = (1000 * points).round().astype(int).tolist()
    colourings = [
        {"title": title, "names": [n[:60] for n in c.names], "numbers": c.numbers[rows].tolist()}
        for title, c in (("class", dataset.labels), ("style", dataset.styles))
        if c
    ]
    shown = None if items is None or not found.inputs else items.add(found.inputs.show(rows))
    return {"planes": list(planes.items()), "colourings": colourings, "items": shown}


def _written(items: _Items) -> dict[str, Any]:
    briefs = list(map(brief, items))
    return {
        "columns": list(briefs[0]) if briefs and isinstance(briefs[0], dict) else None,
        "items": [list(item.values()) if isinstance(item, dict) else item for item in briefs],
    }


def _atlas(items: _Items) -> tuple[dict[str, int], tuple[str, bytes]]:
    pictures = [as_picture(item, _MAX_SIDE) for item in items]
    (width, height), across = pictures[0].size, math.ceil(math.sqrt(len(items)))
    down = math.ceil(len(items) / across)
    sheet = Image.new("RGB", (across * width, down * height))
    for number, picture in enumerate(pictures):
        place = number % across * width, number // across * height
        sheet.paste(picture.resize((width, height)), place)  # a gallery's pictures are smaller
    pixels = np.asarray(sheet)
    sheet = sheet.convert("L") if (pixels == pixels[..., :1]).all() else sheet
    for kind, quality in (("png", 0), ("jpeg", 90), ("jpeg", 60), ("jpeg", 20)):
        sheet.save(buffer := io.BytesIO(), kind, quality=quality, compress_level=3)
        if buffer.tell() <= _MAX_ATLAS_BYTES:
            break
    return {"across": across, "width": width, "height": height}, (kind, buffer.getvalue())
