import importlib.util
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from made_up import QUICK, bars, class_folders, flags
from PIL import Image

from unbraid import Disentangler, UnbraidError, UnbraidWarning, load
from unbraid.modalities.embedding.vision_models import Backbone
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from


def test_features_are_the_models_own_and_are_computed_once(tiny_backbone, monkeypatch):
    x = np.random.default_rng(0).integers(256, size=(12, 112, 112, 3), dtype=np.uint8)
    data = dataset_from(x, np.arange(12) % 2)
    make_plan(data, {"data.backbone": tiny_backbone})
    calls, features = [], Backbone.features
    monkeypatch.setattr(
        Backbone, "features", lambda self, x, *_: calls.append(x.any()) or features(self, x)
    )
    plan = make_plan(data, {"data.backbone": tiny_backbone, "seed": 1})
    raw = torch.from_numpy(plan.inputs.take(data.rows)) * torch.tensor(
        plan.format.spread
    ) + torch.tensor(plan.format.centre)
    assert not any(calls)
    pixels = torch.tensor((x / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.2, 0.4]).float().permute(0, 3, 1, 2)
    expected = transformers.AutoModel.from_pretrained(tiny_backbone)(pixels).pooler_output
    torch.testing.assert_close(raw[:, :16], expected, atol=1e-4, rtol=1e-4)


def test_bfloat16_is_near_float32_has_its_own_cache_and_needs_the_cpu(tiny_backbone, monkeypatch):
    data = dataset_from(np.random.default_rng(0).integers(256, size=(6, 28, 28, 3), dtype=np.uint8))

    def features(precision, able):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": able})
        plan = make_plan(data, {"data.backbone": tiny_backbone, "data.precision": precision})
        spread, centre = torch.tensor(plan.format.spread), torch.tensor(plan.format.centre)
        return torch.from_numpy(plan.inputs.take(data.rows)) * spread + centre

    half, full = features("bfloat16", True), features("float32", True)
    assert 0 < (half - full).norm() < 0.03 * full.norm()
    assert features("bfloat16", False).equal(full)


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
    gallery = model.run_.codes.renderer.pictures.transpose(0, 2, 3, 1)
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


LAYERS = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
LAYERS |= {"intermediate_size": 16}
SWIN = {"embed_dim": 4, "depths": [1, 2, 2, 2], "num_heads": [1, 1, 1, 1]}
PICTURES = np.random.default_rng(0).integers(256, size=(6, 112, 112, 3), dtype=np.uint8)
PIXELS = torch.tensor(PICTURES / 127.5 - 1).float().permute(0, 3, 1, 2)


def built(folder, kind, **sizes):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": 0.5}')
    return model.eval()


def raw_features(folder, x=PICTURES, **settings):
    plan = make_plan(dataset_from(x, np.arange(6) % 2), {"data.backbone": str(folder)} | settings)
    centre, spread = torch.tensor(plan.format.centre), torch.tensor(plan.format.spread)
    return plan.config.data.side, torch.from_numpy(plan.inputs.take(np.arange(6))) * spread + centre


def assert_near(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_swin_gets_the_size_that_it_needs(tmp_path):
    model = built(tmp_path, "swin", **SWIN)
    flat = np.broadcast_to(PICTURES[:, :1, :1], PICTURES.shape)  # alike at any size
    side, features = raw_features(tmp_path, flat)
    assert side == 224
    assert_near(features[:, 32:64], model(PIXELS[..., :1, :1].expand(-1, -1, 224, 224))[1])
    with pytest.raises(UnbraidError, match="112x112. Set data.side=224"):
        raw_features(tmp_path, **{"data.side": 112})


def test_vit_mae_sees_every_patch(tmp_path):
    model = built(tmp_path, "vit_mae", **LAYERS)
    model.config.mask_ratio = 0.0
    tokens = model(PIXELS, interpolate_pos_encoding=True).last_hidden_state
    assert tokens.shape[1] == 1 + 7 * 7
    assert_near(raw_features(tmp_path)[1][:, :32], torch.cat([tokens[:, 0], tokens.mean(1)], 1))
    backbone = Backbone(str(tmp_path), 112)
    assert backbone.features(PIXELS)[0].equal(backbone.features(PIXELS)[0])


def test_siglip_2_naflex_gets_patches(tmp_path):
    model = built(tmp_path, "siglip2", vision_config=LAYERS, text_config=LAYERS | {"vocab_size": 9})
    corners = [(row, column) for row in range(0, 112, 16) for column in range(0, 112, 16)]
    patches = [PIXELS[..., r : r + 16, c : c + 16].permute(0, 2, 3, 1) for r, c in corners]
    tokens = model.vision_model(
        torch.stack(patches, 1).flatten(2), torch.ones(6, 49), torch.full((6, 2), 7)
    ).last_hidden_state
    assert_near(raw_features(tmp_path)[1][:, 16:32], tokens.mean(1))


def test_a_timm_model_names_its_package(tmp_path):
    if importlib.util.find_spec("timm"):
        pytest.skip("timm is installed")
    (tmp_path / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    safetensors.torch.save_file({"fc.bias": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(UnbraidError, match="(?i)needs a package.*timm.*Install"):
        raw_features(tmp_path)


def test_a_timm_model_gets_its_own_scaling(tmp_path):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_vit").eval()
    stated = {"architecture": "test_vit", "num_classes": 1000, "pretrained_cfg": model.default_cfg}
    (tmp_path / "config.json").write_text(json.dumps(stated))
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    assert_near(raw_features(tmp_path)[1][:, :64], model.forward_features(PIXELS)[:, 0])


def test_models_that_would_give_no_features_or_random_ones(tmp_path, monkeypatch):
    built(tmp_path / "video", "videomae", **LAYERS, image_size=112)
    with pytest.raises(UnbraidError, match="cannot give features of a 112x112 picture"):
        raw_features(tmp_path / "video")
    built(tmp_path / "cut", "vit", **LAYERS)
    weights = safetensors.torch.load_file(file := tmp_path / "cut" / "model.safetensors")
    kept = {key: value.clone() for key, value in weights.items() if ".2." not in key}
    safetensors.torch.save_file(kept, file, {"format": "pt"})
    with pytest.raises(UnbraidError, match="lack the weights"):
        raw_features(tmp_path / "cut")
    built(tmp_path / "noisy", "vit", **LAYERS, hidden_dropout_prob=0.5)
    monkeypatch.setattr(transformers.ViTModel, "eval", transformers.ViTModel.train)
    with pytest.raises(UnbraidError, match="other features each time"):
        raw_features(tmp_path / "noisy")


def test_the_scaling_is_part_of_the_cache_and_of_the_run(tmp_path):
    model = built(tmp_path, "vit", **LAYERS)
    trained = Disentangler("plain", backbone=tmp_path, settings=QUICK).fit(PICTURES, [0, 1] * 3)
    before = trained.predict_proba(PICTURES)
    (tmp_path / "preprocessor_config.json").unlink()
    stated = '{"image_processor": {"image_mean": [0.5, 0.5, 0.5], "image_std": [1, 1, 1]}}'
    (tmp_path / "processor_config.json").write_text(stated)
    expected = model(PIXELS / 2, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    assert_near(raw_features(tmp_path)[1][:, :16], expected)
    np.testing.assert_array_equal(trained.predict_proba(PICTURES), before)


def test_mobilevit_gets_blue_first_and_no_scaling(tmp_path):
    sizes = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [4, 4, 4, 8, 8, 8, 16]}
    model = built(tmp_path, "mobilevit", **sizes, initializer_range=0.3)
    (tmp_path / "preprocessor_config.json").write_text('{"do_flip_channel_order": true}')
    blue_first = torch.tensor(PICTURES[..., ::-1] / 255).float().permute(0, 3, 1, 2)
    expected = model(blue_first).pooler_output
    assert not torch.allclose(expected, model(blue_first.flip(1)).pooler_output, rtol=0.01)
    assert_near(raw_features(tmp_path)[1][:, :16], expected)


def test_maps_with_their_channels_last_are_read_so(tmp_path, monkeypatch):
    """As timm's Swin and MambaOut give their last layer."""
    model, forward = (
        built(tmp_path, "convnext", hidden_sizes=[4, 4, 8, 16], depths=[1] * 4),
        transformers.ConvNextModel.forward,
    )
    expected = model(PIXELS).last_hidden_state.mean((2, 3))

    def turned(self, pixel_values, **options):
        found = forward(self, pixel_values, **options)
        found.last_hidden_state = found.last_hidden_state.permute(0, 2, 3, 1)
        return found

    monkeypatch.setattr(transformers.ConvNextModel, "forward", turned)
    assert_near(raw_features(tmp_path)[1][:, :16], expected)
