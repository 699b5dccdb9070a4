"""What the pages of the audit and of harmonising both show of a table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from unbraid.core.grouping import centred_by, means_by
from unbraid.sites.describing.balance import Balance, Gaps, balances, gaps_by_site
from unbraid.sites.describing.variables import all_variables, kept_variables
from unbraid.sites.harmonizing.components import components
from unbraid.sites.harmonizing.observations import Observations

MIN_ROWS = 12  # to score or to map
_MAX_VALUES, _ROWS = 2**22, (500, 3000)  # caps on time


class Projection(NamedTuple):
    """Rows' (N, 2) `places` on their first principal components, and the variance `shares`."""

    places: np.ndarray
    shares: np.ndarray


class Overview(NamedTuple):
    """How a table's variables and gaps go with its `sites`, and its principal components.

    Attributes:
        rows: how many this is from.
        maps: one for each version of the table.
        colourings: the variables, for the rows on the maps.
    """

    rows: int
    sites: tuple[str, ...]
    balances: dict[str, Balance]
    gaps: Gaps | None
    maps: list[Projection]
    colourings: dict[str, np.ndarray]

    @classmethod
    def of(
        cls,
        table: Observations,
        roles: Mapping[str, str],
        columns: Sequence[str],
        versions: Sequence[np.ndarray],
    ) -> Self:
        """Describes a table, and maps `versions` of its first rows, which are `in_deviations`."""
        count, sites = len(versions[0]), table.sites.present
        colourings = {name: v[:count] for name, v in all_variables(table, roles).items()}
        maps = [_projection(x) for x in versions if count >= MIN_ROWS and colourings]
        if len(sites) < 2:
            return cls(len(table), sites, {}, None, maps, colourings)
        covariates = kept_variables(Observations(table.x, table.sites, table.covariates), roles)
        by_site = balances(table, covariates), gaps_by_site(table, columns)
        return cls(len(table), sites, *by_site, maps, colourings)


def described_rows(width: int) -> int:
    """Says how many rows of this width a page describes."""
    return int(np.clip(_MAX_VALUES // width, *_ROWS))


def in_deviations(x: np.ndarray) -> np.ndarray:
    """Standardises each of the (N, F) columns, and keeps its gaps."""
    x = centred_by(x, everywhere := np.zeros(len(x), int))
    return x / (np.sqrt(means_by(np.square(x), everywhere, 1)) + 1e-12)


def _projection(x: np.ndarray) -> Projection:
    x = np.nan_to_num(x)
    places = np.pad(components(x, 2)[0], ((0, 0), (0, 2)))[:, :2]
    return Projection(places, np.square(places).sum(0) / (np.square(x).sum() or 1))
