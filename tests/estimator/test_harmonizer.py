import pickle
import subprocess
import sys

import numpy as np
import pandas
import pytest
import sklearn
from made_up import scans
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline

from unbraid import Harmonizer, UnbraidError, UnbraidWarning

TABLE = scans(180)
X = TABLE.filter(like="region")


def test_a_frame_comes_back_with_all_but_its_measurements_untouched():
    table = TABLE.assign(patient_id=np.arange(180) * 3, smoker=np.arange(180) % 2)
    table = table.set_axis(table.index[::-1] + 7)
    table.iloc[::5, 5] = np.nan
    before = table.copy()
    model = Harmonizer(covariate_columns=["age", "sex"]).fit(table, sites=table["site"])
    moved = pickle.loads(pickle.dumps(model)).transform(table, sites=table["site"])
    pandas.testing.assert_frame_equal(table, before)
    pandas.testing.assert_frame_equal(moved.drop(columns=X.columns), table.drop(columns=X.columns))
    assert list(moved) == list(table) and moved.isna().equals(table.isna())
    assert (moved[X.columns] != table[X.columns]).all(axis=None)


def test_routed_cross_validation_equals_fitting_each_fold_by_hand():
    folds, known = KFold(3), {"sites": TABLE["site"], "covariates": TABLE[["sex"]]}
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Harmonizer(), Ridge())
        routed = cross_validate(
            pipeline, X, TABLE["age"], cv=folds, params=known, error_score="raise"
        )
    for score, parts in zip(routed["test_score"], folds.split(X), strict=True):
        fit, test = (TABLE.iloc[rows] for rows in parts)
        model = Harmonizer().fit(
            fit[X.columns], fit["age"], sites=fit["site"], covariates=fit[["sex"]]
        )
        a, b = (model.transform(part[X.columns], sites=part["site"]) for part in (fit, test))
        assert score == pytest.approx(Ridge().fit(a, fit["age"]).score(b, test["age"]))


def test_a_column_of_sites_needs_no_routing_and_a_site_left_out_is_estimated():
    pipeline = make_pipeline(clone(Harmonizer(site_columns="site")), Ridge(0.1))
    table, by_site = (
        TABLE[["site", *X.columns]],
        {"cv": LeaveOneGroupOut(), "groups": TABLE["site"]},
    )
    guesses = cross_val_predict(pipeline, table, TABLE["age"], **by_site)
    assert np.corrcoef(guesses, TABLE["age"])[0, 1] > 0.8
    assert list(pipeline.fit(table, TABLE["age"])[0].get_feature_names_out()) == list(X)


@pytest.mark.parametrize(
    ("make", "known", "said"),
    [
        ({}, {}, "needs each row's site"),
        ({}, {"sites": ["a"] * 180}, "two sites or more"),
        ({}, {"sites": [None, *TABLE["site"][1:]]}, "Row 0 has no site"),
        ({}, {"sites": TABLE["site"][1:]}, "one value for each"),
        ({}, {"sites": TABLE["site"], "covariates": [1, 2]}, "covariates has 2 rows"),
        ({}, {"sites": TABLE["site"], "covariates": np.ones(180)}, "does not vary"),
        ({"to": "nort"}, {"sites": TABLE["site"]}, "Did you mean 'north'"),
        ({"method": "ComBat"}, {"sites": TABLE["site"]}, "Did you mean 'combat'"),
        ({"site_columns": "centre"}, {}, "no column 'centre'"),
    ],
)
def test_mistakes_name_their_cause(make, known, said):
    with pytest.raises(UnbraidError, match=said):
        Harmonizer(**make).fit(X, **known)


def test_a_new_site_of_two_rows_stays_as_it_is():
    model = Harmonizer().fit(X, sites=TABLE["site"])
    with pytest.warns(UnbraidWarning, match="'west' has under 5 rows"):
        moved = model.transform(X[:3], sites=["west", "west", "south"])
    assert (moved == X[:3]).all(axis=1).tolist() == [True, True, False]


@pytest.mark.parametrize("method", ["default", "combat"])
def test_units_do_not_matter(method):
    units = np.array([1e-10, 1e-10, 1, 1, 1, 1, 1e8, 1e8])
    plain, scaled = (
        Harmonizer(method).fit_transform(x, sites=TABLE["site"]) for x in (X, X * units)
    )
    np.testing.assert_allclose(scaled / units, plain, atol=1e-5)


def test_a_site_without_labels_is_fitted_too():
    y, known = TABLE["sex"].where(TABLE["site"] != "north"), {"sites": TABLE["site"]}
    model = Harmonizer().fit(X, y, covariates=TABLE[["age"]], **known)
    assert model.fitted_.sites == ("south", "Ås", "north")
    full = Harmonizer().fit_transform(X, TABLE["sex"], covariates=TABLE[["age"]], **known)
    assert (
        np.ptp((model.transform(X, **known) - full).groupby(TABLE["site"]).mean(), axis=0).max()
        < 0.06
    )


def test_the_columns_of_an_array_go_by_their_numbers():
    x = np.c_[np.arange(180) % 3, TABLE["age"], X]
    moved = (
        Harmonizer(site_columns=0, covariate_columns=[1])
        .set_output(transform="pandas")
        .fit_transform(x)
    )
    assert list(moved)[:2] == ["x1", "x2"] and moved["x1"].equals(TABLE["age"])


def test_importing_it_loads_no_pytorch_no_matplotlib_and_no_reader_of_files():
    heavy = {"torch", "matplotlib", "unbraid.sources.opening"}
    program = f"import sys, unbraid; unbraid.Harmonizer; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
