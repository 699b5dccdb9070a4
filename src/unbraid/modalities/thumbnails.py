"""Small pictures as bytes."""

import numpy as np

from unbraid.data.inputs import Inputs


def as_bytes(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """(N, 3, H, W) thumbnails."""
    parts = np.array_split(rows, -(-len(rows) // inputs.chunk))
    return np.concatenate(
        [(255 * np.array(inputs.show(few))).round().astype(np.uint8) for few in parts]
    )
