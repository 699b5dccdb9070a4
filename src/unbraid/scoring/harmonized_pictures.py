"""Pictures before and after harmonising, as the check and its page take them."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from unbraid.core.seeds import stream
from unbraid.groups.style_filters import StyleFilters
from unbraid.modalities.resizing import resized
from unbraid.readers.pictures.decoding import fitted_size
from unbraid.runs.harmonizing import Harmonized

_SHOWN, _MAX_SIDE = 12, 96


def picture_vectors(found: Harmonized, places: np.ndarray) -> tuple[list[np.ndarray], list[Any]]:
    """Gives features of the pixels before and after, and a few of the pictures to show."""
    drawn = [(_small(x), _small(x + change)) for _, x, change in found.drawn(places)]
    pictures = [torch.cat(part) for part in zip(*drawn, strict=True)]
    filters = StyleFilters.draw(pictures[0].shape[1])
    both = [
        np.hstack([filters.statistics(x.numpy()), adaptive_avg_pool2d(x, 9).flatten(1).numpy()])
        for x in pictures
    ]
    sites = found.sites.numbers[places]
    lots = stream(0, "shown").random(len(sites))
    turn = [(lots[sites == s] < lot).sum() for s, lot in zip(sites, lots, strict=True)]
    shown = [list(x[np.lexsort((sites, turn))[:_SHOWN]]) for x in pictures]
    return both, shown


def _small(x: torch.Tensor) -> torch.Tensor:
    return resized(x.clamp(0, 1), fitted_size(x.shape[2], x.shape[3], _MAX_SIDE, square=False))
