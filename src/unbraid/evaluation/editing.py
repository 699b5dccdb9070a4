"""New samples from edited codes. Each function gives (rows, columns, ...) in the network's form."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.runs.run import Run

Along = Literal["content", "style"]
# A dimension is in use when its mean varies by more than this over the data (Burda et al., 2016).
_ACTIVE_VARIANCE = 0.01


def content_size(run: Run) -> int:
    method = run.config.method
    if method.content is None or not method.decodes:
        remedy = "Use traverse" if method.decodes else "Train clear or clear-debiased"
        raise UnbraidError(
            f"{method.name} does not split its code into content and style. {remedy} instead."
        )
    return method.content


def _decode_grid(run: Run, codes: Tensor) -> Tensor:
    return run.decode(codes.flatten(0, 1)).unflatten(0, codes.shape[:2])


def swap_grid(run: Run, content: Tensor, style: Tensor) -> Tensor:
    """Cell (i, j) has the content of code i and the style of code j."""
    is_content = torch.arange(content.shape[1]) < content_size(run)
    return _decode_grid(run, torch.where(is_content, content[:, None], style[None]))


def interpolations(run: Run, start: Tensor, end: Tensor, along: Along, steps: int = 9) -> Tensor:
    """Row i moves one part of the code from start i to end i, and keeps the other."""
    is_content = torch.arange(start.shape[1]) < content_size(run)
    moved = torch.linspace(0, 1, steps)[:, None] * (
        is_content if along == "content" else ~is_content
    )
    return _decode_grid(run, start[:, None] + moved * (end - start)[:, None])


def dimensions_in_use(code: np.ndarray) -> np.ndarray:
    return np.flatnonzero(code.var(0) > _ACTIVE_VARIANCE)


def traversals(
    run: Run, start: np.ndarray, code: np.ndarray, steps: int = 9, most: int = 16
) -> tuple[np.ndarray, Tensor]:
    """The dimensions in use, and for each a sweep from `start` over its range in `code`."""
    used = dimensions_in_use(code)
    widest = np.argsort(-code.var(0), kind="stable")
    dimensions = np.sort(widest[: min(len(used) or most, most)])
    grid = np.tile(start, (len(dimensions), steps, 1))
    for row, dimension in enumerate(dimensions):
        low, high = np.quantile(code[:, dimension], [0.02, 0.98])
        grid[row, :, dimension] = np.linspace(low, high, steps)
    return dimensions, _decode_grid(run, torch.from_numpy(grid))


def typical_row(code: np.ndarray) -> int:
    """The sample nearest the middle of the codes, from which a sweep stays among real ones."""
    return int(np.square(code - np.median(code, 0)).sum(1).argmin())
