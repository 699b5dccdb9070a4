"""A pretrained ResNet as the encoder."""

import numpy as np
import onnxruntime
import pytest
import torch
from made_up import QUICK, bars, flags, saved, stains, write_dicom
from safetensors.torch import load_file
from scipy.special import softmax

import unbraid
from unbraid import Disentangler, UnbraidError
from unbraid.codes import self_training
from unbraid.modalities.finetuned import modality
from unbraid.modalities.settings import VARIATIONS
from unbraid.networks.resnet import ResNetEncoder, ResNetStages
from unbraid.planning.preparing import make_plan
from unbraid.sites.adapting.pseudo_labels import offsets_against_drift, pseudo_labels
from unbraid.sources.in_memory import dataset_from
from unbraid.training.settings import TrainingSettings

X, Y, SITES = bars(60, (32, 40))
X = X[..., None] // np.array([1, 2, 3], np.uint8)


@pytest.fixture
def settings(tiny_resnet):
    resnet = {"network.kind": "resnet", "data.backbone": tiny_resnet}
    return QUICK | resnet | {"data.vary": ",".join(VARIATIONS)}


@pytest.mark.parametrize("method", ["clear", "clear-debiased", "plain", "plain-debiased"])
def test_the_encoder_starts_from_the_weights_and_trains_on(settings, tiny_resnet, method, tmp_path):
    model = Disentangler(method, settings=settings).fit(X, Y)
    start = load_file(f"{tiny_resnet}/model.safetensors")["conv1.weight"]
    moved = (model.run_.codes.model["encoder"].stages.conv1.weight - start).norm() / start.norm()
    assert 0 < moved < 0.05 and model.run_.data.format.shape == (3, 32, 40)
    model.save(tmp_path / "run")
    np.testing.assert_array_equal(unbraid.load(tmp_path / "run").transform(X), model.transform(X))


@pytest.mark.parametrize("method", ["clear-debiased", "clear", "ml-vae", "gvae", "beta-vae"])
def test_the_small_networks_recipe_does_not_reach_it(settings, method):
    config = make_plan(dataset_from(X, Y), settings | {"method.name": method}).config
    assert (config.training.learning_rate, config.network.instance_norm) == (1e-3, 0)


def test_it_learns_and_guards_against_a_plain_shortcut(settings):
    settings |= {"training.steps": 40, "training.learning_rate": 0.01, "data.vary": "colour"}
    x, y, sites = bars(90, (32, 32), confounded=True)
    for confounded in (False, True):
        found = Disentangler(settings=settings | QUICK).fit(*bars(240, (32, 32), confounded)[:2])
        assert found.run_.sites.debiased == confounded
    model = Disentangler(settings=settings).fit(x, y, sites=sites)
    assert model.run_.sites.debiased and model.score(*bars(60, (32, 32), seed=1)[:2]) > 0.9


def test_an_interrupted_run_resumes_exactly_and_exports(settings, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = "train", saved("d.npz", x=X, y=Y), *flags(settings), "--out"
    cli(*train, "whole")
    calls, varied = iter(range(3)), modality.varied

    def interrupting(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return varied(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr("unbraid.training.loop.CHECKPOINT_SECONDS", 0)
        patch.setattr(modality, "varied", interrupting)
        cli(*train, "parts", status=130)
    assert "Resuming from step" in cli(*train, "parts", "--resume").err
    whole, parts = (unbraid.load(name).predict_proba(X) for name in ("whole", "parts"))
    np.testing.assert_array_equal(whole, parts)
    cli("export", "whole", "--out", "m.onnx")
    _, shares = onnxruntime.InferenceSession("m.onnx").run(None, {"pictures": X[:5].astype("f4")})
    np.testing.assert_allclose(shares, whole[:5], atol=1e-4)


def test_a_run_harmonises_a_new_site_after_adapting(settings, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = saved("d.npz", x=X, y=Y, style=np.arange(60) // 40)
    cli("train", data, "--site", "style", *flags(settings), "--out", "run")
    cli("adapt", "run", saved("new.npz", x=X // 2 + 9, style=[7] * 60), "--out", "adapted")
    cli("harmonize", "adapted", "new.npz", "--out", "out.npz")
    assert np.abs(np.load("out.npz")["x"] - 1.0 * X).mean() < 0.3 * np.abs(X // 2 + 9.0 - X).mean()


def test_several_channels_of_16_bits_and_dicom_train_and_draw(settings, cli, tmp_path):
    x, y, _ = stains(30, side=32)
    model = Disentangler(settings=settings).fit(x, y)
    assert (
        model.predict_proba(x).shape == (30, 3)
        and model.swap(x[:1], x[:2]).shape[-3:] == x.shape[1:]
    )
    for n, picture in enumerate(x[:, -1]):
        write_dicom(tmp_path / "scans" / "abc"[y[n]] / f"{n}.dcm", 16 * picture)
    drawing = {"drawing.steps": 2, "drawing.perceptual_model": settings["data.backbone"]}
    cli("train", tmp_path / "scans", *flags(settings | drawing), "--out", tmp_path / "run")
    run = unbraid.load(tmp_path / "run").run_
    assert run.data.format.shape == (1, 32, 32) and run.codes.renderer.restyles


def test_grey_pictures_excite_the_filters_as_their_rgb_copies_do(tiny_resnet):
    weights, x = load_file(f"{tiny_resnet}/model.safetensors"), torch.rand(2, 1, 32, 32)
    grey, rgb = (ResNetStages([4, 8, 16], channels=n).adopt(weights).eval() for n in (1, 3))
    torch.testing.assert_close(grey(x), rgb(x.expand(-1, 3, -1, -1)))


def test_the_content_ignores_mirrors_and_tints_and_the_style_sees_the_tint():
    torch.manual_seed(0)
    encoder, x = ResNetEncoder(3, 4, 6, 2, True, True).eval(), torch.rand(2, 3, 32, 32) / 2
    torch.testing.assert_close(encoder(x.flip(3)), encoder(x))
    change = (encoder(x + torch.tensor([0.3, 0, 0.1])[:, None, None]) - encoder(x)).abs()
    assert change[:, :2].max() < 1e-5 and change[:, 2:6].max() > 0.01


def test_what_does_not_fit_is_refused(settings, tiny_backbone):
    for wrong, message in [
        ({"data.vary": "color"}, "some of turns,mirror"),
        ({"data.backbone": tiny_backbone}, "not a ResNet-18"),
        ({"network.kind": "mlp", "data.backbone": "none"}, "data.vary is for"),
    ]:
        with pytest.raises(UnbraidError, match=message):
            Disentangler(settings=settings | wrong).fit(X, Y)


def test_self_training_changes_only_a_new_site_with_every_class(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "unbraid.codes.self_training._SETTINGS", TrainingSettings(steps=4, batch_size=16)
    )
    settings |= {"training.steps": 60, "training.learning_rate": 0.01, "data.vary": "none"}
    x, y, _ = bars(330, (32, 32))
    model = Disentangler(settings=settings).fit(x, y, sites=np.arange(330) % 2)
    dim = (0.6 * x[:90]).astype("u1")
    sites = np.repeat(["dim", "one class", "few", "alike"], [90, 30, 5, 90])
    new = np.concatenate([dim, dim[::3], dim[:5], bars(90, (32, 32), seed=1)[0]])
    before = model.predict_proba(new, sites=sites)
    (model := model.adapt(new, sites=sites)).save(tmp_path / "run")
    decisions = {one.site: one.decision for one in model.run_.sites.adaptation.outcomes}
    assert decisions == {"dim": "adapted", "one class": "ambiguous", "few": "few", "alike": "alike"}
    after = unbraid.load(tmp_path / "run").predict_proba(new, sites=sites)
    np.testing.assert_array_equal(after, model.predict_proba(new, sites=sites))
    np.testing.assert_allclose(after[90:], before[90:], atol=1e-9)
    uneven = [np.abs(shares[:90].mean(0) - 1 / 3).max() for shares in (before, after)]
    assert uneven[1] <= uneven[0] + 1e-3  # processors round differently
    assert np.abs(np.log(after / before))[:90].max() > 0.01  # it may already be very sure
    assert (after[:90].argmax(1) == y[:90]).all()


def test_self_training_sees_one_view_and_leaves_batch_norm_as_it_is(settings, monkeypatch):
    monkeypatch.setattr(self_training, "_SETTINGS", TrainingSettings(steps=2, batch_size=8))
    run = Disentangler(settings=settings).fit(X, Y).run_
    encoder, passes = run.codes.model["encoder"], []
    encoder.stages.register_forward_hook(lambda *_: passes.append(1))
    known = run.inputs(dataset_from(X)), np.arange(60), np.eye(3)[Y]
    new = self_training.self_trained(run.codes, run.config, run.data.format, *known)
    assert encoder.mirrors and len(passes) == 2
    assert (new.stages.bn1.running_mean == encoder.stages.bn1.running_mean).all()
    assert (new.stages.conv1.weight != encoder.stages.conv1.weight).any()


@pytest.mark.parametrize(
    ("old", "new", "wanted"), [(0.5, 0.7, 0.5), (0.8, 0.9, 0.8), (0.8, 0.6, 0.6), (0.8, 0.3, 0.5)]
)
def test_a_class_share_moves_only_towards_an_even_one(old, new, wanted):
    before, after = (np.log([[p + d, 1 - p - d] for d in (-0.05, 0.05)]) for p in (old, new))
    shares = softmax(after + offsets_against_drift(before, after), 1)
    assert shares[:, 0].mean() == pytest.approx(wanted)


def test_the_surer_half_of_each_class_is_drawn_by_the_root_of_its_size():
    logits = np.array([[0, 1], [0, 2], *([n, 0] for n in range(1, 9))])
    shares, chances = pseudo_labels(logits)
    np.testing.assert_allclose(chances, [0, 1 / 3, 0, 0, 0, 0, *[1 / 6] * 4])
    assert shares[1, 1] == pytest.approx(1 / (1 + np.exp(-2)))


def test_it_is_calibrated_on_varied_pictures_and_not_on_the_easy_ones(settings, monkeypatch):
    settings |= {"training.steps": 40, "training.learning_rate": 0.01, "data.vary": "none"}
    x, y, _ = bars(400, (32, 32))

    def sureness():
        return Disentangler(settings=settings).fit(x, y).predict_proba(x).max(1).mean()

    def misleading(x, *_):
        return torch.cat([x[: len(x) // 2].roll(1, 0), x[len(x) // 2 :]])

    assert sureness() > 0.93
    monkeypatch.setattr(modality, "varied", misleading)
    assert sureness() < 0.9
