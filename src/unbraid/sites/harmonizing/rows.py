"""What is known of each row beside its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbraid.core.grouping import members, numbered

_CONTROL = 5  # times the rows of the usual subject. Chosen by judgement


@dataclass(frozen=True)
class Rows:
    """The (N, F) values `x`, and (N,) numbers of their sites, classes and subjects.

    Attributes:
        y: `MISSING` where the label is not known. Without labels it is 0.
        blocks: an (N, Q) part of a design matrix for each covariate, and one for each one's curve.
        levels: (N, J) of the columns that together make the site. J is 0 where there is one.
    """

    x: np.ndarray
    sites: np.ndarray
    y: np.ndarray
    subjects: np.ndarray
    blocks: tuple[np.ndarray, ...]
    levels: np.ndarray

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, at: np.ndarray) -> "Rows":
        known = self.x[at], self.sites[at], self.y[at], self.subjects[at]
        return Rows(*known, tuple(block[at] for block in self.blocks), self.levels[at])

    @property
    def classes(self) -> np.ndarray:
        """Gives an (N, K) matrix with a 1 for each row's class."""
        return 1.0 * (self.y[:, None] == np.arange(self.y.max() + 1))

    @property
    def labels_subjects(self) -> bool:
        """Tells whether each class is one subject."""
        pairs = numbered(self.subjects, self.y).max()
        return bool(pairs == numbered(self.subjects).max() == numbered(self.y).max())

    @cached_property
    def travelled(self) -> np.ndarray:
        """Marks the (N,) rows of subjects that were measured at several sites."""
        return travelled(self.subjects, self.sites)

    @property
    def controls(self) -> np.ndarray:
        """Marks the (N,) rows of the subjects that `are_controls`."""
        return are_controls(self.subjects, self.sites)

    @property
    def repeats(self) -> np.ndarray:
        """Numbers the rows, alike where subject, site, class and covariates are the same."""
        return numbered(self.subjects, self.sites, self.y, self.design)

    @property
    def design(self) -> np.ndarray:
        """Joins all the blocks into an (N, Q) design."""
        return np.hstack([self.x[:, :0], *self.blocks])


def travelled(subjects: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Marks the rows of subjects that were measured at several sites."""
    return (np.bincount(per_unit(subjects, numbered(subjects, sites))) > 1)[subjects]


def at_own_sites(subjects: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Marks in (N, N) whether the first row's subject was measured at the second row's site."""
    return (members(subjects) @ members(sites).T).toarray()[np.ix_(subjects, sites)] > 0


def are_controls(subjects: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Marks the rows of subjects that were measured at several sites, and far more than most."""
    sizes = np.bincount(subjects := numbered(subjects))
    return (sizes[subjects] > _CONTROL * np.median(sizes)) & travelled(subjects, sites)


def per_unit(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Gives what the rows of each unit share, such as their site."""
    return values[np.unique(units, return_index=True)[1]]
