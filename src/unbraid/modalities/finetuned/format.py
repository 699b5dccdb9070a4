"""The format of pictures for a ResNet, which also harmonises them at their own size."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from unbraid.core.progress import progress
from unbraid.data.inputs import Inputs
from unbraid.modalities.finetuned.matching import Matching
from unbraid.modalities.image.format import PictureFormat
from unbraid.readers.pictures.decoding import DecodedFiles, fitted_size

_matching = lru_cache(maxsize=1)(Matching)  # its frequency bands serve every picture
_MAX_HARMONIZED = 1024  # the side beyond which a picture's finest detail is left as it is


class FinetunedFormat(PictureFormat):
    """The format of any pixels, with the `full_size` at which they are harmonised."""

    kind: Literal["finetuned"] = "finetuned"  # type: ignore[assignment]
    full_size: tuple[int, int] = (1, 1)

    @property
    def matches_styles(self) -> bool:
        return True

    def at_size_of(self, samples: Any) -> Self:
        own = samples.of_files[:2] if isinstance(samples, DecodedFiles) else self.source_size
        full = fitted_size(own[0], own[1], _MAX_HARMONIZED, square=False)
        return self.model_copy(update={"full_size": full})

    def inputs(self, samples: Any) -> Inputs:
        return replace(super().inputs(samples), chunk=32)  # more would not stay in the cache

    def styles(self, samples: Any, rows: np.ndarray) -> np.ndarray:
        styles, matching = [], self._matching()
        with progress("Measuring colours and sharpness", len(rows)) as advance:
            for x in self._at_full_size(samples, rows):
                styles.append(matching.statistics(x))
                advance(1)
        return np.array(styles)

    def matched(
        self, samples: Any, rows: np.ndarray, own: np.ndarray, new: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        x = np.array(list(self._at_full_size(samples, rows)))
        changed = np.array(list(map(self._matching().matched, x, own, new)), np.float32)
        return torch.from_numpy(x), torch.from_numpy(changed.clip(0, 1) - x)

    def _matching(self) -> Matching:
        return _matching((self.channels, *self.full_size), self.is_rgb)

    def _at_full_size(self, samples: Any, rows: np.ndarray) -> Iterator[np.ndarray]:
        sizes = dict(zip(("height", "width"), self.full_size, strict=True))
        inputs = self.model_copy(update=sizes).inputs(samples)
        return (inputs.take(row)[0] for row in rows[:, None])
