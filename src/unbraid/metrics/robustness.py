"""Whether an embedding's neighbours share the class or the site."""

from typing import Any

import numpy as np
import pandas
from sklearn.preprocessing import normalize

from unbraid.core.errors import UnbraidError
from unbraid.metrics.points import as_matrix

_AT_ONCE = 2**22  # similarities, as a cap on memory


def robustness_index(
    embeddings: Any, labels: Any, sites: Any, *, subjects: Any = None, neighbours: int = 20
) -> float:
    """Gives PathoROB's robustness index (Kömen et al., 2025), to rank encoders on one data set.

    Among each sample's nearest by cosine, it counts those of its class from another site, and those
    of another class from its site. The index is the share of the first kind.

    Args:
        embeddings: (N, D) of any encoder.
        labels: (N,) each sample's class.
        sites: (N,) each sample's site or scanner.
        subjects: (N,) each sample's patient or slide, whose other samples are no neighbours.
        neighbours: how many to look at. With too few, nearly all share both class and site.

    Returns:
        A score from 0, where the site alone decides what lies near, to 1, where the class does.
        What noise gets depends on the mix: 0.5 for as many classes as sites, and more for fewer.

    Examples:
        >>> import numpy as np
        >>> import unbraid
        >>> y, site = np.indices((2, 2)).reshape(2, -1).repeat(10, axis=1)
        >>> unbraid.metrics.robustness_index(np.c_[3 * y - 1.5, site], y, site, neighbours=15)
        1.0
    """
    z = normalize(as_matrix(embeddings, "embeddings"))
    named = {"labels": labels, "sites": sites}
    named["subjects"] = np.arange(len(z)) if subjects is None else subjects
    y, places, who = (_numbers(values, name, len(z)) for name, values in named.items())
    if not 0 < neighbours <= (most := len(z) - np.bincount(who).max()):
        raise UnbraidError(f"neighbours must be from 1 to {most:,}, the samples of other subjects.")
    by_class = by_site = 0
    for rows in np.array_split(np.arange(len(z)), min(len(z), 1 + len(z) ** 2 // _AT_ONCE)):
        apart = np.where(who[rows, None] == who, np.inf, -z[rows] @ z.T)
        near = np.argpartition(apart, neighbours - 1, 1)[:, :neighbours]
        alike, together = y[near] == y[rows, None], places[near] == places[rows, None]
        by_class += (alike & ~together).sum()
        by_site += (together & ~alike).sum()
    if not (by_class + by_site and y.any() and places.any()):
        raise UnbraidError(
            "No neighbour shares only the class or only the site. Give two classes and two sites "
            "or more, which do not coincide, or raise neighbours."
        )
    return float(by_class / (by_class + by_site))


def _numbers(values: Any, name: str, count: int) -> np.ndarray:
    column = np.asarray(values, object)
    if column.shape != (count,) or pandas.isna(column).any():
        raise UnbraidError(
            f"{name} must hold one value for each of the {count:,} samples, with no gaps."
        )
    return pandas.factorize(column)[0]
