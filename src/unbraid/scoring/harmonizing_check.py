"""What harmonising did: how much of the site is left, and how much of the signal."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from unbraid.core.damage import intact
from unbraid.core.grouping import numbered
from unbraid.data.dataset import MISSING, Categories
from unbraid.data.targets import cuts_of, ranges
from unbraid.metrics.classification import recalls
from unbraid.runs.fingerprint import sample_hashes
from unbraid.runs.harmonizing import Harmonized
from unbraid.sites.harmonizing.checking import halves
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.harmonizing.observations import Observations
from unbraid.sites.harmonizing.regression import basis_of
from unbraid.sites.harmonizing.rows import per_unit
from unbraid.sites.predicting.features import Features

_MAX_FITTED, _MAX_ROWS, _MAPPED, _MAX_WIDTH, _FOLDS = 4000, 1500, 800, 300, 3
_MIN_ROWS, _MIN_FRESH = 12, 60
_MOVED = 10


class Probe(NamedTuple):
    """A score of predicting something: a balanced accuracy, or R² where `chance` is None."""

    name: str
    before: float
    after: float
    chance: float | None


@dataclass(frozen=True)
class Check:
    """A check of harmonising, on some samples that the fit which harmonised them has not seen.

    Attributes:
        refitted: the run was fitted to the samples, so another fit to half of them is judged.
        variance: the share that only the site explains, before and after.
        maps: before and after, the (N, 2) places of some samples, with their `sites`.
        kept: for those samples, the label or else something that was to be kept, by its name.
        moved: columns with the root mean square of their change, in standard deviations.
        pictures: a few, before and after.
    """

    rows: int
    refitted: bool
    site: list[Probe]
    variance: list[float]
    signal: list[Probe]
    maps: list[np.ndarray]
    sites: Categories
    kept: dict[str, Categories]
    moved: list[tuple[str, float]]
    pictures: list[Any]

    @classmethod
    def of(cls, found: Harmonized) -> Self:
        """Checks a harmonised data set. The maps and the pictures are of the result itself."""
        dataset, order = found.dataset, found.table.shuffled
        judged, probed = _unseen(found, order[:_MAX_FITTED])
        x = _vectors(judged, probed := probed[:_MAX_ROWS])[0] if len(probed) >= _MIN_ROWS else []
        linear, sites = [_filled(part) for part in x], found.sites.numbers[probed]
        trees = ExtraTreesClassifier(
            40, min_samples_leaf=3, class_weight="balanced", random_state=0
        )
        site = [_classified("linear", linear, sites), _classified("trees", x, sites, trees)]
        rows, subjects = dataset.rows[probed], found.table.subject_numbers[probed]
        signal = [_signal(name, linear, v[rows], subjects) for name, v in _known(found).items()]
        both, pictures = _vectors(found, mapped := order[:_MAPPED])
        maps = [_map(np.nan_to_num(part)) for part in both if len(mapped) >= _MIN_ROWS]
        site_probes, signal_probes = (list(filter(None, some)) for some in (site, signal))
        dots = maps, found.sites[mapped], _colouring(found, dataset.rows[mapped])
        variance = [_explained(part, found.table[probed]) for part in x if site_probes]
        scores = judged is not found, site_probes, variance, signal_probes
        return cls(len(probed), *scores, *dots, _moved(found), pictures)


def _explained(x: np.ndarray, table: Observations) -> float:
    """Gives the share of the variance that the site explains, beyond chance and all else known."""
    x, named = np.nan_to_num(x), [table.labels] if table.labels else []
    known = [np.ones((len(x), 1))]
    for values in table.covariates.values():
        if _is_number(values):
            known.append(np.nan_to_num(values - np.nanmean(values))[:, None] / np.nanstd(values))
        else:
            named.append(Categories.of(values.tolist()))
    known += [np.eye(len(one.names) + 1)[one.numbers] for one in (*named, table.sites)]
    fewer, more = (basis_of(np.hstack(parts)) for parts in (known[:-1], known))
    total, without, with_site = (np.square(part).sum() for part in (x, fewer.T @ x, more.T @ x))
    chance = (total - with_site) * (more.shape[1] - fewer.shape[1]) / max(1, len(x) - more.shape[1])
    return max(0.0, (with_site - without - chance) / (total + 1e-12))


def _unseen(found: Harmonized, places: np.ndarray) -> tuple[Harmonized, np.ndarray]:
    """Gives some of these places, harmonised by a fit without them.

    On its own rows a fit centres each site exactly, and a probe then does worse than guessing.
    """
    table, known = found.table[places], found.known
    seen, format_ = np.isin(table.hashes, known.fitted), found.run.data.format
    if not (known.knows_kinds and format_.measured):  # a picture's code varies in its last digits
        hashes = sample_hashes(found.dataset.samples, format_, found.dataset.rows[places])
        known_hashes = intact(found.run.training_hashes)
        trained = np.isin(hashes, () if known_hashes is None else known_hashes)
        # An earlier release fitted only the training rows.
        seen |= trained.any() if known.knows_kinds else trained
    # Nor can its fit be made again, so it is judged on whatever rows it has not seen.
    if (~seen).sum() >= min(_MIN_FRESH, len(places)) or not known.knows_kinds:
        return found, places[~seen]
    y = table.labels.numbers if table.labels else 0 * places
    half = halves(table.sites.numbers, y, table.subject_numbers)
    if len(table.sites[half].present) < 2 or half.sum() < _MIN_ROWS:
        return found, places[:0]
    told = {one.name for one in known.covariates}
    covariates = {
        name: values
        for name, values in table.covariates.items()
        if name in told and len(Categories.of(values[half].tolist()).names) > 1
    }
    parts = dict(zip(known.sites, known.parts, strict=False))
    table = replace(table, sites=replace(table.sites, parts=parts))
    table = replace(table, covariates=covariates, labels=table.labels if known.classes else None)
    with warnings.catch_warnings(action="ignore"):  # the whole fit has said it all
        fit = Harmonization.fit(
            table[half], known.model.kinds, known.strength, (), not format_.measured
        )
        sites = table.sites.matched_to(fit.sites).numbers
        others = ~half & (sites != MISSING)
        test, to = table[others], found.to if found.to in fit.sites else None
        after = found.after.copy()
        after[places[others]] = fit.transform(
            test.x, sites[others], test.covariates, found.method, to, order=test.order
        )
    return replace(found, known=fit, after=after, to=to), places[others]


def _known(found: Harmonized) -> dict[str, np.ndarray]:
    """Gives the label, the target and the covariates, as numbers or as text."""
    dataset, known = found.dataset, {}
    if dataset.targets is not None:
        known[dataset.columns.get("target", "the target")] = dataset.targets
    elif dataset.labels and not found.run.data.cuts:
        known[dataset.columns.get("label", "the class")] = dataset.labels.spelled()
    return known | dataset.covariates


def _colouring(found: Harmonized, rows: np.ndarray) -> dict[str, Categories]:
    """Colours the rows by the first known column that varies. A number is cut into ranges."""
    for name, values in _known(found).items():
        if len((colours := Categories.of(values[rows].tolist())).names) > 1:
            is_number = _is_number(own := values[rows]) and not np.isinf(own).any()
            return {name: ranges(own, cuts_of(own)) if is_number else colours}
    return {}


def _is_number(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and len(np.unique(values[np.isfinite(values)])) > 2


def _vectors(found: Harmonized, places: np.ndarray) -> tuple[list[np.ndarray], list[Any]]:
    """Standardises the values before and after, with their gaps. Pictures go by their pixels."""
    kinds, shown = found.known.model.kinds, list[Any]()
    both = [found.before[places], found.after[places]]
    both = [np.where(kinds.names == "unchanged", x, kinds.features(x)) for x in both]
    if not found.run.data.format.measured:
        from unbraid.scoring.harmonized_pictures import picture_vectors  # and with it PyTorch

        both, shown = picture_vectors(found, places)
    with warnings.catch_warnings(action="ignore"):  # of a column that is all gaps
        return [(x - np.nanmean(x, 0)) / (np.nanstd(x, 0) + 1e-12) for x in both], shown


def _filled(x: np.ndarray) -> np.ndarray:
    """Prepares values for a linear model, which can take neither gaps nor so many columns."""
    return Features.fit(x := np.nan_to_num(x), max_width=_MAX_WIDTH)(x)


def _classified(
    name: str,
    both: list[np.ndarray],
    y: np.ndarray,
    model: Any = None,
    subjects: np.ndarray | None = None,
) -> Probe | None:
    kept = (y != MISSING) & (np.bincount(y + 1)[y + 1] >= _FOLDS)
    if kept.sum() < _MIN_ROWS or (count := len(set(y[kept]))) < 2:
        return None
    model = LogisticRegression(class_weight="balanced") if model is None else model
    folds = _folds(y[kept], np.arange(kept.sum()) if subjects is None else subjects[kept])
    with warnings.catch_warnings(action="ignore"):  # of convergence
        guesses = [cross_val_predict(model, x[kept], y[kept], cv=folds) for x in both]
    before, after = (float(recalls(guessed, y[kept]).mean()) for guessed in guesses)
    return Probe(name, before, after, 1 / count)


def _folds(y: np.ndarray, subjects: np.ndarray) -> PredefinedSplit:
    """Deals each class's subjects out to the folds in turn, or its rows if it is one subject."""
    units = numbered(subjects)
    if units.max() < _FOLDS or np.median(np.bincount(numbered(per_unit(y, units)))) < 2:
        units = np.arange(len(y))
    turns = np.argsort(np.argsort(per_unit(y, units), kind="stable"))
    return PredefinedSplit(turns[units] % _FOLDS)


def _signal(
    name: str, both: list[np.ndarray], values: np.ndarray, subjects: np.ndarray
) -> Probe | None:
    if not _is_number(values):
        return _classified(name, both, Categories.of(values.tolist()).numbers, None, subjects)
    if (kept := np.isfinite(values)).sum() < _MIN_ROWS:
        return None
    model, folds = RidgeCV(np.geomspace(0.1, 1e4, 11)), _folds(0 * subjects[kept], subjects[kept])
    before, after = (
        r2_score(values[kept], cross_val_predict(model, x[kept], values[kept], cv=folds))
        for x in both
    )
    return Probe(name, before, after, None)


def _map(x: np.ndarray) -> np.ndarray:
    """Gives the first two principal components."""
    return np.pad(Features.fit(x, max_width=2)(x), ((0, 0), (0, 2)))[:, :2]


def _moved(found: Harmonized) -> list[tuple[str, float]]:
    if not (names := found.run.data.format.measured):
        return []
    with warnings.catch_warnings(action="ignore"):  # of a column that is all gaps
        before = found.known.model.kinds.without_codes(found.before)
        squares = np.nanmean(np.square(found.after - before), 0)
        sizes = np.nan_to_num(np.sqrt(squares) / np.nanstd(before, 0), posinf=0)
    return [(names[n], float(sizes[n])) for n in np.argsort(-sizes)[:_MOVED] if sizes[n]]
