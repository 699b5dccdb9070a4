"""Pictures of some size get a pretrained model unasked, or a plain word that they did not."""

import json
from functools import partial

import numpy as np
import onnxruntime
import pandas
import pytest
from made_up import bars, flags, write_pictures

import unbraid
from unbraid.codes import encoder_choice
from unbraid.runs.fitting import plan_for
from unbraid.sources.in_memory import dataset_from

NAMES = [f"{'abc'[row % 3]}/{row}.png" for row in range(30)]
PICTURES = bars(30, size=(64, 64))[0][..., None] // np.array([1, 2, 3], np.uint8)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures(tmp_path / "photos", NAMES, PICTURES)


@pytest.fixture
def within_reach(monkeypatch, tiny_backbone, tiny_resnet):
    monkeypatch.setattr("unbraid.planning.photographs.RESNET", tiny_resnet)
    monkeypatch.setattr("unbraid.planning.photographs.obstacle", lambda name: None)
    monkeypatch.setattr("unbraid.planning.photographs.BACKBONE", tiny_backbone)


def test_they_train_with_one_and_still_export(photos, within_reach, cli):
    assert "gives frozen features" in cli("train", "photos", "--out", "run", "--steps", 3).err
    model = unbraid.load("run")
    assert model.run_.data.format.kind == "features"
    assert (
        "(N, 112, 112, 3)"
        in json.loads(cli("export", "run", "--out", "m.onnx").out)["inputs"]["pictures"]
    )
    x = bars(3, size=(112, 112))[0][..., None].repeat(3, 3)
    _, shares = onnxruntime.InferenceSession("m.onnx").run(None, {"pictures": x.astype("f4")})
    np.testing.assert_allclose(shares, model.predict_proba(x), atol=1e-3)


@pytest.mark.parametrize("wish", [["--backbone", "none"], ["--method", "clear"], flags()])
def test_a_wish_for_pixels_stands(photos, within_reach, cli, wish):
    cli("train", "photos", "--out", "run", *wish, "--steps", 3)
    run = unbraid.load("run").run_
    assert run.data.format.kind == ("photographs" if "--backbone" in wish else "pictures")
    assert run.config.data.backbone is None


def test_without_one_the_audit_gives_no_all_clear(photos, cli):
    said = cli("audit", "photos", "--out", "audit")
    assert "No verdict" in said.out and "No confounding" not in said.out
    assert "is not used" in said.err
    assert unbraid.audit(PICTURES, np.arange(30) % 3).verdict == "unknown"
    assert unbraid.audit(PICTURES[..., 0], np.arange(30) % 3).verdict == "unknown"


AUTO = {"data.backbone": "auto", "network.width": 4, "training.steps": 3}


@pytest.mark.parametrize(("right", "kind"), [("features", "features"), ("resnet", "finetuned")])
def test_the_trial_decides_and_sees_no_held_out_picture(within_reach, monkeypatch, right, kind):
    x, y, _ = bars(120, (64, 64))
    x[:, 0, 0], seen = np.arange(120), set()

    def trial(name, plan, rows, labels, new, steps=0):
        seen.update(rows)
        bands = [new[:, 0, 16 * n - 1 : 16 * n + 1].mean((1, 2)) for n in (1, 2, 3)]
        return np.argmax(bands, 0) * (name == right)

    for name in ("features", "resnet"):
        monkeypatch.setattr(encoder_choice, f"_of_{name}", partial(trial, name))
    plan = plan_for(dataset_from(x, y), AUTO)
    assert plan.format.kind == kind and seen and not seen & set(plan.split.held_out)


@pytest.mark.parametrize(
    ("mistakes", "kind", "trials"),
    [
        ({60: 7, 240: 3}, "finetuned", 2),
        ({60: 7, 240: 7}, "features", 2),
        ({60: 15}, "features", 1),
    ],
)
def test_a_small_lead_must_hold_against_a_longer_trial(
    within_reach, monkeypatch, mistakes, kind, trials
):
    x, y, _ = bars(480, (64, 64))
    tried = []

    def trial(plan, rows, labels, new, steps=0):
        tried.append(steps)
        said = np.argmax([new[:, 0, 16 * n - 1 : 16 * n + 1].mean((1, 2)) for n in (1, 2, 3)], 0)
        return (said + (np.arange(len(said)) < mistakes.get(steps, 0))) % 3

    monkeypatch.setattr(encoder_choice, "_of_features", trial)
    monkeypatch.setattr(encoder_choice, "_of_resnet", trial)
    plan = plan_for(dataset_from(x, y), AUTO | {"training.steps": 500})
    assert plan.format.kind == kind and tried == [0, 60, 240][: 1 + trials]


def test_validation_chooses_without_the_site_and_finds_its_runs_again(within_reach, cli, tmp_path):
    x, y, _ = bars(100, (64, 64))
    np.savez(data := tmp_path / "d.npz", x=x, y=y, style=np.arange(100) // 50)
    command = "validate", data, "--site", "style", *flags(AUTO), "--out", tmp_path / "v"
    assert cli(*command).err.count("in changed styles") == 2
    assert pandas.read_csv(tmp_path / "v/validation.csv")["logistic"].notna().sum() == 2
    again = cli(*command).err
    assert "Reusing 2" in again and "other values" not in again
    several = "--methods", "plain,clear-debiased", "--backbone", "auto", "--out", tmp_path / "c"
    assert "another encoder" in cli("compare", data, *several, status=2).err


def test_without_either_model_a_small_network_trains_and_the_run_says_so(photos, cli):
    assert "is not used" in cli("train", "photos", "--out", "run", "--steps", 3).err
    run = unbraid.load("run").run_
    assert run.data.format.kind == "pictures" and "is not used" in run.data.warnings[-1]
