"""Samples as vectors, for the classifiers that read them directly."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from unbraid.data.inputs import Inputs
from unbraid.groups.style_axes import as_vectors


def vectors_of(
    inputs: Inputs, rows: np.ndarray, convert: Callable[[Tensor], Tensor] = as_vectors
) -> np.ndarray:
    """(rows, F) float32. A picture's pixels are laid end to end."""
    return np.concatenate([convert(x).flatten(1).numpy() for x in inputs.chunks(rows)])
