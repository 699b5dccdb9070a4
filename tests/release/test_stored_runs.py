"""Release 636a197 wrote tests/fixtures/636a197. Never write those files again.

The small pretrained models that two of its runs name lie in format-1/kinds.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from made_up import reviews

import unbraid
from unbraid.modalities.resizing import resized
from unbraid.runs.harmonizing import Harmonized
from unbraid.sources.opening import open_data

PINS = Path(__file__).parents[1] / "fixtures" / "636a197"
THEN = dict(np.load(PINS / "results.npz"))
DATA = {
    "sites": "scans.csv",
    "regressor": "scans.csv",
    "adapted": "shifted.csv",
    "counts": "genes.csv",
    "composition": "taxa.csv",
    "refiner": "bars.npz",
    "restyler": "photos.npz",
    "text": "reviews.csv",
}


@pytest.fixture(autouse=True)
def among_the_runs(monkeypatch):
    monkeypatch.chdir(PINS)


@pytest.mark.parametrize("name", DATA)
def test_it_opens_whole_and_saved_again_gives_the_releases_results(name, tmp_path):
    unbraid.load(name).save(tmp_path / "run")
    model, data = unbraid.load(tmp_path / "run"), DATA[name]
    model.run_.require_whole()
    np.testing.assert_allclose(model.encode(data).code, THEN[f"{name}.code"], atol=2e-3)
    if f"{name}.prediction" in THEN:
        predict = model.predict if name == "regressor" else model.predict_proba
        np.testing.assert_allclose(predict(data), THEN[f"{name}.prediction"], atol=2e-3)
    if name == "text":
        texts = reviews(40)[0]
        assert model.swap(texts[:2], texts[2:4]).tolist() == THEN["text.swap"].tolist()
    elif f"{name}.swap" in THEN:
        x = np.load(data)["x"]
        (now,), (then,) = model.swap(x[:1], x[1:3]), THEN[f"{name}.swap"]
        if name == "restyler":  # whose swaps the release shrank
            now = resized(torch.tensor(1.0 * now).permute(0, 3, 1, 2), (48, 48)).permute(0, 2, 3, 1)
        np.testing.assert_allclose(1.0 * now, then, atol=2)


@pytest.mark.parametrize("name", ["adapted", "regressor"])
def test_its_report_is_written_again(name, tmp_path, cli):
    cli("report", run := shutil.copytree(name, tmp_path / "run"))
    now, then = (json.loads(Path(folder, "metrics.json").read_text()) for folder in (run, name))
    assert now["kl"] == pytest.approx(then["kl"], rel=1e-3)


def harmonised(cli, tmp_path, run, data, *more):
    cli("harmonize", run, data, "--out", tmp_path / "out.csv", "--overwrite", *more)
    return pandas.read_csv(tmp_path / "out.csv").filter(regex=r"\d$").to_numpy(float)


@pytest.mark.parametrize("name", ["sites", "regressor", "adapted"])
def test_combat_gives_the_releases_result(name, cli, tmp_path):
    now = harmonised(cli, tmp_path, name, DATA[name], "--method", "combat")
    np.testing.assert_allclose(now, THEN[f"{name}.combat"], atol=1e-9)


@pytest.mark.parametrize("name", ["sites", "regressor", "adapted"])
def test_the_default_is_near_the_releases_result(name, cli, tmp_path):
    raw = pandas.read_csv(DATA[name]).filter(regex=r"\d$").to_numpy(float)
    now, then = harmonised(cli, tmp_path, name, DATA[name]), THEN[f"{name}.default"]
    assert np.abs(now - then).mean() < 0.5 * np.abs(raw - then).mean()


@pytest.mark.parametrize("name", ["counts", "composition"])
def test_a_value_stays_what_it_can_be_as_it_did_not_then(name, cli, tmp_path):
    table = pandas.read_csv(DATA[name])
    raw, now = table.iloc[:, :12].to_numpy(), harmonised(cli, tmp_path, name, DATA[name])
    assert (np.sign(now) == np.sign(raw)).all()
    assert (np.sign(THEN[f"{name}.default"]) != np.sign(raw)).any()
    assert not (now % 1).any() if name == "counts" else np.allclose(now.sum(1), raw.sum(1))
    before, after = (
        pandas.DataFrame(x).groupby(table["site"]).mean().std().mean() for x in (raw, now)
    )
    assert after < before / 3


def test_a_code_stays_and_training_again_is_advised(cli, tmp_path):
    table = pandas.read_csv("scans.csv")
    table.loc[:3, "region 0"] = -99
    table.to_csv(tmp_path / "coded.csv", index=False)
    said = cli("harmonize", "sites", tmp_path / "coded.csv", "--out", tmp_path / "o.csv")
    out = pandas.read_csv(tmp_path / "o.csv")
    assert "samples that the run was not fitted to" in said.out
    assert "Train it again" in said.err and out["stage"].equals(table["stage"])
    assert (out["region 0"] == -99).sum() == 4


def test_it_can_be_adapted_to_a_new_site(cli, tmp_path):
    cli("adapt", "sites", "west.csv", "--out", tmp_path / "run")
    new = harmonised(cli, tmp_path, tmp_path / "run", "west.csv")
    old = harmonised(cli, tmp_path, tmp_path / "run", "scans.csv")
    np.testing.assert_allclose(old, harmonised(cli, tmp_path, "sites", "scans.csv"))
    raw = pandas.read_csv("west.csv").filter(regex=r"\d$").to_numpy()
    assert np.std(new.mean(0) - old.mean(0)) < np.std(raw.mean(0) - old.mean(0)) / 2


@pytest.mark.parametrize("name", ["refiner", "restyler"])
def test_pictures_get_the_style_of_one_site(name, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("unbraid.scoring.harmonized_result._MAPPED", 5)
    found = Harmonized.of(unbraid.load(name).run_, open_data(DATA[name]), "default", None)
    each = (pandas.DataFrame(x).groupby(found.sites.numbers) for x in (found.before, found.after))
    before, after = (styles.mean().std().mean() for styles in each)
    assert after < 0.6 * before
    cli("harmonize", name, DATA[name], "--out", tmp_path / "out.npz")
    now, then = np.load(tmp_path / "out.npz")["x"][:6], THEN[f"{name}.default"]
    assert np.abs(1.0 * now - then).mean() < 2


@pytest.mark.parametrize(("name", "value"), [("composition", None), ("sites", -99)])
def test_a_single_row_gets_what_it_gets_among_the_others(name, value, cli, tmp_path):
    table, found = pandas.read_csv(DATA[name]), []
    if value:
        table.loc[0, "region 0"] = value
    for rows in (table, table[:1]):
        rows.to_csv(tmp_path / "in.csv", index=False)
        found.append(harmonised(cli, tmp_path, name, tmp_path / "in.csv")[0])
    np.testing.assert_allclose(*found)


def test_codes_at_a_new_site_are_gaps(cli, tmp_path):
    table = pandas.read_csv("west.csv")
    table.loc[:5, "region 0"] = -99
    table.to_csv(coded := tmp_path / "coded.csv", index=False)
    cli("adapt", "sites", coded, "--out", tmp_path / "run")
    assert harmonised(cli, tmp_path, tmp_path / "run", coded)[6:, 0].mean() == pytest.approx(
        2.4, abs=0.2
    )
