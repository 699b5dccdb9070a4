"""Training that went wrong is stopped or explained, by the cause that the evidence supports."""

import warnings

import numpy as np
import pytest
import torch
from made_up import QUICK, bars, dots, flags, patients

from unbraid import UnbraidError, UnbraidWarning
from unbraid.core.batch import Term, UnwatchedTerm
from unbraid.methods import Phase
from unbraid.networks.model import Model
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.runs.folder import RunFolder
from unbraid.runs.resuming import train_into
from unbraid.sources.in_memory import dataset_from
from unbraid.training import loop
from unbraid.training.divergence import SIZE, TOTAL, check_losses
from unbraid.training.settings import TrainingSettings
from unbraid.training.state import TrainingState
from unbraid.training.updates import update

X, Y, _ = bars(300)
TOO_FAST = QUICK | {"training.steps": 60, "training.learning_rate": 1}


def test_a_rate_of_1_fails_and_costs_no_earlier_run(tmp_path, cli):
    patients().to_csv(data := tmp_path / "a.csv")
    cli("train", data, "--out", run := tmp_path / "run", *flags())
    before = cli("evaluate", run).out
    for how in ("--overwrite", "--resume"):
        said = cli("train", data, "--out", run, how, *flags(TOO_FAST), status=2).err
        assert "diverged" in said and "Lower training.learning_rate" in said
    assert cli("evaluate", run).out == before


def test_a_blow_up_before_a_stop_is_remembered(tmp_path, monkeypatch):
    folder, data = RunFolder(tmp_path), dataset_from(patients()[["marker", "cost"]], Y[:120])
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", 1e9)
    messages = []
    for _ in range(2):
        with pytest.raises(UnbraidError, match="diverged") as failure:
            train_into(folder, data, TOO_FAST, resume=True)
        messages.append(str(failure.value))
    assert folder.checkpoint.exists() and messages[0] == messages[1]


def test_the_sparsity_term_hides_no_blow_up():
    x, factors = dots()
    settings = {"method.name": "sw-vae", "training.steps": 60, "training.learning_rate": 0.25}
    plan = make_plan(dataset_from(x, factors=factors), QUICK | settings)
    assert plan.config.method.sparsity == 6000
    with pytest.raises(UnbraidError, match="diverged"):
        fit(plan)


@pytest.mark.parametrize(("kind", "total", "size"), [(Term, -4, 8), (UnwatchedTerm, 2, 2)])
def test_a_term_is_unwatched_by_its_type_and_not_by_its_name(kind, total, size):
    def loss(model, step):
        weight = model["encoder"].weight.sum()
        return {"error": Term(weight, 2.0), "sparsity": kind(-3 * weight, 2.0)}

    model = Model({"encoder": torch.nn.Linear(1, 1, bias=False)}, None)
    torch.nn.init.ones_(model["encoder"].weight)
    values = update(TrainingState(model, [Phase(loss)], TrainingSettings(), False), None)
    assert (values[TOTAL], values[SIZE]) == (total, size)
    assert model["encoder"].weight.grad == -4  # it is trained on either way


def test_a_diverging_classifier_names_its_own_rate():
    settings = {"method.name": "clear", "classifier.steps": 60, "classifier.learning_rate": 1e30}
    with pytest.raises(UnbraidError, match="Lower classifier.learning_rate"):
        fit(make_plan(dataset_from(X, Y), QUICK | settings))


@pytest.mark.parametrize(
    ("totals", "errors", "outcome"),
    [
        ([100, 1e6, 1e4], [50, 50, 40], pytest.raises(UnbraidError, match="ended at 1e")),
        ([100, 1e6, 95], [50, 50, 40], pytest.raises(UnbraidError, match="ended at 95")),
        ([100, 1e6, 70], [50, 60, 60], pytest.raises(UnbraidError, match="decoder")),
        ([100, 1e12, 70], [50, 60, 40], pytest.raises(UnbraidError, match="by step 50")),
        ([100, 1e6, 70], [50, 60, 20], pytest.warns(UnbraidWarning, match="came back")),
        ([100, 300, 110], [50, 60, 55], warnings.catch_warnings(action="error")),
    ],
)
def test_only_a_lasting_blow_up_fails(totals, errors, outcome):
    losses = [
        {"step": step, TOTAL: total, SIZE: total, "kl": total, "reconstruction": error}
        for step, total, error in zip((1, 50, 100), totals, errors, strict=True)
    ]
    with outcome:
        check_losses(losses)


def test_a_loss_that_its_schedule_raises_has_not_diverged():
    x = patients(40)[["marker", "weight"]]
    settings = {"method.name": "annealed-vae", "preset": "paper", "training.steps": 60}
    with warnings.catch_warnings(action="error"):
        assert fit(make_plan(dataset_from(x), settings)).codes.history[-1]["capacity_gap"] > 10


@pytest.mark.parametrize("method", ["clear-debiased", "plain"])
def test_a_loss_that_jumps_at_each_rare_sample_has_not_diverged(method):
    rare = np.arange(1000) < 10
    x = np.random.default_rng(0).normal(size=(1000, 8)) + 4 * rare[:, None]
    plan = make_plan(dataset_from(x, rare), {"method.name": method, "training.steps": 100})
    with warnings.catch_warnings(action="error"):
        losses = [row["classification"] for row in fit(plan).codes.history]
    assert max(losses) > 5 * min(losses)


def test_a_blow_up_that_ends_in_an_empty_code_fails():
    rows = ((1, 400, 8), (50, 1e6, 1e7), (100, 300, 1e-8))
    with pytest.raises(UnbraidError, match="code ended empty"):
        check_losses([{"step": step, TOTAL: sum_, SIZE: sum_, "kl": kl} for step, sum_, kl in rows])
