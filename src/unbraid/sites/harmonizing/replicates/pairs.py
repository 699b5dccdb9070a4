"""Rows, with how far each lies from the same subject at its other sites."""

from typing import NamedTuple

import numpy as np

from unbraid.core.grouping import means_by, members, numbered, turns_of
from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.model import MAX_READ
from unbraid.sites.harmonizing.rows import per_unit

# Caps on time: the rows, the fewest that a wide table gets, and those of a subject at one site.
_MAX_VALUES, _ROWS, _MAX_VISIT = 2**22, (300, 2000), 8
MAX_FACTORS, _ROUNDS = 32, 3  # caps on time
_LEAST_NOISE = 0.05  # of a column's spread, or one that never differs would decide all
# Factors are read as if every column had this much noise. Or a real effect in a very precise column
# would pass for a factor, and be written into all others.
_LEAST_BESIDE = 0.3


class Replicates(NamedTuple):
    """Some (N, F) rows about their centre, in units of the replicates' noise, with 0 for gaps.

    A visit is a subject's rows at one site. They are averaged, since they may really differ, as a
    donor's cells do.

    Attributes:
        apart: (N, F) the row's visit, less the mean of the subject's other visits.
        complete: (N,) the share of the columns in which that is known, or 0.
        weights: (N,) one over the visit's rows.
        visits: (N,) how many the subject has.
    """

    z: np.ndarray
    apart: np.ndarray
    complete: np.ndarray
    weights: np.ndarray
    visits: np.ndarray
    sites: np.ndarray
    subjects: np.ndarray

    def at(self, rows: np.ndarray) -> "Replicates":
        """Gives some of the rows."""
        return Replicates(*(part[rows] for part in self))

    @property
    def paired(self) -> "Replicates":
        """Gives the rows of subjects with several visits."""
        return self.at(self.complete > 0)

    @property
    def means(self) -> np.ndarray:
        """Moves each row's visit to the mean of its subject's visits."""
        return self.z - self.apart * (1 - 1 / self.visits)[:, None]


class Scale(NamedTuple):
    """Each column's (F,) mean and deviation, and the replicates' noise as a share of that."""

    centre: np.ndarray
    deviations: np.ndarray
    noise: np.ndarray

    @property
    def units(self) -> np.ndarray:
        """Gives the (F,) noise in the columns' own units."""
        return self.deviations * self.noise


def replicates_of(
    values: np.ndarray,
    explained: np.ndarray,
    sites: np.ndarray,
    subjects: np.ndarray,
    beside_factors: bool = False,
) -> tuple[Replicates, Scale]:
    """Pairs (N, F) rows. What covariates have `explained` is no disagreement.

    A column's noise is all of its disagreement, or only what is left `beside_factors`.
    """
    visits, everywhere = numbered(subjects, sites), 0 * sites
    (centre,) = means_by(values, everywhere, 1)
    (deviations,) = np.sqrt(means_by(np.square(values - centre), everywhere, 1))
    deviations = np.where(deviations > 1e-9 * np.abs(centre), deviations, 1)
    z = ((values - centre) / deviations).clip(-MAX_READ, MAX_READ)
    who, known = per_unit(subjects, visits), members(visits) @ (1.0 * ~np.isnan(z)) > 0
    means = means_by(z - explained / deviations, visits, len(who))
    others = (members(who) @ (1.0 * known))[who] - 1
    known &= others > 0
    apart = known * (means - ((members(who) @ means)[who] - means) / others.clip(1))
    differences = apart * np.sqrt(others.clip(0) / (others + 1).clip(1))
    noise = _noise(differences, known, who, _ROUNDS * beside_factors)
    complete = known.sum(1) / max(1, known.any(0).sum())
    rows = _few(complete[visits] > 0, visits, subjects, values.shape[1])
    at, weights = visits[rows], 1 / np.bincount(visits[rows])[visits[rows]]
    told = complete[at], weights, np.bincount(who)[subjects[rows]], sites[rows], subjects[rows]
    found = Replicates(np.nan_to_num(z[rows]) / noise, apart[at] / noise, *told)
    return found, Scale(centre, deviations, noise)


def noise_edge(width: int, free: float) -> float:
    """Gives the largest variance of a component of unit noise, by Marchenko and Pastur's law."""
    return float((1 + np.sqrt(width / max(free, 1))) ** 2)


def most_factors(width: int, free: float) -> int:
    """Says how many factors leave the noise enough columns and degrees of freedom."""
    return max(1, min(MAX_FACTORS, width // 2, int(free) // 2))


def _noise(
    differences: np.ndarray, known: np.ndarray, subjects: np.ndarray, rounds: int
) -> np.ndarray:
    """Gives each column's noise, after so many rounds of taking out what the columns share."""
    paired = known.any(1)
    free, width = paired.sum() - len(np.unique(subjects[paired])), known.shape[1]
    known, differences = (
        x[paired][: max(_ROWS[0], _MAX_VALUES // width)] for x in (known, differences)
    )
    counts, rest, free = known.sum(0), differences, free * len(known) / max(1, paired.sum())
    for turn in range(rounds + 1):
        noise = np.sqrt(np.square(rest).sum(0) / counts.clip(1))
        noise = np.where(counts > 2, noise.clip(_LEAST_BESIDE if rounds else _LEAST_NOISE), 1)
        if turn < rounds and differences.any():
            scores, axes = components(unit := differences / noise, most_factors(width, free))
            count = (np.square(scores).sum(0) > noise_edge(width, free) * counts.mean()).sum()
            rest = known * (unit - scores[:, :count] @ axes[:, :count].T) * noise
            # As if read from the other columns alone, or a noisy one would be a factor by itself.
            rest /= (1 - np.square(axes[:, :count]).sum(1)).clip(1e-6)
    return noise


def _few(paired: np.ndarray, visits: np.ndarray, subjects: np.ndarray, width: int) -> np.ndarray:
    most = int(np.clip(_MAX_VALUES // width, *_ROWS))
    rows = np.argsort(subjects, kind="stable")
    rows = rows[turns_of(visits)[rows] < _MAX_VISIT]
    others = rows[~paired[rows]]
    rows = rows[paired[rows]][: max(3 * most // 4, most - len(others))]
    return np.r_[rows, others[: most - len(rows)]]
