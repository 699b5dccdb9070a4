import shutil

import numpy as np
import pytest
import torch
import transformers
from made_up import QUICK, bars, class_folders, flags
from PIL import Image

from unbraid import Disentangler, UnbraidError, UnbraidWarning, load
from unbraid.data.backbone import Backbone
from unbraid.data.in_memory import dataset_from
from unbraid.runs.plan import make_plan


def test_features_are_the_models_own_and_are_computed_once(tiny_backbone, monkeypatch):
    x = np.random.default_rng(0).integers(256, size=(12, 112, 112, 3), dtype=np.uint8)
    data = dataset_from(x, np.arange(12) % 2)
    make_plan(data, {"data.backbone": tiny_backbone})
    calls, features = [], Backbone.features
    monkeypatch.setattr(
        Backbone, "features", lambda self, x: calls.append(x.any()) or features(self, x)
    )
    plan = make_plan(data, {"data.backbone": tiny_backbone, "seed": 1})
    raw = plan.inputs.take(data.rows) * torch.tensor(plan.format.spread) + torch.tensor(
        plan.format.centre
    )
    assert not any(calls)
    pixels = torch.tensor((x / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.2, 0.4]).float().permute(0, 3, 1, 2)
    expected = transformers.AutoModel.from_pretrained(tiny_backbone)(pixels).pooler_output
    torch.testing.assert_close(raw[:, :16], expected, atol=1e-4, rtol=1e-4)


def test_swaps_are_training_pictures_and_say_so(tiny_backbone, tmp_path, cli):
    folder, run = class_folders(tmp_path / "pictures"), tmp_path / "run"
    cli("train", folder, "--backbone", tiny_backbone, "--out", run, *flags())
    two = [shutil.copy(folder / name, tmp_path) for name in ("ant/000.png", "bee/001.png")]
    shutil.rmtree(folder)
    cli("swap", run, *two, "--out", tmp_path / "s.png")
    with Image.open(tmp_path / "s.png") as sheet:
        assert np.asarray(sheet)[2 * 54 :].min() < 100  # the note's letters, below two rows
    assert "Nearest training pictures, not decoded" in (run / "report.html").read_text()
    model = load(run)
    with pytest.warns(UnbraidWarning, match="Nearest training pictures"):
        drawn = model.swap(two, two)
    gallery = model.run_.gallery.pictures.transpose(0, 2, 3, 1)
    assert len(gallery) == 48 and (gallery == drawn[0, 1]).all((1, 2, 3)).any()


def test_a_convolutional_backbone_and_one_for_text(tiny_bart, tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    transformers.ResNetModel(config).save_pretrained(tmp_path)
    x, y, _ = bars(24)
    model = Disentangler("plain", backbone=tmp_path, settings=QUICK).fit(x, y)
    assert (model.run_.data.format.shape, model.predict_proba(x[:1]).shape) == ((16,), (1, 3))
    with pytest.raises(UnbraidError, match="does not take pictures"):
        Disentangler(backbone=tiny_bart).fit(x, y)


def test_an_unreadable_picture_is_named_before_training(tiny_backbone, tmp_path, cli):
    folder = class_folders(tmp_path / "pictures", count=24)
    (folder / "ant" / "cut.png").write_bytes(b"")
    command = ["train", folder, "--backbone", tiny_backbone, "--out", tmp_path / "run", *flags()]
    assert "ant/cut.png" in cli(*command, status=2).err and not (tmp_path / "run").exists()
    assert "Skipped 1" in cli(*command, "--skip-unreadable").err
