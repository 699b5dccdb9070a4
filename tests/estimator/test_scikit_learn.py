import warnings

import numpy as np
import pandas
import pytest
import torch
from made_up import QUICK, bars, clusters, patients, reviews
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

from unbraid import Disentangler, DisentanglerRegressor, Harmonizer, UnbraidError, load
from unbraid.core.errors import UnbraidWarning
from unbraid.methods import Clear

SMALL = {
    "network.width": 2,
    "method.code_size": 4,
    "training.learning_rate": 0.03,
    "data.held_out": 0,
    "classifier.steps": 2,
}


class _AtTwoSites(Harmonizer):
    """The checks know nothing of sites, so each row's own values decide its site."""

    def _sites(self, table, sites):
        return super()._sites(table, np.floor(table.iloc[:, 0].fillna(0).to_numpy() * 97) % 2)


OF_SITES = {
    "check_estimators_dtypes": "Its few small integers are category codes, which never change.",
    "check_fit2d_1sample": "One row is refused, in other words than the check expects.",
}
EXCEPTIONS = {"check_supervised_y_2d": "A column of labels, as in MedMNIST, gets no warning."}


@parametrize_with_checks(
    [Disentangler(), DisentanglerRegressor(), _AtTwoSites()],
    expected_failed_checks=lambda one: OF_SITES if isinstance(one, Harmonizer) else EXCEPTIONS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_of_frames():
    table = patients()
    x, y = table[["marker", "cost", "blood"]].set_axis(table.index + 500), table["label"].to_numpy()
    model = Disentangler(settings=SMALL | {"classifier.select": "none"})  # so that steps matter
    pipeline = make_pipeline(model, LogisticRegression()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"disentangler__steps": [1, 60]}, cv=2).fit(x, y)
    assert search.best_params_ == {"disentangler__steps": 60} and search.best_score_ > 0.9
    codes = search.best_estimator_[0].transform(x)
    assert (list(codes), codes.index[0]) == (["content_0", "content_1"], 500)
    assert search.best_estimator_[0].feature_names_in_.tolist() == list(x)


def test_a_grid_names_one_setting_and_a_pipeline_does_not_warn():
    x, y = clusters(150)
    pipeline = make_pipeline(Disentangler(settings={"seed": 3}), LogisticRegression())
    grid = {"disentangler__settings__classifier.select": ["lda", "mlp"]}
    with warnings.catch_warnings(action="error", category=UnbraidWarning):
        search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(x, y)
    config = search.best_estimator_[0].run_.config
    assert (config.classifier.select, config.seed) == (*search.best_params_.values(), 3)


def test_coefficients_and_site_effects_are_those_of_the_data():
    rng, sites = np.random.default_rng(0), np.arange(2000) % 2
    x = pandas.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "c"]).assign(unit=1.0)
    target = 3 * x["a"] - x["b"] + rng.normal(0, 0.3, 2000)
    x["c"] += 2 * sites
    regressor = DisentanglerRegressor().fit(x, target, sites=sites)
    np.testing.assert_allclose(regressor.coef_, [[3, -1, 0, 0]], atol=0.15)
    model = Disentangler().fit(x, np.where(target > 0, "high", "low"), sites=sites)
    assert list(model.coef_) == list(x) and model.coef_.index.tolist() == ["high", "low"]
    assert model.coef_.loc["high", "a"] / model.coef_.loc["high", "b"] == pytest.approx(-3, abs=0.6)
    # The shift of 2 is 2 / √2 standard deviations of its column.
    np.testing.assert_allclose(model.site_effects_.diff().iloc[1], [0, 0, 2**0.5, 0], atol=0.15)
    shifts = Harmonizer().fit(x, sites=sites).site_effects_.sort_index()
    np.testing.assert_allclose(shifts.diff().iloc[1], [0, 0, 2, 0], atol=0.15)


class Items(torch.utils.data.Dataset):
    def __init__(self, *columns):
        self.columns = columns

    def __len__(self):
        return len(self.columns[0])

    def __getitem__(self, row):
        return tuple(column[row] for column in self.columns)


def test_a_torch_dataset_gives_what_its_arrays_give():
    x, y, style = bars(30)
    expected = Disentangler(settings=QUICK).fit(x, y, groups=style)
    tensors = torch.utils.data.TensorDataset(*map(torch.from_numpy, (x, y, style)))
    for data in (tensors, Items(list(map(Image.fromarray, x)), y.tolist(), style)):
        model = clone(expected).fit(data)
        np.testing.assert_array_equal(model.predict_proba(data), expected.predict_proba(x))
        assert model.evaluate() == expected.evaluate() and model.classes_.tolist() == [0, 1, 2]


def test_texts_in_any_container(tiny_bart):
    texts, y, _ = reviews(20)
    expected = Disentangler("plain", backbone=tiny_bart, settings=QUICK).fit(texts, y)
    for data in (
        np.array(texts),
        pandas.Series(texts),
        pandas.DataFrame({"id": range(20), "a": texts}),
        Items(texts),
    ):
        np.testing.assert_array_equal(
            clone(expected).fit(data, y).transform(data), expected.transform(texts)
        )


def own_networks():
    return {
        "encoder": nn.Sequential(nn.Flatten(), nn.Linear(144, 64)),
        "decoder": nn.Sequential(nn.Linear(32, 144), nn.Unflatten(1, (1, 12, 12))),
    }


def test_networks_of_ones_own(tmp_path, cli):
    (x, y, _), own = bars(30), own_networks()
    before = own["encoder"][1].weight.clone()
    model = clone(Disentangler(settings=QUICK, **own)).set_params(**own).fit(x, y)
    assert own["encoder"][1].weight.equal(before) and not model.run_.codes.model["encoder"][
        1
    ].weight.equal(before)
    model.save(tmp_path / "run")
    np.testing.assert_array_equal(
        load(tmp_path / "run", **own_networks()).swap(x[:2], x[:2]), model.swap(x[:2], x[:2])
    )
    assert "unbraid.load(path, encoder=" in cli("evaluate", tmp_path / "run", status=2).err
    with pytest.raises(
        UnbraidError, match=r"must turn \(2, 1, 12, 12\) into \(2, 32\), but gave \(2, 64\)"
    ):
        Disentangler("clear", **own).fit(x, y)


@pytest.mark.parametrize("select", ["all", "none"])
def test_a_rows_probabilities_do_not_depend_on_the_rows_beside_it(select):
    x = np.random.default_rng(0).normal(size=(60, 40))
    model = Disentangler(steps=30, settings=SMALL | {"classifier.select": select})
    model.fit(x, x[:, :3].argmax(1))
    alone = np.concatenate([model.predict_proba(row[None]) for row in x])
    np.testing.assert_allclose(model.predict_proba(x), alone, rtol=0, atol=1e-12)


class InFloat32(nn.Linear):
    def forward(self, x):
        return super().forward(x.float())


class OwnClassifier(Clear):
    name = "own-classifier"

    def extra_networks(self, shape, classes):
        return {"classifier": InFloat32(self.content, classes)}


def test_a_users_own_classifier_stays_in_float32():
    x = np.random.default_rng(0).normal(size=(30, 4))
    model = Disentangler(OwnClassifier(), steps=3).fit(x, np.arange(30) % 2)
    assert model.predict_proba(x).shape == (30, 2)
