"""The default for tables, which trains no network."""

import json
import re
import subprocess
import sys
import warnings

import numpy as np
import onnxruntime
import pandas
import pytest
from made_up import clusters, patients, scans
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import unbraid
from unbraid import Disentangler, DisentanglerRegressor, Harmonizer
from unbraid.planning.preparing import make_plan
from unbraid.sites.predicting import features
from unbraid.sources.in_memory import dataset_from

COMMANDS = """
import sys
from unbraid.cli import main
for command in (
    "train a.csv --site site --out run", "predict run a.csv --out p.csv", "evaluate run",
    "audit a.csv --site site --out audit", "adapt run a.csv --out run2", "report run2",
    "harmonize run a.csv --out b.csv", "harmonize a.csv --site site --out c.csv",
    "train a.csv --target marker --site site --out run3", "encode run a.csv --out codes.csv",
    "validate a.csv --site site --out study --jobs 1",
):
    try:
        main(command.split())
    except SystemExit as end:
        assert not end.code, command
    assert "torch" not in sys.modules, command
from unbraid.studies.jobs import Job
import unbraid
unbraid.Harmonizer, unbraid.load("run").predict("a.csv"), unbraid.audit
assert "torch" not in sys.modules
"""


def test_no_command_on_a_table_imports_pytorch_or_speaks_of_networks(tmp_path):
    patients().to_csv(tmp_path / "a.csv", index=False)
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    pages = [page.read_text() for page in tmp_path.glob("**/*.html")]
    texts = [re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", page) for page in pages]
    said = " ".join([done.stdout, done.stderr, *texts])
    assert len(pages) > 5 and not re.findall(r"(?i).{0,30}\b(?:elbo|gmig|styles?|grain)\b", said)
    assert (tmp_path / "b.csv").read_text() == (tmp_path / "c.csv").read_text()


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({}, "linear"),
        ({"method.groups": "found", "training.device": "cpu", "data.held_out": 0.3}, "linear"),
        ({"training.steps": 2}, "clear-debiased"),
        ({"method.beta": 0.5}, "clear-debiased"),
        ({"method.code_size": 2}, "clear-debiased"),
        ({"classifier.select": "none"}, "clear-debiased"),
        ({"method.name": "plain"}, "plain"),
    ],
)
def test_only_a_setting_that_needs_a_network_brings_one(settings, method):
    assert make_plan(dataset_from(*clusters(60)), settings).config.method.name == method


def test_it_learns_from_every_row():
    x, y = clusters(60)
    model = Disentangler().fit(x, y)
    assert len(model.run_.split.train) == 60 and not len(model.run_.split.held_out)
    for row in (0, 31, 59):
        other = Disentangler().fit(x, np.where(np.arange(60) == row, (y + 1) % 3, y))
        assert np.abs(other.predict_proba(x) - model.predict_proba(x)).max() > 1e-3


@pytest.mark.parametrize("estimator", [Disentangler, DisentanglerRegressor])
def test_wide_rows_are_reduced_in_blocks_so_that_all_are_fitted(estimator, monkeypatch, caplog):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    x = rng.normal(size=(300, 40)) + y[:, None]
    caplog.set_level("INFO", "unbraid")
    monkeypatch.setattr(features, "_MAX_WIDTH", 10)
    monkeypatch.setattr(features, "_MAX_VALUES", 3000)
    assert len(estimator().fit(x, y).run_.out_of_fold) == 300 and "save memory" not in caplog.text
    monkeypatch.setattr(features, "_MAX_VALUES", 2000)
    assert estimator().fit(x, y).score(x, y) > 0.8 and "200 of 300 rows" in caplog.text


def test_true_factors_are_scored_on_rows_that_did_not_train():
    x, y = clusters(600)
    model = Disentangler().fit(x, y, factors=1 * (x[:, :2] > np.median(x[:, :2], 0)))
    assert len(model.run_.split.held_out) == 120 and 0 <= model.evaluate()["mig"] <= 1


def test_what_cannot_be_done_is_said():
    x, y = clusters(60)
    with pytest.raises(unbraid.UnbraidError, match="too few subjects"):
        DisentanglerRegressor().fit(x, x[:, 0], subjects=0 * y)
    with pytest.warns(unbraid.UnbraidWarning, match="training.steps has no effect"):
        Disentangler("linear", steps=5).fit(x, y)


def test_an_adapted_run_warns_of_unnamed_rows_from_the_old_site():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    old, new = rng.normal(size=(2, 600, 6)) + 4 * np.eye(6)[y]
    new += [3, -2, 0, 0, 0, 0]
    adapted = Disentangler().fit(old, y).adapt(new)
    with warnings.catch_warnings(action="error"):
        assert adapted.score(new, y) > 0.95
    with pytest.warns(unbraid.UnbraidWarning, match="name no site and look like the training"):
        adapted.predict(old)


def test_a_label_of_many_numbers_is_harmonised_and_checked_as_a_target(tmp_path, cli):
    scans().to_csv(data := tmp_path / "a.csv", index=False)
    known = "--site", "site", "--id", "subject", "--out", tmp_path / "b.csv", "--overwrite"
    said = [cli("harmonize", data, role, "age", *known).out for role in ("--label", "--target")]
    figures = [re.findall(r"[\d.]+%", text) for text in said]
    assert figures[0] == figures[1] and len(figures[0]) > 3


def test_its_scores_are_those_of_rows_that_a_fit_left_out():
    accuracies, r2 = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(60, 200)), rng.permutation(60) % 2
        model = Disentangler().fit(x, y)
        accuracies.append((model.evaluate()["accuracy"], model.score(x, y)))
        r2.append(DisentanglerRegressor().fit(x, rng.normal(size=60)).evaluate()["r2"])
    scored, memorised = np.mean(accuracies, 0)
    assert scored < 0.56 and memorised > 0.95 and np.mean(r2) < 0.03


def test_a_subjects_rows_are_left_out_together():
    rng, subjects = np.random.default_rng(0), np.arange(400) // 5
    x = rng.normal(size=(80, 100))[subjects] + rng.normal(0, 0.1, (400, 100))
    assert Disentangler().fit(x, subjects % 2, subjects=subjects).evaluate()["accuracy"] < 0.7


def test_without_labels_the_code_is_pca():
    x = clusters(200)[0] @ np.random.default_rng(0).normal(size=(10, 14))
    model = Disentangler("linear", settings={"method.code_size": 4}).fit(x)
    pca = PCA(4, whiten=True).fit(scale(x))
    np.testing.assert_allclose(
        np.abs(model.transform(x)), np.abs(pca.transform(scale(x))), rtol=0.01, atol=1e-3
    )
    errors = np.square(scale(x) - pca.inverse_transform(pca.transform(scale(x)))).sum(1)
    assert model.evaluate(x)["reconstruction"] == pytest.approx(errors.mean(), rel=1e-3)


@pytest.mark.parametrize("family", ["lda", "mlp"])
def test_codes_decode_swap_and_export(family, tmp_path, cli):
    x, y = clusters(300)
    Disentangler(settings={"classifier.select": family}).fit(x, y).save(tmp_path / "run")
    model = unbraid.load(tmp_path / "run")
    codes = model.encode(x)
    np.testing.assert_allclose(model.decode(codes), x, atol=0.01)
    swaps = model.swap(x[:9], x[9:18]).reshape(81, -1)
    assert (model.predict(swaps) == y[:9].repeat(9)).mean() > 0.95
    cli("export", tmp_path / "run", "--out", tmp_path / "m.onnx")
    code, shares = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"numbers": x})
    np.testing.assert_allclose(code, codes.code, atol=2e-3)
    np.testing.assert_allclose(shares, model.predict_proba(x), atol=1e-4)
    assert json.loads(cli("evaluate", tmp_path / "run", "--json").out)["accuracy"] > 0.95


def test_harmonising_without_a_run_is_what_the_transformer_does(tmp_path, cli):
    table, regions = scans(), [f"region {n}" for n in range(8)]
    table.to_csv(data := tmp_path / "a.csv", index=False)
    known = "--site", "site", "--covariate", "age", "--label", "sex", "--id", "subject"
    cli("harmonize", data, *known, "--out", tmp_path / "b.csv")
    told = {"sites": table["site"], "covariates": table[["age"]]}
    expected = Harmonizer().fit_transform(table[regions], table["sex"], **told)
    found = pandas.read_csv(tmp_path / "b.csv")
    pandas.testing.assert_frame_equal(found, table.assign(**expected), atol=1e-9)
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "b.csv", "b.html"}
    assert "--site" in cli("harmonize", data, "--out", tmp_path / "c.csv", status=2).err
    assert "never written over" in cli("harmonize", data, *known, "--out", data, status=2).err


def test_a_wide_run_is_small_and_opens_to_the_same_results(tmp_path):
    rng, sites, y = np.random.default_rng(0), np.arange(30) // 2 % 2, np.arange(30) % 2
    x = rng.normal(size=(30, 5200)) + rng.normal(size=(2, 5200))[sites] + y[:, None] / 4
    (model := Disentangler().fit(x, y, sites=sites)).save(tmp_path / "run")
    assert sum(file.stat().st_size for file in (tmp_path / "run").iterdir()) < 3e6
    again = unbraid.load(tmp_path / "run")
    np.testing.assert_array_equal(again.predict_proba(x), model.predict_proba(x))
    each = (
        m.run_.sites.harmonization.transform(x, sites, {}, "default", None) for m in (model, again)
    )
    np.testing.assert_allclose(*each, atol=2e-3)
