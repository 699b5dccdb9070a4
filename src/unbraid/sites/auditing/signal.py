"""How much the site matters: how well the samples tell it, and which of their parts do."""

import numpy as np

from unbraid.core.grouping import centred_by, contingency_table
from unbraid.core.seeds import at_most
from unbraid.core.sequences import as_vectors
from unbraid.data.dataset import MISSING
from unbraid.groups.confounding import subject_table
from unbraid.groups.groups import Groups
from unbraid.metrics.classification import recalls
from unbraid.planning.plan import Plan
from unbraid.sites.auditing.assessment import Sites, SiteSignal
from unbraid.sites.effects import SiteEffects
from unbraid.sites.predicting.candidates import Candidate, Labelled
from unbraid.sites.predicting.features import Features
from unbraid.sites.predicting.selection import out_of_fold
from unbraid.splits.folds import row_folds
from unbraid.splits.splits import units_of

# Caps on the time of predicting the site.
_MAX_ROWS, _MAX_SITES, _MAX_WIDTH = 3000, 200, 256
# How many parts are named, and the share of variance from which one is. Chosen by judgement.
_NAMED_PARTS, _NOTABLE = 5, 0.1


def known_sites(plan: Plan, rows: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Gives the training rows' styles, and each of these rows' number among them or MISSING."""
    if (styles := plan.dataset.styles) is None:
        return (), np.full(len(rows), MISSING)
    names = styles[plan.split.train].present
    return names, styles[rows].matched_to(names).numbers


def describe_sites(plan: Plan, groups: Groups) -> Sites | None:
    """Describes the sites of the training rows, if the data names two or more styles."""
    rows, y = plan.labelled()
    names, sites = known_sites(plan, rows)
    rows, y, sites = (part[sites != MISSING] for part in (rows, y, sites))
    if len(set(sites)) < 2:
        return None
    counts = contingency_table(sites, y, (len(names), len(plan.classes))).tolist()
    few, signal = at_most(np.arange(len(rows)), _MAX_ROWS), None
    if len(names) <= _MAX_SITES:
        signal = _signal(plan, groups, rows[few], y[few], sites[few])
    subjects = by_subject(plan, rows, sites, y, len(names))
    return Sites(names=names, counts=counts, subjects=subjects, signal=signal)


def by_subject(
    plan: Plan, rows: np.ndarray, groups: np.ndarray, y: np.ndarray, count: int
) -> list[list[float]] | None:
    """Counts the subjects of each of `count` groups and each class, if the data names subjects."""
    if plan.dataset.subjects is None:
        return None
    return subject_table(
        groups, y, units_of(plan.dataset, rows), (count, len(plan.classes))
    ).tolist()


def site_vectors(plan: Plan, groups: Groups, rows: np.ndarray) -> np.ndarray:
    """Gives the (N, F) numbers in which a site would show: for pixels, those of their style."""
    convert = as_vectors if plan.modality.is_vector else groups.style_features.statistics
    return plan.inputs.vectors(rows, convert)


def _signal(
    plan: Plan, groups: Groups, rows: np.ndarray, y: np.ndarray, sites: np.ndarray
) -> SiteSignal | None:
    x = site_vectors(plan, groups, rows)
    x = (x - x.mean(0)) / (x.std(0) + 1e-6)
    features, subjects = Features.fit(x, max_width=_MAX_WIDTH)(x), units_of(plan.dataset, rows)
    data = Labelled(features, sites, 0 * sites, subjects, sites.max() + 1)
    folds = row_folds(sites, subjects, 3, plan.config.seed)
    logits = out_of_fold([Candidate("logistic", 0.1, 0)], data, folds)[0]
    if len(set(sites[tested := ~np.isnan(logits[:, 0])])) < 2:
        return None
    each = recalls(logits[tested].argmax(1), sites[tested])
    # Beyond the class, or every marker of a class would seem to mark the site that has most of it.
    effects = SiteEffects.fit(x, y, sites, (data.classes, y.max() + 1), isotropic=True)
    within = np.square(centred_by(x, y) / effects.noise.spread).sum(0)
    explained = effects.site_squares
    by_chance = (len(set(zip(y, sites, strict=True))) - len(set(y))) / len(y)
    shares = {
        name: float(explained[index].sum() / (within[index].sum() + 1e-9) - by_chance)
        for name, index in plan.format.parts.items()
    }
    best = sorted(shares, key=shares.__getitem__, reverse=True)[:_NAMED_PARTS]
    parts = {name: shares[name] for name in best if shares[name] >= _NOTABLE}
    return SiteSignal(accuracy=each.mean(), chance=1 / len(each), parts=parts)
