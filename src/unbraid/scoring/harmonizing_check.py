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
from unbraid.metrics.classification import recalls
from unbraid.runs.fingerprint import sample_hashes
from unbraid.runs.harmonizing import Harmonized
from unbraid.sites.describing.agreement import Agreement, agreement
from unbraid.sites.describing.overview import MIN_ROWS, in_deviations
from unbraid.sites.describing.variables import all_variables, is_number, kept_variables, levels_of
from unbraid.sites.describing.variance import variance_shares
from unbraid.sites.harmonizing.checking import halves
from unbraid.sites.harmonizing.harmonization import Harmonization
from unbraid.sites.harmonizing.rows import per_unit
from unbraid.sites.predicting.features import Features

_MAX_FITTED, _MAX_ROWS, _MAX_WIDTH, _FOLDS = 4000, 1500, 300, 3
_MIN_FRESH = 60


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
        variance: the share that each variable explains, before and after.
        replicates: their agreement before and after, if there are some.
    """

    rows: int
    refitted: bool
    site: list[Probe]
    variance: dict[str, np.ndarray]
    signal: list[Probe]
    replicates: list[Agreement]

    @classmethod
    def of(cls, found: Harmonized) -> Self:
        """Checks a harmonised data set."""
        judged, probed = _unseen(found, found.table.shuffled[:_MAX_FITTED])
        if len(probed) < MIN_ROWS:
            return cls(len(probed), judged is not found, [], {}, [], [])
        x, table = standardised(judged, probed := probed[:_MAX_ROWS])[0], found.table[probed]
        linear, sites, subjects = list(map(_filled, x)), table.sites.numbers, table.subject_numbers
        trees = ExtraTreesClassifier(
            40, min_samples_leaf=3, class_weight="balanced", random_state=0
        )
        site = [_classified("linear", linear, sites), _classified("trees", x, sites, trees)]
        kept = kept_variables(table, roles := found.dataset.columns)
        signal = [_signal(name, linear, values, subjects) for name, values in kept.items()]
        variance = variance_shares(x, all_variables(table, roles))
        replicates = [agreement(part, sites, subjects) for part in x]
        scores = (
            [*filter(None, site)],
            variance,
            [*filter(None, signal)],
            [*filter(None, replicates)],
        )
        return cls(len(probed), judged is not found, *scores)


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
    if len(table.sites[half].present) < 2 or half.sum() < MIN_ROWS:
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


def on_scales(found: Harmonized, places: np.ndarray) -> list[np.ndarray]:
    """Gives some rows of a table before and after, on the scales on which it was corrected."""
    kinds, both = found.known.model.kinds, (found.before[places], found.after[places])
    return [np.where(kinds.names == "unchanged", x, kinds.features(x)) for x in both]


def standardised(found: Harmonized, places: np.ndarray) -> tuple[list[np.ndarray], list[Any]]:
    """Standardises some rows before and after. Pictures go by their pixels, and a few are given."""
    if found.run.data.format.measured:
        return list(map(in_deviations, on_scales(found, places))), []
    from unbraid.scoring.harmonized_pictures import picture_vectors  # and with it PyTorch

    both, shown = picture_vectors(found, places)
    return list(map(in_deviations, both)), shown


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
    if kept.sum() < MIN_ROWS or (count := len(set(y[kept]))) < 2:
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
    if not is_number(values):
        return _classified(name, both, levels_of(values).numbers, None, subjects)
    if (kept := np.isfinite(values)).sum() < MIN_ROWS:
        return None
    model, folds = RidgeCV(np.geomspace(0.1, 1e4, 11)), _folds(0 * subjects[kept], subjects[kept])
    before, after = (
        r2_score(values[kept], cross_val_predict(model, x[kept], values[kept], cv=folds))
        for x in both
    )
    return Probe(name, before, after, None)
