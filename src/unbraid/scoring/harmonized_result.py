"""What a harmonised data set itself looks like, beside the one that came in."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unbraid.core.grouping import centred_by
from unbraid.data.dataset import MISSING
from unbraid.metrics.mixing import Mixing, mixing
from unbraid.runs.harmonizing import Embedding, Harmonized
from unbraid.scoring.harmonizing_check import on_scales, standardised
from unbraid.sites.describing.effect_sizes import Effects, effect_sizes
from unbraid.sites.describing.overview import Overview, described_rows
from unbraid.sites.describing.variables import kept_variables
from unbraid.sites.harmonizing import embedding as embeddings
from unbraid.sites.harmonizing.components import components

_MAPPED = 800  # a cap on time
_MOVED = 10


@dataclass(frozen=True)
class Result:
    """A description of some of a harmonised data set's samples.

    Attributes:
        effects: those of the label and each covariate on a table's columns.
        mixing: for cells, the scores before, after, and in any embedding.
        moved: columns with the root mean square of their change, in standard deviations.
        pictures: a few, before and after.
    """

    overview: Overview
    effects: dict[str, Effects]
    mixing: dict[str, Mixing]
    moved: list[tuple[str, float]]
    pictures: list[Any]

    @classmethod
    def of(cls, found: Harmonized, embedding: Embedding | None = None) -> Self:
        """Describes a harmonised data set, and the `embedding` that was written with it."""
        places = found.table.shuffled[: described_rows(found.after.shape[1])]
        table, roles, kinds = found.table[places], found.dataset.columns, found.known.model.kinds
        mapped, pictures = standardised(found, places[:_MAPPED])
        overview = Overview.of(table, roles, columns := found.run.data.format.measured, mapped)
        if not columns:
            return cls(overview, {}, {}, [], pictures)
        before, after = (x[:, kinds.names != "unchanged"] for x in on_scales(found, places))
        effects = effect_sizes(before, after, table.sites.numbers, kept_variables(table, roles))
        versions = {}
        if (embedding or kinds.usual_depth) and len(table) >= embeddings.MIN_ROWS:
            versions = {"Before": _leading(before), "After": _leading(after)}
            versions |= {"The embedding": embedding.of(table.hashes)} if embedding else {}
        types = table.labels.numbers if table.labels else 0 * places
        typed = types != MISSING if (types != MISSING).sum() >= embeddings.MIN_ROWS else places >= 0
        sites = table.sites.numbers[typed]
        scores = {
            n: mixing(z[typed], sites, types[typed]) for n, z in versions.items() if np.ptp(sites)
        }
        return cls(overview, effects, scores, _moved(found), pictures)


def _leading(x: np.ndarray) -> np.ndarray:
    """Gives as many principal components as an embedding has, which scales no column either."""
    return components(np.nan_to_num(centred_by(x, np.zeros(len(x), int))), embeddings.SIZE)[0]


def _moved(found: Harmonized) -> list[tuple[str, float]]:
    with warnings.catch_warnings(action="ignore"):  # of a column that is all gaps
        before = found.known.model.kinds.without_codes(found.before)
        squares = np.nanmean(np.square(found.after - before), 0)
        sizes = np.nan_to_num(np.sqrt(squares) / np.nanstd(before, 0), posinf=0)
    names = found.run.data.format.measured
    return [(names[n], float(sizes[n])) for n in np.argsort(-sizes)[:_MOVED] if sizes[n]]
