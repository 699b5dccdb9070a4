"""Groups of like style in the training data, and how the classes fall among them."""

from dataclasses import asdict, dataclass, fields
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.core.progress import progress
from unbraid.data.clustering import Mixture, describe_groups, find_groups
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.inputs import Inputs
from unbraid.data.looks import LookFilters
from unbraid.data.tangle import cross_count

GroupSource = Literal["found", "fine", "given"]


@dataclass(frozen=True)
class Groups:
    """`counts` is (groups, classes). The names are the styles' own where those were `given`."""

    names: tuple[str, ...]
    given: bool
    counts: np.ndarray
    filters: LookFilters
    mixture: Mixture

    def assign(self, x: Tensor) -> np.ndarray:
        return self.mixture.assign(self.filters.statistics(x).double().numpy())

    def arrays(self) -> dict[str, np.ndarray]:
        filters = {name: value.numpy() for name, value in self.filters._asdict().items()}
        own = {"names": np.array(self.names), "given": np.array(self.given), "counts": self.counts}
        return own | filters | asdict(self.mixture)

    @classmethod
    def from_arrays(cls, saved: dict[str, np.ndarray]) -> "Groups":
        filters = LookFilters(*(torch.from_numpy(saved[name]) for name in LookFilters._fields))
        mixture = Mixture(*(saved[part.name] for part in fields(Mixture)))
        return cls(
            tuple(saved["names"].tolist()), bool(saved["given"]), saved["counts"], filters, mixture
        )


def fit_groups(
    inputs: Inputs,
    rows: np.ndarray,
    labels: Categories,
    source: GroupSource,
    styles: Categories | None,
    seed: int,
) -> tuple[Groups, np.ndarray]:
    """The groups, and the group of each row. Styles are read only when the source is "given"."""
    filters = LookFilters.draw(inputs.take(rows[:1]).shape[1])
    parts = []
    with progress("Measuring how the samples look", len(rows)) as advance:
        for x in inputs.chunks(rows):
            parts.append(filters.statistics(x))
            advance(len(x))
    features, classes = torch.cat(parts).double().numpy(), labels.numbers[rows]
    if source == "given":
        known = _complete(styles, rows)
        names, members = known.names, known.numbers
        mixture = describe_groups(features, members)
    else:
        mixture = find_groups(features, classes, seed, merge=source == "found")
        names = tuple(f"group {number + 1}" for number in range(mixture.groups.max() + 1))
        members = mixture.assign(features)
    counts = cross_count(members, classes, (len(names), len(labels.names)))
    return Groups(names, source == "given", counts, filters, mixture), members


def log_shares(counts: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """(groups, classes) log(p(class | group) + floor).

    One sample spread as the classes are overall is added to each group, since a small group lacks
    some classes by chance.
    """
    overall = (counts.sum(0) + 1e-9) / counts.sum()
    shares = (counts + overall) / (counts.sum(1, keepdims=True) + 1)
    return np.log(shares + floor * overall * len(overall)).astype(np.float32)


def _complete(styles: Categories | None, rows: np.ndarray) -> Categories:
    if styles is None:
        raise UnbraidError(
            "method.groups=given needs a style for each sample, and this data has none. Add "
            "styles, or leave method.groups at 'found'."
        )
    styles = styles[rows]
    if (lacking := rows[styles.numbers == MISSING]).size:
        raise UnbraidError(
            f"method.groups=given needs a style for each sample, but {len(lacking):,} have none, "
            f"first row {lacking[0]}. Fill them in, or leave method.groups at 'found'."
        )
    return styles.matched_to(styles.present)
