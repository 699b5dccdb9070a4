"""Making the regressor of a run that predicts a number."""

from typing import Any

import numpy as np
import torch

from unbraid.core.grouping import means_by
from unbraid.core.seeds import at_most
from unbraid.data.vectors import vectors_of
from unbraid.planning.labelling import Labelling
from unbraid.planning.plan import Plan
from unbraid.sites.auditing.signal import known_sites
from unbraid.sites.predicting.candidates import Scorer
from unbraid.sites.predicting.features import Features
from unbraid.sites.predicting.regression import Regression, fit_regression
from unbraid.splits.splits import units_of

_MAX_FITTED_VALUES, _MAX_FITTED_ROWS = 2**25, 50_000


@torch.no_grad()
def select_regressor(plan: Plan, labelling: Labelling, model: Any) -> None:
    """Fits it to the samples' vectors, and makes its prediction the content code."""
    most = min(_MAX_FITTED_ROWS, _MAX_FITTED_VALUES // plan.format.vector_width)
    places = at_most(np.arange(len(labelling.rows)), most, plan.config.seed)
    x, y = vectors_of(plan.inputs, rows := labelling.rows[places]), labelling.labels[places]
    gaps = plan.format.gap_columns if plan.config.classifier.gaps else np.arange(0)
    targets, centre = _centred(plan, rows)
    scorer, error = _fitted(plan, rows, x, targets, np.r_[plan.format.signal_columns, gaps])
    # The logits of the target's ranges, if the error is normal. They are linear in the prediction.
    means = means_by(targets[:, None], y, len(plan.classes))[:, 0]
    slopes = means / (error + np.square(targets - means[y]).mean() + 1e-3 * targets.var())
    bias = slopes * (scorer.bias - means / 2)
    logits = Scorer(scorer.weight * slopes, bias, *scorer[2:4], scorer.from_hidden * slopes)
    model["encoder"].adopt(logits, logits(x), model["classifier"])
    # So is the content, and a straight line reads the prediction back from it.
    content = model["encoder"].content(torch.from_numpy(x)).double().numpy()
    weight = np.linalg.lstsq(content - content.mean(0), scorer(x), rcond=1e-3)[0]
    bias = (scorer(x) - content @ weight).mean(0)
    unused = np.zeros((len(weight), len(scorer.hidden_bias))), 0 * scorer.hidden_bias
    model["regressor"].adopt(Scorer(weight, bias, *unused, 0 * scorer.from_hidden), centre)


@torch.no_grad()
def fit_regressor(plan: Plan, labelling: Labelling, model: Any) -> None:
    """Fits it to the trained content code."""
    rows, size = (
        at_most(labelling.rows, _MAX_FITTED_ROWS, plan.config.seed),
        plan.config.method.content,
    )
    x = vectors_of(plan.inputs, rows, lambda batch: model.encode(batch).mean[:, :size])
    targets, centre = _centred(plan, rows)
    model["regressor"].adopt(_fitted(plan, rows, x, targets, None).scorer, centre)


def _centred(plan: Plan, rows: np.ndarray) -> tuple[np.ndarray, float]:
    assert plan.dataset.targets is not None
    targets = plan.dataset.targets[rows]
    return targets - targets.mean(), float(targets.mean())


def _fitted(
    plan: Plan, rows: np.ndarray, x: np.ndarray, targets: np.ndarray, columns: np.ndarray | None
) -> Regression:
    features, subjects = Features.fit(x, columns), units_of(plan.dataset, rows)
    sites = known_sites(plan, rows)[1] if plan.dataset.has_sites else 0 * rows
    found = fit_regression(features(x), targets, sites, subjects, plan.config.seed)
    return found._replace(scorer=features.absorbed(found.scorer, x.shape[1]))
