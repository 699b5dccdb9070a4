"""Scoring a run at a site that it never saw, beside its peers."""

import numpy as np
from scipy.special import log_softmax

from unbraid.core.errors import UnbraidError
from unbraid.core.seeds import at_most
from unbraid.data.dataset import Dataset
from unbraid.data.inputs import Inputs
from unbraid.metrics import intervals
from unbraid.metrics.classification import recalls
from unbraid.modalities.format import Format
from unbraid.modalities.registry import modality_named
from unbraid.planning import photographs
from unbraid.planning.preparing import make_plan
from unbraid.runs.run import Run
from unbraid.sites.predicting.features import Features
from unbraid.splits.folds import site_folds
from unbraid.splits.splits import units_of
from unbraid.studies.peers import PEERS, REGRESSION_PEERS, Rows, tuned

_MAX_PEER_ROWS, _MAX_TUNING_ROWS = 10_000, 2500


def site_scores(run: Run, dataset: Dataset) -> dict[str, float]:
    """Gives the balanced accuracy, or MAE, of the run and each peer at the left-out site.

    The run's also has a 95% interval, from "low" to "high", and for classes an AUC with its own.
    """
    assert dataset.labels is not None and dataset.styles is not None
    y, sites = dataset.labels.matched_to(run.data.classes).numbers, dataset.styles.numbers
    test = run.split.held_out[(y[run.split.held_out] >= 0) | bool(run.data.cuts)]
    if not len(test):
        raise UnbraidError("Every sample of this site is of a subject that another site has too.")
    train, inputs = at_most(run.split.train, _MAX_PEER_ROWS), run.inputs(dataset)
    outputs = run.predictor.of_rows(inputs, test).outputs
    regresses = dataset.targets is not None
    if dataset.targets is None:
        guesses = {"unbraid": outputs.argmax(1)}
    else:
        guesses, y = {"unbraid": outputs[:, 0]}, dataset.targets
    inputs, format_ = _for_peers(run, dataset, inputs)
    is_vector = modality_named(format_.kind).is_vector
    x, new = inputs.vectors(train), inputs.vectors(test)
    columns = format_.signal_columns if is_vector else None
    features = Features.fit(x, columns, 1024 if is_vector else 128)
    known = Rows(features(x), y[train], sites[train])
    few = at_most(np.arange(len(train)), _MAX_TUNING_ROWS)
    folds = site_folds(sites[train[few]], units_of(dataset, train[few]), 3)
    for name, (peer, grid) in (REGRESSION_PEERS if regresses else PEERS).items():
        setting = tuned(peer, grid, known.at(few), folds, regresses)
        guesses[name] = peer(known, features(new), sites[test], setting)
    subjects, truth = units_of(dataset, test), y[test]
    if regresses:
        scores = _errors(guesses, truth)
        if len(set(subjects)) > 1:
            errors = np.abs(guesses["unbraid"] - truth)
            scores["low"], scores["high"] = intervals.mean_interval(errors, subjects)
        return scores
    scores = {name: float(recalls(guessed, truth).mean()) for name, guessed in guesses.items()}
    right = guesses["unbraid"] == truth
    scores["low"], scores["high"] = intervals.balanced_accuracy_interval(right, truth, subjects)
    if len(set(truth)) > 1:
        auc = intervals.auc_with_interval(log_softmax(outputs.astype(float), 1), truth, subjects)
        scores["auc"], scores["auc_low"], scores["auc_high"] = auc
    return scores | {"samples": len(test), "classes": len(set(truth))}


def _for_peers(run: Run, dataset: Dataset, inputs: Inputs) -> tuple[Inputs, Format]:
    """Gives the run's own inputs. Beside a pretrained ResNet, pixels would be an unfair peer."""
    data = run.config.data
    if run.config.network.kind != "resnet" or photographs.obstacle(photographs.BACKBONE):
        return inputs, run.data.format
    kept = {"data.stack": data.stack, "data.skip_unreadable": data.skip_unreadable}
    plan = make_plan(dataset, kept | {"data.backbone": photographs.BACKBONE})
    return plan.inputs, plan.format


def _errors(guesses: dict[str, np.ndarray], y: np.ndarray) -> dict[str, float]:
    """Gives each model's errors, with what it takes to work out R² over several sites."""
    scores = {"samples": len(y), "mean": y.mean(), "variance": y.var()}
    for name, guessed in guesses.items():
        scores |= {name: np.abs(guessed - y).mean(), f"{name}_mse": np.square(guessed - y).mean()}
    return {name: float(value) for name, value in scores.items()}
