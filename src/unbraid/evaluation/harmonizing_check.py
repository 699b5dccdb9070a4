"""What harmonising did: how much of the site is left, and how much of the signal."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from unbraid.core.seeds import at_most, stream
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.targets import cuts_of, ranges
from unbraid.evaluation.harmonizing import Harmonized
from unbraid.groups.style_filters import StyleFilters
from unbraid.heads.features import Features
from unbraid.metrics.classification import recalls
from unbraid.runs.fingerprint import sample_hashes

_MAX_ROWS, _MAPPED, _MAX_WIDTH, _FOLDS = 2000, 800, 300, 3
_MIN_ROWS, _MIN_FRESH = 12, 60
_MOVED, _SHOWN = 10, 12


class Probe(NamedTuple):
    """How well something is predicted, as a balanced accuracy, or as R² where `chance` is None."""

    name: str
    before: float
    after: float
    chance: float | None


@dataclass(frozen=True)
class Check:
    """Measured on some of the samples.

    Attributes:
        fresh: none of them was used in fitting, so the site's probes can be believed.
        maps: before and after, the (N, 2) places of some samples, with their `sites`.
        kept: for those samples, the label or else something that was to be kept, by its name.
        moved: columns with the root mean square of their change, in standard deviations.
        pictures: a few, before and after.
    """

    rows: int
    fresh: bool
    site: list[Probe]
    signal: list[Probe]
    maps: list[np.ndarray]
    sites: Categories
    kept: dict[str, Categories]
    moved: list[tuple[str, float]]
    pictures: list[list[Tensor]]

    @classmethod
    def of(cls, found: Harmonized) -> Self:
        """Samples that fitted the harmonisation are left out, if enough others are there."""
        dataset, run = found.dataset, found.run
        places = at_most(np.arange(len(dataset.rows)), 5 * _MAX_ROWS)
        hashes = sample_hashes(dataset.samples, run.data.format, dataset.rows[places])
        unseen = places[~np.isin(hashes, run.parts.get("training_hashes", ()))]
        fresh = len(unseen) >= min(_MIN_FRESH, len(places))
        probed = at_most(unseen if fresh else places, _MAX_ROWS)
        mapped = at_most(places, _MAPPED)
        used = np.union1d(probed, mapped)
        both, pictures = _vectors(found, used)
        x = [part[used.searchsorted(probed)] for part in both]
        rows, sites = dataset.rows[probed], found.sites.numbers[probed]
        trees = RandomForestClassifier(60, class_weight="balanced", random_state=0)
        site = [_classified("linear", x, sites), _classified("trees", x, sites, trees)]
        signal = [_signal(name, x, values[rows]) for name, values in _known(found).items()]
        maps = [_map(part[used.searchsorted(mapped)]) for part in both if len(mapped) >= _MIN_ROWS]
        site_probes, signal_probes = (list(filter(None, some)) for some in (site, signal))
        dots = maps, found.sites[mapped], _colouring(found, dataset.rows[mapped])
        return cls(len(probed), fresh, site_probes, signal_probes, *dots, _moved(found), pictures)


def _known(found: Harmonized) -> dict[str, np.ndarray]:
    """The label, the target and the covariates, as numbers or as text."""
    dataset, known = found.dataset, {}
    if dataset.targets is not None:
        known[dataset.columns.get("target", "the target")] = dataset.targets
    elif dataset.labels and not found.run.data.cuts:
        known[dataset.columns.get("label", "the class")] = dataset.labels.spelled()
    return known | dataset.covariates


def _colouring(found: Harmonized, rows: np.ndarray) -> dict[str, Categories]:
    """The first of those that varies. A number is cut into ranges."""
    for name, values in _known(found).items():
        if len((colours := Categories.of(values[rows].tolist())).names) > 1:
            is_number = _is_number(own := values[rows]) and not np.isinf(own).any()
            return {name: ranges(own, cuts_of(own)) if is_number else colours}
    return {}


def _is_number(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and len(np.unique(values[np.isfinite(values)])) > 2


def _vectors(found: Harmonized, places: np.ndarray) -> tuple[list[np.ndarray], list[list[Tensor]]]:
    """Before and after, standardised. Pictures are judged by their pixels, not their codes."""
    both, shown = [found.before[places], found.after[places]], []
    if not found.run.data.format.measured:
        drawn = [(x, (x + change).clamp(0, 1)) for _, x, change in found.drawn(places)]
        pictures = [torch.cat(part) for part in zip(*drawn, strict=True)]
        filters = StyleFilters.draw(pictures[0].shape[1])
        both = [
            torch.cat([filters.statistics(x), adaptive_avg_pool2d(x, 9).flatten(1)], 1).numpy()
            for x in pictures
        ]
        sites = found.sites.numbers[places]
        lots = stream(0, "shown").random(len(sites))
        turn = [(lots[sites == s] < lot).sum() for s, lot in zip(sites, lots, strict=True)]
        shown = [list(x[np.lexsort((sites, turn))[:_SHOWN]]) for x in pictures]
    with warnings.catch_warnings(action="ignore"):  # of a column that is all gaps
        both = [np.nan_to_num((x - np.nanmean(x, 0)) / (np.nanstd(x, 0) + 1e-12)) for x in both]
    return [Features.fit(x, max_width=_MAX_WIDTH)(x) for x in both], shown


def _classified(
    name: str, both: list[np.ndarray], y: np.ndarray, model: Any = None
) -> Probe | None:
    kept = (y != MISSING) & (np.bincount(y + 1)[y + 1] >= _FOLDS)
    if kept.sum() < _MIN_ROWS or (count := len(set(y[kept]))) < 2:
        return None
    model = LogisticRegression(class_weight="balanced") if model is None else model
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # of convergence
        guesses = [cross_val_predict(model, x[kept], y[kept], cv=folds) for x in both]
    before, after = (float(recalls(guessed, y[kept]).mean()) for guessed in guesses)
    return Probe(name, before, after, 1 / count)


def _signal(name: str, both: list[np.ndarray], values: np.ndarray) -> Probe | None:
    if not _is_number(values):
        return _classified(name, both, Categories.of(values.tolist()).numbers)
    if (kept := np.isfinite(values)).sum() < _MIN_ROWS:
        return None
    model, folds = RidgeCV(np.geomspace(0.1, 1e4, 11)), KFold(5, shuffle=True, random_state=0)
    before, after = (
        r2_score(values[kept], cross_val_predict(model, x[kept], values[kept], cv=folds))
        for x in both
    )
    return Probe(name, before, after, None)


def _map(x: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    if x.shape[1] <= 2 or not x.any():
        return np.pad(x, ((0, 0), (0, 2)))[:, :2]
    x = Features.fit(x, max_width=30)(x)
    return TSNE(perplexity=min(30, len(x) / 4), max_iter=400, random_state=0).fit_transform(x)


def _moved(found: Harmonized) -> list[tuple[str, float]]:
    if not (names := found.run.data.format.measured):
        return []
    with warnings.catch_warnings(action="ignore"):  # of a column that is all gaps
        squares = np.nanmean(np.square(found.after - found.before), 0)
        sizes = np.nan_to_num(np.sqrt(squares) / np.nanstd(found.before, 0), posinf=0)
    return [(names[n], float(sizes[n])) for n in np.argsort(-sizes)[:_MOVED] if sizes[n]]
