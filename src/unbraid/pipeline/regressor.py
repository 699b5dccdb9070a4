"""Making the regressor of a run that predicts a number."""

from typing import Any

import numpy as np
import torch

from unbraid.core.seeds import at_most
from unbraid.groups.shifts import means_by
from unbraid.heads.candidates import Scorer
from unbraid.heads.features import Features
from unbraid.heads.regression import fit_regression
from unbraid.pipeline.plan import Plan
from unbraid.pipeline.sites import known_sites
from unbraid.pipeline.supervision import Labelling
from unbraid.pipeline.vectors import vectors_of
from unbraid.splits.splits import units_of

_MAX_FITTED_VALUES, _MAX_FITTED_ROWS = 2**25, 50_000


def select_regressor(plan: Plan, labelling: Labelling, model: Any) -> None:
    """Fits it to the samples' vectors, and makes its prediction the content code."""
    width = plan.format.vector_width
    most = min(_MAX_FITTED_ROWS, _MAX_FITTED_VALUES // width)
    places = at_most(np.arange(len(labelling.rows)), most, plan.config.seed)
    x, gaps = vectors_of(plan.inputs, rows := labelling.rows[places]), plan.format.gap_columns
    columns = np.r_[plan.format.signal_columns, gaps[: len(gaps) * plan.config.classifier.gaps]]
    scorer, error, targets = _fitted(plan, rows, x, columns)
    # The logits of the target's ranges, if the error is normal. They are linear in the prediction.
    centres = means_by(targets[:, None], labelling.labels[places], len(plan.classes))[:, 0]
    variance = error + np.square(targets - centres[labelling.labels[places]]).mean()
    slopes = (centres - targets.mean()) / (variance + 1e-3 * targets.var())
    bias = slopes * (scorer.bias - (centres + targets.mean()) / 2)
    logits = Scorer(scorer.weight * slopes, bias, *scorer[2:4], scorer.from_hidden * slopes)
    model["encoder"].adopt(logits, logits(x), model["classifier"])
    # The classifier gives those logits back, and any two of them give the prediction.
    weight, shift = (part.detach().double().numpy() for part in model["classifier"].parameters())
    gain, middle = slopes[-1] - slopes[0], (centres + targets.mean()) / 2 * slopes
    level = (shift[-1] - shift[0] + middle[-1] - middle[0]) / gain
    unused = np.zeros((weight.shape[1], len(scorer.hidden_bias))), 0 * scorer.hidden_bias
    along = (weight[-1] - weight[0])[:, None] / gain
    model["regressor"].adopt(Scorer(along, np.array([level]), *unused, 0 * scorer.from_hidden))


@torch.no_grad()
def fit_regressor(plan: Plan, labelling: Labelling, model: Any) -> None:
    """Fits it to the trained content code."""
    rows = at_most(labelling.rows, _MAX_FITTED_ROWS, plan.config.seed)
    size = plan.config.method.content
    x = vectors_of(plan.inputs, rows, lambda batch: model.encode(batch).mean[:, :size])
    model["regressor"].adopt(_fitted(plan, rows, x, None)[0])


def _fitted(
    plan: Plan, rows: np.ndarray, x: np.ndarray, columns: np.ndarray | None
) -> tuple[Scorer, float, np.ndarray]:
    assert plan.dataset.targets is not None
    features, targets = Features.fit(x, columns), plan.dataset.targets[rows]
    sites = known_sites(plan, rows)[1] * plan.dataset.has_sites
    found = fit_regression(
        features(x), targets, sites, units_of(plan.dataset, rows), plan.config.seed
    )
    return features.absorbed(found.scorer, x.shape[1]), found.error, targets
