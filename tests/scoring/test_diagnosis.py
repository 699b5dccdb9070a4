import numpy as np
import torch
from made_up import QUICK, bars

from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.scoring.diagnosis import diagnosis
from unbraid.scoring.evaluation import evaluate
from unbraid.scoring.scores import Evaluation
from unbraid.sources.in_memory import dataset_from

X, Y, _ = bars(300)


def told(x, y, spoil=None, **settings):
    run = fit(make_plan(dataset_from(x, y), QUICK | {"method.name": "plain"} | settings))
    with torch.no_grad():
        for weight in run.codes.model[spoil].parameters() if spoil else ():
            weight.zero_()
    return diagnosis(evaluate(run))


def test_each_cause_is_named():
    rng = np.random.default_rng(0)
    assert told(X, Y, **{"training.steps": 60}) is None
    assert "all alike" in told(0 * X + 9, Y)
    assert "collapsed" in told(X, Y, spoil="encoder")
    assert "the labels are sound" in told(X, Y, spoil="classifier")
    assert "labels may not belong" in told(X, rng.permutation(Y))
    rare = np.arange(1000) < 10
    said = told(rng.normal(size=(1000, 4)) + rare[:, None], rare, spoil="classifier")
    assert "Too few samples" in said and "'True' has 2" in said and "Nothing" not in said


def test_a_weak_signal_is_not_called_none():
    y = np.arange(2000) % 2
    dataset = dataset_from(np.random.default_rng(0).normal(size=(2000, 2)), y)
    found = Evaluation(dataset, None, scores={"balanced_accuracy": 0.515, "roc_auc": 0.55})
    assert "signal is weak" in diagnosis(found)
    found.scores["roc_auc"] = 0.52
    assert "Nothing was learned" in diagnosis(found)
