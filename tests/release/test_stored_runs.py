"""Release 636a197 wrote tests/fixtures/636a197. Never write those files again.

The small pretrained models that two of its runs name lie in format-1/kinds.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from made_up import reviews

import unbraid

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
@pytest.mark.parametrize("saved_again", [False, True])
def test_it_opens_whole_and_gives_the_releases_results(name, saved_again, tmp_path):
    model, data = unbraid.load(name), DATA[name]
    if saved_again:
        model.save(tmp_path / "run")
        model = unbraid.load(tmp_path / "run")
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
        np.testing.assert_allclose(1.0 * model.swap(x[:1], x[1:3]), THEN[f"{name}.swap"], atol=2)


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
