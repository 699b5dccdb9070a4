"""Pooling the predictions for a subject's samples, such as the tiles of one slide."""

import numpy as np

from unbraid.core.grouping import means_by
from unbraid.metrics.classification import macro_auroc, recalls
from unbraid.metrics.regression import Errors
from unbraid.scoring.scores import Evaluation
from unbraid.splits.splits import units_of


def subject_scores(found: Evaluation) -> dict[str, float]:
    """Scores each subject's mean prediction, if subjects repeat and each has one true value."""
    dataset, rows = found.dataset, found.dataset.rows
    said = found.probabilities if found.numbers is None else found.numbers[:, None]
    if said is None or dataset.subjects is None:
        return {}
    true = found.labels if dataset.targets is None else dataset.targets[rows]
    assert true is not None
    _, firsts, subject = np.unique(units_of(dataset, rows), return_index=True, return_inverse=True)
    if len(firsts) == len(rows) or (true != true[firsts][subject]).any():
        return {}
    pooled, true = means_by(said, subject, len(firsts)), true[firsts]
    if found.numbers is not None:
        return {"subject_mae": Errors.of(pooled[:, 0], true).mae}
    scores = {"subject_balanced_accuracy": float(recalls(pooled.argmax(1), true).mean())}
    return scores | ({"subject_roc_auc": macro_auroc(pooled, true)} if len(set(true)) > 1 else {})
