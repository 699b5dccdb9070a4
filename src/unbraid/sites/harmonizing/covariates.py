"""Covariates, such as age and sex, as the columns of a design matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.data.dataset import MISSING, Categories
from unbraid.readers.numbers import any_values
from unbraid.sites.harmonizing.columns.missing_codes import USUAL_CODES, find_codes, lie_apart

# Each covariate's values by its name: numbers with NaN for gaps, or text with "" for gaps.
Columns = Mapping[str, np.ndarray]
# The quantiles of a spline's five knots, and the most categories. Chosen by judgement.
_KNOTS = (0.02, 0.25, 0.5, 0.75, 0.98)
_MAX_LEVELS = 100


@dataclass(frozen=True)
class Covariate:
    """A coded covariate: a category's `levels`, or a number's natural cubic spline `knots`."""

    name: str
    levels: tuple[str, ...] = ()
    knots: tuple[float, ...] = ()
    centre: float = 0.0

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> Self:
        """Learns a covariate's levels or knots from the training rows."""
        is_number, values = values.dtype.kind == "f", without_usual_codes(values)
        known = values[np.isfinite(values) if is_number else values != ""]
        if len(distinct := np.unique(known)) < 2:
            raise UnbraidError(f"The covariate {name!r} does not vary. Leave it out.")
        if is_number:
            knots = distinct if len(distinct) <= len(_KNOTS) else np.quantile(known, _KNOTS)
            knots = np.unique(knots) if np.ptp(knots) else distinct[[0, -1]]
            return cls(name=name, knots=tuple(knots.tolist()), centre=float(known.mean()))
        if len(distinct) > _MAX_LEVELS:
            raise UnbraidError(
                f"The covariate {name!r} has {len(distinct):,} different words, such as "
                f"{some_of(distinct, 3)}. Give numbers, or at most {_MAX_LEVELS} categories."
            )
        return cls(name=name, levels=tuple(distinct.tolist()))

    @property
    def width(self) -> int:
        """Gives the number of columns in its linear block."""
        return max(1, len(self.levels) - 1)

    def linear(self, values: np.ndarray) -> np.ndarray:
        """Gives the (N, columns) linear block. A gap is the mean, or no level in particular."""
        if self.levels:
            found = Categories.of(values.tolist())
            numbers = found.matched_to(self.levels).numbers
            if odd := found[numbers == MISSING].present:
                warn(
                    f"{some_of(odd)} is new to the covariate {self.name!r}, and counts as missing."
                )
            ones = numbers[:, None] == np.arange(len(self.levels))
            return np.where(ones.any(1, keepdims=True), ones, 1 / len(self.levels))[:, 1:]
        if values.dtype.kind != "f":  # such as numbers that are declared to be categories
            numbers = any_values(values.tolist())
            values = values if (np.isnan(numbers) & (values != "")).any() else numbers
        if values.dtype.kind != "f":
            raise UnbraidError(
                f"The covariate {self.name!r} held numbers in training, and now holds "
                f"{some_of(np.unique(values)[::-1], 3)}. Give numbers."
            )
        if np.isinf(values).any():
            raise UnbraidError(
                f"The covariate {self.name!r} is infinite in places. Leave those empty."
            )
        codes = np.isin(values, USUAL_CODES) & lie_apart(values, self.knots[0], self.knots[-1])
        filled = np.where(
            np.isnan(values) | (codes & ~np.isin(values, self.knots)), self.centre, values
        )
        return (filled[:, None] - self.knots[0]) / (self.knots[-1] - self.knots[0])

    def curved(self, values: np.ndarray) -> np.ndarray:
        """Gives the (N, columns) rest of the spline's basis, straight beyond the outer knots."""
        if len(self.knots) < 3:
            return np.zeros((len(values), 0))
        knots = self.linear(np.array(self.knots))[:, 0]
        cubes = (self.linear(values) - knots).clip(0) ** 3
        slopes = (cubes[:, :-1] - cubes[:, -1:]) / (1 - knots[:-1])
        return slopes[:, :-1] - slopes[:, -1:]


def without_usual_codes(values: np.ndarray) -> np.ndarray:
    """Turns only the usual codes into gaps, since the highest of a few doses lies apart too."""
    if values.dtype.kind != "f":
        return values
    return np.where(
        find_codes(values[:, None])[:, 0] & np.isin(values, USUAL_CODES), np.nan, values
    )


def design(covariates: Sequence[Covariate], columns: Columns) -> list[np.ndarray]:
    """Gives the linear block of each covariate, and then the curved block of each."""
    given = [(one, columns[one.name]) for one in covariates]
    return [one.linear(v) for one, v in given] + [one.curved(v) for one, v in given]
