"""Groups of like style in the training data, and how the classes fall among them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.core.grouping import contingency_table
from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.core.supervision import GroupSource
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.inputs import Inputs
from unbraid.groups.clustering import Mixture, describe_groups, find_groups, or_coarse, separation
from unbraid.groups.confounding import has_scattered_exceptions, measure_confounding
from unbraid.groups.style_axes import StyleAxes

MAY_BE_CONTENT = (
    "The pictures fall into groups of similar colour or texture, which hold different classes. "
    "That may be what makes the classes, so training does not guard against them."
)
_MAX_COMPARED = 3000  # a cap on the time of `separation`
# Groups of objects' own colours, in 41 draws of ETH-80 and Cars3D, filled at most two thirds of
# their cells, and all but one had a `separation` under 18. Made-up styles had 24 to 750.
# `_STRAY`, the share of a class that a group must hold to count, was chosen by judgement.
_FILLED, _STYLES_APART, _STRAY = 2 / 3, 20.0, 0.1


class StyleFeatures(Protocol):
    """A source of the features that groups are found in, such as `StyleAxes`."""

    def statistics(self, x: np.ndarray) -> np.ndarray:
        """Gives the (B, F) style features of a batch."""


@dataclass(frozen=True)
class Groups:
    """Groups of samples, with their (groups, classes) `counts`.

    Attributes:
        from_styles: they are the data's own styles.
        separation, is_grey: are known of groups that were just found in pixels, and not saved.
    """

    names: tuple[str, ...]
    from_styles: bool
    counts: np.ndarray
    style_features: StyleFeatures
    mixture: Mixture
    separation: float | None = None
    is_grey: bool = False

    @property
    def cross_classes(self) -> bool:
        """Tells whether the groups are surely styles: given, or mostly found in most classes."""
        return self.from_styles or bool(len(self.names) > 1 and (self.counts > 0).mean() > 0.5)

    @property
    def lie_far_apart(self) -> bool:
        """Tells whether found groups differ by much more than the classes within them do."""
        crossed = (self.counts > _STRAY * self.counts.sum(0)).sum(0) > 1
        # Classes are often named for their colour, however far apart that sets them.
        return (self.separation or 0) >= _STYLES_APART and (self.is_grey or crossed.mean() > 0.5)

    @property
    def may_be_content(self) -> bool:
        """Tells whether the groups go with the label as the classes' own colours would."""
        if self.separation is None:
            return False
        are_styles = self.lie_far_apart or (self.counts > 0).mean() > _FILLED
        are_styles = are_styles or has_scattered_exceptions(self.counts)
        return not are_styles and measure_confounding(self.counts).widespread

    def assign(self, x: np.ndarray) -> np.ndarray:
        """Gives the group of each sample in a batch."""
        return self.mixture.assign(self.style_features.statistics(x).astype(float))


def fit_groups(
    fit_features: Callable[[np.ndarray, np.ndarray | None, int], StyleFeatures | None],
    inputs: Inputs,
    rows: np.ndarray,
    labels: Categories,
    source: GroupSource,
    styles: Categories | None,
    seed: int,
    styles_blend: bool = False,
) -> tuple[Groups, np.ndarray]:
    """Finds the groups, and each row's group. Styles are read only when the source is "given"."""
    classes, known = labels.numbers[rows], _complete(styles, rows) if source == "given" else None
    found = fit_features(rows, known.numbers if known else None, seed)
    filters = found or StyleAxes(np.zeros((1, 1), np.float32))
    # Filled in place: small pieces kept between large ones leave the heap full of holes.
    shape = (first := inputs.take(rows[:1])).shape
    features = np.empty((len(rows), filters.statistics(first).shape[1]), np.float32)
    parts = np.split(features, range(inputs.chunk, len(rows), inputs.chunk))
    with progress("Computing style features", len(rows)) as advance:
        for part, x in zip(parts, inputs.chunks(rows), strict=True):
            part[:] = filters.statistics(x)
            advance(len(x))
    if found and not known:
        mixture = find_groups(features, classes, seed, merge=source == "found")
        if styles_blend and source == "found":
            mixture = or_coarse(mixture, features, classes, seed)
    else:
        mixture = describe_groups(features.astype(float), known.numbers if known else 0 * classes)
    members = known.numbers if known else np.concatenate([mixture.assign(few) for few in parts])
    names = known.names if known else tuple(f"group {n + 1}" for n in np.unique(mixture.groups))
    counts = contingency_table(members, classes, (len(names), len(labels.names)))
    few = at_most(np.arange(len(rows)), _MAX_COMPARED, seed)
    compared = len(shape) == 4 and source == "found" and len(names) > 1
    apart = separation(features[few], members[few], classes[few]) if compared else None
    return Groups(names, source == "given", counts, filters, mixture, apart, shape[1] == 1), members


def _complete(styles: Categories | None, rows: np.ndarray) -> Categories:
    if styles is None:
        raise UnbraidError(
            "method.groups=given needs each sample's site, and training got none. Name them with "
            "--site. scikit-learn's cross-validation does not hand groups= on to fit, so there "
            "add params={'sites': sites}."
        )
    styles = styles[rows]
    if (lacking := rows[styles.numbers == MISSING]).size:
        raise UnbraidError(
            f"Training needs the site of each sample, but {len(lacking):,} have none, first row "
            f"{lacking[0]}. Fill them in, if need be with a word such as 'unknown'."
        )
    return styles.matched_to(styles.present)
