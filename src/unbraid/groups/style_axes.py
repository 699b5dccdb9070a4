"""Style features of a row of a table, a text or an embedding: projections onto a few axes."""

from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import centred_by, means_by
from unbraid.core.sequences import as_vectors
from unbraid.groups.clustering import find_groups

# A weaker axis is dropped. Chosen by judgement.
_WEAKEST = 0.25  # of the strongest axis


class StyleAxes(NamedTuple):
    """A (features, axes) matrix, onto which samples are projected."""

    projection: np.ndarray

    def statistics(self, x: np.ndarray) -> np.ndarray:
        """Gives the (B, axes) style features of a batch."""
        return as_vectors(x)[:, : len(self.projection)] @ self.projection


def within_class_axes(
    vectors: np.ndarray, labels: np.ndarray, styles: np.ndarray | None, seed: int
) -> StyleAxes | None:
    """Finds the directions in which samples of one class fall into distinct groups, if they do.

    Grouping the vectors as they are would find the classes, and throw the signal away.
    """
    if not vectors.shape[1]:
        return None
    rest = centred_by(vectors, labels)
    if styles is None:
        styles = find_groups(rest, np.zeros_like(labels), seed).assign(rest)
    present, sizes = np.unique(styles, return_counts=True)
    shifts = means_by(rest, styles, styles.max() + 1)[present] * np.sqrt(sizes)[:, None]
    if len(sizes) < 2 or not shifts.any():
        return None
    _, strengths, directions = np.linalg.svd(shifts, full_matrices=False)
    strong = directions[strengths > _WEAKEST * strengths[0]]
    return StyleAxes(strong[::-1].T.astype(np.float32))
