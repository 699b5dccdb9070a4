"""Colour pictures of some size get a backbone unasked, or a plain word that they did not."""

import json

import numpy as np
import onnxruntime
import pytest
from made_up import bars, flags, write_pictures

import unbraid

NAMES = [f"{'abc'[row % 3]}/{row}.png" for row in range(30)]
PICTURES = bars(30, size=(64, 64))[0][..., None] // np.array([1, 2, 3], np.uint8)


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures(tmp_path / "photos", NAMES, PICTURES)


@pytest.fixture
def within_reach(monkeypatch, tiny_backbone):
    monkeypatch.setattr("unbraid.planning.photographs.obstacle", lambda: None)
    monkeypatch.setattr("unbraid.planning.photographs.BACKBONE", tiny_backbone)


def test_they_train_with_one_and_still_export(photos, within_reach, cli):
    assert "look like photographs" in cli("train", "photos", "--out", "run", "--steps", 3).err
    model = unbraid.load("run")
    assert model.run_.data.format.kind == "features"
    assert (
        "(N, 112, 112, 3)"
        in json.loads(cli("export", "run", "--out", "m.onnx").out)["inputs"]["pictures"]
    )
    x = bars(3, size=(112, 112))[0][..., None].repeat(3, 3)
    _, shares = onnxruntime.InferenceSession("m.onnx").run(None, {"pictures": x.astype("f4")})
    np.testing.assert_allclose(shares, model.predict_proba(x), atol=1e-3)


@pytest.mark.parametrize("wish", [["--backbone", "none"], ["--method", "plain"], flags()])
def test_a_wish_for_pixels_stands(photos, within_reach, cli, wish):
    cli("train", "photos", "--out", "run", *wish, "--steps", 3)
    assert unbraid.load("run").run_.data.format.kind == "pictures"


def test_without_one_the_audit_gives_no_all_clear(photos, cli):
    said = cli("audit", "photos", "--out", "audit")
    assert "No verdict" in said.out and "No confounding" not in said.out
    assert "is not used" in said.err
    assert unbraid.audit(PICTURES, np.arange(30) % 3).verdict == "unknown"
    assert unbraid.audit(PICTURES[..., 0], np.arange(30) % 3).verdict == "unknown"
