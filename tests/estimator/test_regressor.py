import json

import numpy as np
import pandas
import pytest
from made_up import QUICK, bars, flags, saved, scans
from sklearn.base import is_regressor
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, r2_score

from unbraid import DisentanglerRegressor, UnbraidError, load
from unbraid.data.dataset import Categories
from unbraid.data.targets import cuts_of, looks_continuous, ranges
from unbraid.sites.predicting.regression import _ridges, fit_regression

TABLE, NEW = scans(150), scans(60, 1)
ROLES = ["--target", "age", "--site", "site", "--covariate", "sex"]


def test_without_site_intercepts_it_is_ridge_regression_and_with_them_gls():
    rng = np.random.default_rng(0)
    x, y, sites = rng.normal(size=(30, 4)), rng.normal(size=30), np.arange(30) % 4
    plain, mixed = _ridges(x, y, sites)[:, [4, 12]].T
    ridge = Ridge(4.0).fit(x, y)
    np.testing.assert_allclose(plain, [*ridge.coef_, ridge.intercept_])
    design, precision = (
        np.c_[x, np.ones(30)],
        np.linalg.inv(np.eye(30) + 0.3 * (sites[:, None] == sites)),
    )
    normal = design.T @ precision @ design + np.diag([4.0, 4, 4, 4, 0])
    np.testing.assert_allclose(mixed, np.linalg.solve(normal, design.T @ precision @ y))


def test_a_skewed_target_is_followed_and_noise_is_not():
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(1000, 5)), np.arange(500)
    y = np.exp(x[:, :2].sum(1) / 2)
    scorer = fit_regression(x[:500], y[:500], 0 * rows, rows, 0).scorer
    straight = Ridge().fit(x[:500], y[:500]).score(x[500:], y[500:])
    assert r2_score(y[500:], scorer(x[500:])) > 0.95 > straight + 0.1
    assert fit_regression(x[:500], rng.normal(size=500), 0 * rows, rows, 0).scorer(x).std() < 0.1


def test_the_commands_predict_score_and_export_a_number(cli, tmp_path):
    import onnxruntime

    TABLE.to_csv(tmp_path / "old.csv", index=False)
    NEW.to_csv(new := tmp_path / "new.csv", index=False)
    cli("train", tmp_path / "old.csv", *ROLES, "--out", run := tmp_path / "run", *flags())
    for _ in range(2):  # its own file may be replaced
        cli("predict", run, new, "--out", tmp_path / "p.csv")
    out = pandas.read_csv(tmp_path / "p.csv")
    assert list(out) == ["id", "prediction"]
    scores, errors = (
        json.loads(cli("evaluate", run, new, "--json").out),
        out["prediction"] - NEW["age"],
    )
    assert (
        scores["mae"] == pytest.approx(errors.abs().mean(), abs=1e-3) and "accuracy" not in scores
    )
    assert 0.9 < scores["r2"] == pytest.approx(r2_score(NEW["age"], out["prediction"]), abs=1e-4)
    by_site = errors.abs().groupby(NEW["site"]).mean()
    assert scores["worst_site_mae"] == pytest.approx(by_site.max(), abs=1e-3)
    assert f"At 'north', 20 samples: MAE {by_site['north']:.4g}" in cli("evaluate", run, new).out
    assert "The error at each site" in (run / "report.html").read_text(encoding="utf-8")
    assert is_regressor(model := load(run))
    np.testing.assert_allclose(model.predict(NEW), out["prediction"])
    cli("export", run, "--out", tmp_path / "m.onnx")
    numbers = {"numbers": NEW.filter(like="region").to_numpy()}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["prediction"], numbers)
    np.testing.assert_allclose(exported, out["prediction"], atol=1e-2)


def test_held_out_targets_do_not_reach_the_model():
    x = TABLE.filter(like="region")
    model = DisentanglerRegressor(settings=QUICK).fit(x, TABLE["age"])
    run = model.run_
    assert run.data.cuts == cuts_of(TABLE["age"].to_numpy()[run.split.train])
    held = run.split.held_out
    assert model.evaluate()["mae"] == pytest.approx(
        mean_absolute_error(TABLE["age"][held], model.predict(x.iloc[held])), abs=1e-3
    )


@pytest.mark.parametrize("method", ["clear-debiased", "clear"])
def test_a_number_is_read_from_pictures(method, tmp_path):
    x = bars(200)[0] * np.linspace(0.3, 1, 200)[:, None, None]
    y, settings = x.mean((1, 2)), {"network.width": 4, "classifier.steps": 2, "method.augment": 0}
    settings |= {"network.instance_norm": 0}
    if method == "clear":
        del settings["method.augment"]
    model = DisentanglerRegressor(method, steps=80, settings=settings).fit(x, y)
    model.save(tmp_path)
    assert load(tmp_path).evaluate()["r2"] > 0.8


def test_a_label_that_looks_continuous_names_target(cli, tmp_path):
    TABLE.assign(age=TABLE["age"].round()).to_csv(table := tmp_path / "t.csv", index=False)
    assert "use --target" in cli("audit", table, "--label", "age", "--out", tmp_path / "a").err
    assert not looks_continuous(Categories.of(range(100))) and not looks_continuous(
        Categories.of([0.5, 1, 2])
    )
    for wrong, said in (
        (["--target", "sex"], "Use --label for classes"),
        (["--target", "age", "--label", "sex"], "in place of classes"),
        (["--target", "age", "--site", "age"], "cannot be a site too"),
    ):
        assert said in cli("train", table, *wrong, "--out", tmp_path / "run", status=2).err
    source = saved(tmp_path / "x.npz", x=np.eye(40), y=np.ones(40))
    assert (
        "nothing to predict"
        in cli("train", source, "--target", "y", "--out", tmp_path / "run", status=2).err
    )
    with pytest.raises(UnbraidError, match="must hold numbers"):
        DisentanglerRegressor().fit(TABLE, TABLE["sex"])


def test_ranges_hold_their_upper_end_and_have_distinct_names():
    found = ranges(np.array([1, 1.00001, 1.00002, np.nan]), [1, 1.00001])
    assert found.spelled().tolist() == ["up to 1", "1 to 1.00001", "over 1.00001", ""]
    assert cuts_of(np.r_[0, np.ones(99)]) == (0,)


def test_a_large_offset_costs_no_digits():
    x = TABLE.filter(like="region")
    plain, late = (
        DisentanglerRegressor(settings=QUICK).fit(x, TABLE["age"] + t) for t in (0, 1.7e9)
    )
    np.testing.assert_allclose(late.predict(x) - 1.7e9, plain.predict(x), atol=1e-2)
