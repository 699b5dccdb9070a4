"""A table as harmonising takes it: its numbers, with the sites and all that is to be kept."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from unbraid.data.dataset import MISSING, Categories
from unbraid.sites.harmonizing.covariates import Columns

TARGET = ""  # its name among the covariates


@dataclass(frozen=True)
class Observations:
    """A table of (N, F) values with NaN for gaps. Only `sites` must be known beside them.

    `order` is each row's place in its site's run, with NaN where that is not known.
    """

    x: np.ndarray
    sites: Categories
    covariates: Columns = field(default_factory=dict)
    labels: Categories | None = None
    subjects: Categories | None = None
    order: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray) -> "Observations":
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        labels, subjects = (part and part[rows] for part in (self.labels, self.subjects))
        order = None if self.order is None else self.order[rows]
        return Observations(self.x[rows], self.sites[rows], covariates, labels, subjects, order)

    @cached_property
    def hashes(self) -> np.ndarray:
        """Gives eight bytes for each row's values, by which a fit knows it again."""
        parts = np.array_split(self.x, 1 + self.x.size // 2**20)
        each = (np.nan_to_num(part + 0, nan=np.pi).astype("<f8") for part in parts)
        rows = (row.tobytes() for part in each for row in part)
        digests = (hashlib.blake2b(row, digest_size=8).digest() for row in rows)
        return np.frombuffer(b"".join(digests), "<u8")

    @cached_property
    def shuffled(self) -> np.ndarray:
        """Gives a shuffled order of the rows that does not depend on the one they came in."""
        known = (part.numbers for part in (self.subjects, self.labels, self.sites) if part)
        order = () if self.order is None else (self.order,)
        return np.lexsort((*order, *self.covariates.values(), *known, self.hashes))

    @property
    def subject_numbers(self) -> np.ndarray:
        """Numbers the (N,) rows' subjects from 0 as they occur. A row without one is its own."""
        given = -1 - np.arange(len(self))
        if self.subjects:
            given = np.where(self.subjects.numbers == MISSING, given, self.subjects.numbers)
        _, first, inverse = np.unique(given, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[inverse]
