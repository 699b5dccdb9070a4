"""A new head for a user's model."""

import copy
import pickle

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from torch import nn

import unbraid
from unbraid import UnbraidError

BEST = stats.norm.cdf(1)  # in every cell, from the first feature alone


def drawn(count, usual, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    site = 1 * (rng.random(count) < np.where(y, usual, 1 - usual))
    return rng.normal(size=(count, 6)) + np.c_[2 * y, 5 * site, np.zeros((count, 4))], y, site


TRAIN, HELD, EVEN = drawn(600, 0.9, 0), drawn(1000, 0.9, 1), drawn(4000, 0.5, 2)


def worst(said):
    _, y, site = EVEN
    return pandas.Series(np.ravel(said) == y).groupby([y, site]).mean().min()


def refitted(model, x=HELD[0], y=HELD[1], **more):
    return unbraid.audit(x, y, model=model, suspects={"site": HELD[2]}, **more).refit_head()


@pytest.mark.parametrize(
    "model", [LogisticRegression(), LinearSVC(), RandomForestClassifier(30, random_state=0)]
)
def test_an_estimators_worst_cell_comes_near_the_best_that_is_possible(model):
    before = worst(model.fit(*TRAIN[:2]).predict(EVEN[0]))
    found = refitted(model)
    after = worst(pickle.loads(pickle.dumps(found.model)).predict(EVEN[0]))
    assert before < 0.65 and after == pytest.approx(BEST, abs=0.06)
    assert found.gain == pytest.approx(found.cells.after.min() - found.cells.before.min())
    assert found.cells.after.min() == pytest.approx(after, abs=0.1)
    assert worst(model.predict(EVEN[0])) == before


def network(outputs, *last):
    """Has the weights that Bayes' rule gives for the confounded data."""
    model = nn.Sequential(nn.Linear(6, 6), nn.Dropout(), nn.Linear(6, outputs), *last)
    logit = torch.tensor([2, 0.88, 0, 0, 0, 0, -4.2])
    rows = torch.stack([0 * logit, logit])[-outputs:]
    weights = torch.eye(6), torch.zeros(6), rows[:, :6], rows[:, 6]
    model.load_state_dict(dict(zip(model.state_dict(), weights, strict=True)))
    return model


@pytest.mark.parametrize("model", [network(2), network(2, nn.Softmax(1)), network(1, nn.Sigmoid())])
def test_a_module_gets_a_new_last_layer_and_nothing_else(model):
    before = copy.deepcopy(model.state_dict())
    new = refitted(model).model
    said = new(torch.tensor(EVEN[0]).float())
    assert worst(said.argmax(1) if said.shape[1] > 1 else said > 0.5) > BEST - 0.05
    changed = [key for key, value in new.state_dict().items() if not value.equal(before[key])]
    assert changed == ["2.weight", "2.bias"] and model.training
    torch.testing.assert_close(model.state_dict(), before)


def test_classes_keep_their_columns_when_text_sorts_them_otherwise():
    names = np.array(["10", "2"])
    found = refitted(LogisticRegression().fit(TRAIN[0], names[TRAIN[1]]), y=names[HELD[1]])
    assert worst(found.model.predict(EVEN[0]) == "2") > BEST - 0.05
    said = refitted(network(1), y=names[HELD[1]]).model(torch.tensor(EVEN[0]).float())
    assert worst(said > 0) > BEST - 0.05


def framed(x):
    frame = pandas.DataFrame(x[:, ::2]).add_prefix("x").assign(ward=np.where(x[:, 1] > 2.5, *"ab"))
    return frame.mask((x[:, 3:] @ np.ones((3, 4)) > 2) & np.array([0, 1, 0, 0], bool))


def worded(x):
    return [f"w{round(2 * a)} {'south' if b > 2.5 else 'north'}" for a, b in (x[:, :2] + [9, 0])]


ONE_HOT = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")


@pytest.mark.parametrize(
    ("form", "model"),
    [
        (framed, make_pipeline(ONE_HOT, HistGradientBoostingClassifier(max_iter=20))),
        (lambda x: framed(x).astype({"ward": "category"}), HistGradientBoostingClassifier()),
        (worded, make_pipeline(make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)))),
    ],
)
def test_pipelines_with_gaps_categories_and_words(form, model):
    new = refitted(model.fit(form(TRAIN[0]), TRAIN[1]), form(HELD[0])).model
    assert worst(new.predict(form(EVEN[0]))) > BEST - 0.1


class Scaled(nn.Module):
    def __init__(self, line):
        super().__init__()
        self.line = nn.Linear(6, 1)
        weights = torch.tensor(line.coef_[None] / 10), torch.tensor([line.intercept_ / 10 - 5])
        self.line.load_state_dict(dict(zip(("weight", "bias"), weights, strict=True)))

    def forward(self, x):
        return 10 * self.line(x) + 50


def test_a_number_no_longer_moves_with_the_site():
    def ages(count, slope, seed):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=count)
        site = 1 * (slope * y + rng.normal(size=count) > 0)
        return rng.normal(size=(count, 6)) + np.c_[y, 5 * site, np.zeros((count, 4))], 50 + y, site

    line, (x, y, site), new = LinearRegression().fit(*ages(600, 2, 0)[:2]), ages(1000, 2, 1), []
    even = ages(4000, 0, 2)
    for model in (line, Scaled(line)):
        new += [unbraid.audit(x, y, model=model, sites=site).refit_head().model]
    said = line.predict(even[0]), new[0].predict(even[0]), new[1](torch.tensor(even[0]).float())
    before, *after = (stats.linregress(even[2], np.ravel(x.tolist()) - even[1]).slope for x in said)
    assert before > 0.7 and after == pytest.approx([0, 0], abs=0.15)


def test_tiny_cells_and_whole_levels_do_not_hide_a_gain():
    x, y, site = (part[:600] for part in HELD)
    wards = [f"{one}{row % 10}" for row, one in enumerate(site)]
    found = unbraid.audit(
        x, y, model=LogisticRegression().fit(*TRAIN[:2]), sites=wards
    ).refit_head()
    assert found.cells.samples.min() >= 10 and found.cells.samples.sum() == 600
    assert "keep the model" not in found.summary and "(rare levels)" in found.summary
    ages = y + np.random.default_rng(0).normal(0, 0.3, 600)
    found = unbraid.audit(
        x, ages, model=LinearRegression().fit(*TRAIN[:2]), sites=site
    ).refit_head()
    assert found.gain > 0.1 and "keep the model" not in found.summary


@settings(max_examples=8)
@given(st.integers(0, 999))
def test_a_head_earns_nothing_by_knowing_the_subjects(seed):
    rng, who = np.random.default_rng(seed), np.arange(400) // 10
    x = rng.normal(size=(40, 60))[who] + rng.normal(0, 0.1, (400, 60))
    y, site = who % 2, who // 2 % 2
    model = LogisticRegression().fit(rng.normal(size=(400, 60)), y)
    found = unbraid.audit(x, y, model=model, sites=site, subjects=who).refit_head("sites")
    assert found.cells.after.mean() < 0.8


def test_what_has_no_head_or_no_suspect_is_refused():
    x, y, site = HELD
    model = LogisticRegression().fit(*TRAIN[:2])
    flipped = nn.Sequential(network(2), nn.Unflatten(1, (2, 1)), nn.Conv1d(2, 2, 1), nn.Flatten())
    flipped[2].load_state_dict({"weight": 1 - torch.eye(2)[..., None], "bias": torch.zeros(2)})
    three = LogisticRegression().fit(x, np.where(np.arange(1000) < 9, 2, y))
    for more, against, said in [
        ({"predictions": model.predict(x), "sites": site}, None, "have no head"),
        ({"model": model.predict, "sites": site}, None, "cannot be seen"),
        ({"model": flipped, "sites": site}, None, "one last nn.Linear"),
        ({"model": torch.jit.script(network(2)), "sites": site}, None, "TorchScript"),
        ({"model": model, "sites": site}, "site", "Did you mean 'sites'"),
        ({"model": model, "sites": np.arange(1000) % 2}, None, "against="),
        ({"model": model, "groups": site}, None, "groups= trains nothing"),
        ({"model": three, "sites": site}, None, "has the class '2'"),
    ]:
        with pytest.raises(UnbraidError, match=said):
            unbraid.audit(x, y, **more).refit_head(against)
