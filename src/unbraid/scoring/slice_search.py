"""Searching a model's samples for the slices on which it fails."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas

from unbraid.core.threads import cpu_setup
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.predictions import Predictions
from unbraid.readers.columns.covariates import covariates_from
from unbraid.scoring.audit import sampled_plan
from unbraid.sites.leaning.auditing import LEVEL, ModelAudit, subjects_at
from unbraid.sites.leaning.slices import failing_slices, partitions_of

_MAX_COLUMNS = 200  # in a wider table, one column says little, and each costs power
_EXAMPLES = 10


def with_slices(
    audit: ModelAudit,
    predictions: Predictions,
    subjects: Categories | None,
    dataset: Dataset,
    settings: Mapping[str, Any],
) -> ModelAudit:
    """Adds the slices. The predictions and subjects are those of the data set's `rows`.

    A slice's rows are given as rows of the data set.
    """
    given = dataset.rows
    bare = replace(dataset, parts=None, styles=None, subjects=None, has_sites=False)
    with cpu_setup(None):
        plan, origins = sampled_plan(bare.only(given[predictions.complete]), settings)
        rows = np.union1d(*plan.split)
        vectors, columns = plan.inputs.vectors(rows), dict[str, np.ndarray]()
        if plan.format.features and vectors.shape[1] <= _MAX_COLUMNS:
            columns = covariates_from(pandas.DataFrame(plan.inputs.show(rows)), len(rows))
        places = given.searchsorted(origins[rows])
        predictions, who = predictions[places], subjects_at(subjects, places)
        cuts = list(partitions_of(vectors, columns, predictions))
        found = failing_slices(predictions, cuts, who, LEVEL)
    # The failures first.
    order = predictions.outcomes * (1 if predictions.classes else -1)
    few = (one.rows[order[one.rows].argsort(kind="stable")[:_EXAMPLES]] for one in found)
    examples = [[] if plan.modality.is_linear else plan.inputs.show(rows[some]) for some in few]
    slices = [one._replace(rows=origins[rows[one.rows]]) for one in found]
    return replace(audit, slices=slices, examples=examples)
