import re
import shutil

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from made_up import QUICK, bars, class_folders, flags
from PIL import Image
from safetensors.torch import save_file
from scipy.stats import f_oneway
from torch import nn

from unbraid import Disentangler, UnbraidError, UnbraidWarning, load
from unbraid.codes.building import build_model
from unbraid.core.batch import Step
from unbraid.groups.groups import Groups
from unbraid.modalities.embedding.class_effects import class_effects, share_that_stays
from unbraid.modalities.embedding.restyler import RestylingBatches, _losses
from unbraid.modalities.embedding.restyling_losses import (
    RestylingBatch,
    RestylingLosses,
    palette,
    statistics,
)
from unbraid.modalities.renderer import Trained
from unbraid.modalities.resnet_weights import perceptual_model
from unbraid.networks.model import Model
from unbraid.planning.preparing import make_plan
from unbraid.scoring import editing
from unbraid.sources.in_memory import dataset_from

GREY, Y, _ = bars(60)
X = np.stack([GREY, GREY[:, ::-1], GREY // 2], -1)
TIMM_NAMES = {
    r"embedder\.embedder\.convolution": "conv1",
    r"embedder\.embedder\.normalization": "bn1",
    r"encoder\.stages\.(\d)\.layers": lambda found: f"layer{int(found[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda found: f"conv{int(found[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda found: f"bn{int(found[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """A small random ResNet by transformers, and a folder that holds it as timm would."""
    torch.manual_seed(0)
    sizes = {"embedding_size": 4, "hidden_sizes": [4, 6, 8], "depths": [2, 1, 2]}
    model = transformers.ResNetModel(transformers.ResNetConfig(layer_type="basic", **sizes)).eval()
    weights, folder = {}, tmp_path_factory.mktemp("resnet")
    for name, values in model.state_dict().items():
        if "normalization" in name and values.is_floating_point():
            values.uniform_(0.2, 1)
        for old, new in TIMM_NAMES.items():
            name = re.sub(old, new, name)
        weights[name] = values
    save_file(weights, folder / "model.safetensors")
    return model, str(folder)


@pytest.fixture
def settings(tiny_backbone, resnet):
    return {"data.backbone": tiny_backbone, "drawing.perceptual_model": resnet[1]}


def test_the_perceptual_model_agrees_with_the_resnet_of_transformers(resnet):
    x = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = resnet[0]((x - mean) / deviation, output_hidden_states=True).hidden_states[1:]
    torch.testing.assert_close(perceptual_model(resnet[1])(x), list(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("more", "steps"),
    [
        ({}, 1200),
        ({"training.steps": 2000}, 3000),
        ({"training.steps": 399}, 0),
        ({"drawing.steps": 0}, 0),
        ({"method.name": "clear"}, 0),
        ({"method.name": "clear", "drawing.steps": 7}, 7),
    ],
)
def test_who_gets_drawn_swaps(settings, more, steps):
    assert make_plan(dataset_from(X, Y), settings | more).config.drawing.steps == steps


def test_without_the_resnet_a_run_goes_on_unless_drawing_was_asked_for(
    tiny_backbone, tmp_path, monkeypatch
):
    monkeypatch.setattr("unbraid.modalities.embedding.restyler._MIN_TRAINED", 1)
    settings = {"data.backbone": tiny_backbone} | QUICK
    assert make_plan(dataset_from(X, Y), settings).config.drawing.steps == 18  # and no warning
    with pytest.warns(UnbraidWarning, match="cannot be drawn without timm/.* goes on without"):
        assert Disentangler(settings=settings).fit(X, Y).run_.config.drawing.steps == 0
    for asked, reason in [
        ({"drawing.steps": 5}, "No test downloads it"),
        ({"drawing.perceptual_model": tiny_backbone}, "It is not a ResNet-18"),
        ({"drawing.perceptual_model": str(tmp_path)}, "No such file"),
    ]:
        with pytest.raises(UnbraidError, match=f"{reason}.*set drawing.perceptual_model"):
            Disentangler(settings=settings | asked).fit(X, Y)


@given(st.integers(0, 99))
def test_a_palette_holds_the_moments_of_the_middle_and_of_the_border(seed):
    x, inside = np.random.default_rng(seed).random((2, 3, 16, 16)), np.zeros((16, 16), bool)
    inside[3:13, 3:13] = True
    parts = [x[..., area] for area in (inside, ~inside)]
    expected = [moment for p in parts for moment in (p.mean(2), (p.var(2) + 2e-4) ** 0.5)]
    np.testing.assert_allclose(palette(torch.tensor(x)), np.concatenate(expected, 1))


def test_a_batch_gives_each_training_picture_its_own_style_and_its_donors(settings):
    plan = make_plan(dataset_from(X, Y), settings | QUICK)
    model = build_model(plan.config, plan.format, 3).model.eval()
    batches = RestylingBatches(plan, Trained(model, plan.config.method.content), seed=0)
    batch, shown = batches(2), torch.stack(plan.inputs.show(plan.split.train))
    off, places = (batch.x[:, None] - shown).abs().amax((2, 3, 4)).min(1)
    assert off.max() < 1 / 255 and batch.labels.tolist() == Y[plan.split.train[places]].tolist()
    own, new = batch.conditions[:, 3:].chunk(2, 1)
    assert own.equal(batch.styles) and new.equal(own[batch.donors])
    colours = (own * batches.scale[1] + batches.scale[0])[:, -12:]
    torch.testing.assert_close(colours, palette(batch.x))
    assert sorted(batch.donors) == list(range(8))
    assert (batch.donors == torch.arange(8)).tolist() == [True] + [False] * 7


class Of(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def test_the_losses_against_a_calculation_by_hand():
    """The swap is the negative, a picture is its own features, and a logit is style plus mean."""
    x = np.random.default_rng(0).random((3, 3, 8, 8))
    styles, donors = np.array([0.0, 1.0, 3.0]), [0, 2, 1]
    networks = {
        "generator": Of(lambda x, _: 1 - x),
        "perceptual": Of(lambda x: [x]),
        "discriminator": Of(lambda m, s: ([s + m[0].mean((1, 2, 3))[:, None]], torch.zeros(3, 2))),
    }
    given = {"styles": torch.tensor(styles)[:, None], "donors": torch.tensor(donors)}
    step = Step(RestylingBatch(torch.tensor(x), torch.tensor([0, 1, 1]), **given))
    effects = torch.tensor([[0.3], [-0.2]])  # each donor is of its picture's class, so they cancel
    losses, model = RestylingLosses(torch.tensor(2.0), *[effects] * 3), Model(networks, None)
    terms = losses.generator(model, step) | losses.discriminator(model, step)

    def softplus(values):
        return np.log1p(np.exp(values)).mean()

    mean, deviation, tone = x.mean((2, 3)), (x.var((2, 3)) + 2e-4) ** 0.5, x.mean((1, 2, 3))
    palettes = [palette(torch.tensor(pictures)).numpy() for pictures in (1 - x, x[donors])]
    assert {name: term.value.item() for name, term in terms.items()} == pytest.approx(
        {
            "adversarial": softplus(-(styles[donors] + 1 - tone)),
            "class": np.log(2),
            "content": 2,
            "edges": 0,
            "style": np.mean(np.c_[1 - mean - mean[donors], deviation - deviation[donors]] ** 2)
            / 4,
            "palette": np.mean((palettes[0] - palettes[1]) ** 2),
            "identity": abs(1 - 2 * x[0]).mean(),
            "chequering": 0,
            "real": softplus(-(styles + tone)),
            "mismatched": softplus(styles[[1, 2, 0]] + tone),
            "drawn": softplus(styles[donors] + 1 - tone),
            "real_class": np.log(2),
        },
        abs=1e-6,
    )


def test_a_swap_between_classes_is_asked_for_its_own_class_effect():
    """Class 1 is brighter by 0.4, and in nothing else do the pictures differ."""
    x, asked = torch.tensor([0.2, 0.6]).view(2, 1, 1, 1).expand(2, 3, 8, 8), []

    def judge(maps, styles):
        asked.append(styles.flatten().tolist())
        return [styles], torch.zeros(2, 2)

    networks = {"generator": lambda x, _: x, "perceptual": lambda x: [x], "discriminator": judge}
    model, labels = Model({name: Of(f) for name, f in networks.items()}, None), torch.tensor([0, 1])
    styles = torch.tensor([[1.0], [5.0]])
    step = Step(RestylingBatch(x, labels, styles=styles, donors=torch.tensor([1, 0])))
    effects = [class_effects(part, labels, 2) for part in (statistics([x]), palette(x), styles)]
    for share, error in ((1, 0), (0, 0.4**2 / 2)):
        losses = RestylingLosses(torch.tensor(1.0), *(share * part for part in effects))
        terms = losses.generator(model, step) | losses.discriminator(model, step)
        found = [terms[name].value.item() for name in ("style", "palette")]
        assert found == pytest.approx([error, error], abs=1e-6)
        assert asked[-3] == asked[-1] == ([1, 5] if share else [5, 1])


@given(st.integers(0, 99), st.floats(0, 2))
def test_the_share_that_stays_follows_the_adjusted_r2_of_a_one_way_anova(seed, effect):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(40) % 3)
    values = rng.normal(size=40) + effect * labels
    f = f_oneway(*(values[labels == label] for label in range(3))).statistic
    expected = np.clip((1 - 39 / (2 * f + 37) - 0.15) / 0.2, 0, 1)
    given = torch.tensor(values)[:, None], torch.tensor(labels), 4  # the last class has no row
    assert share_that_stays(*given) == pytest.approx(expected, abs=1e-6)
    assert class_effects(*given)[3] == 0


@pytest.mark.parametrize("shared", [False, True])
def test_the_tone_of_a_class_stays_unless_the_classes_share_their_styles(settings, shared):
    x = np.broadcast_to((100 * Y).astype(np.uint8)[:, None, None, None], X.shape)
    plan = make_plan(dataset_from(x.copy(), Y), settings | QUICK)
    model = build_model(plan.config, plan.format, 3).model.eval()
    batches = RestylingBatches(plan, Trained(model, plan.config.method.content), seed=0)
    effects = _losses(batches, lambda x: [x], 3, shared).of_palette[:, 0]
    counts = np.bincount(Y[plan.split.train])
    tones = 100 / 255 * (np.arange(3) - Y[plan.split.train].mean())
    np.testing.assert_allclose(effects, (not shared) * tones * counts / (counts + 2), atol=1e-5)


@pytest.mark.parametrize(
    ("counts", "given", "expected"),
    [
        ([[95, 5], [5, 95]], False, True),
        ([[100, 0], [0, 100]], False, False),
        ([[100, 0], [0, 100]], True, True),
        ([[100, 100]], False, False),
    ],
)
def test_strongly_confounded_sites_still_count_as_shared_styles(counts, given, expected):
    groups = Groups(("a", "b")[: len(counts)], given, np.array(counts), None, None)
    assert groups.cross_classes is expected


def test_nothing_stays_where_nothing_can_be_measured():
    assert share_that_stays(torch.eye(3), torch.arange(3), 3) == 0
    assert share_that_stays(torch.ones(4, 2), torch.arange(4) % 2, 2) == 0


def test_swaps_are_drawn_and_saved_and_change_nothing_else(settings, tmp_path):
    plain = Disentangler(settings=settings | QUICK).fit(X, Y)
    model = Disentangler(settings=settings | QUICK | {"drawing.steps": 3}).fit(X, Y)
    assert model.evaluate() == plain.evaluate()
    swaps = model.swap(X[:2], X[2:5])
    assert model.swap(X[:2], X[2:5]).shape == (2, 3, 64, 64, 3)
    assert (swaps.shape, swaps.dtype) == ((2, 3, 64, 64, 3), np.uint8)
    assert len(np.unique(swaps.reshape(6, -1), axis=0)) == 6
    assert np.ptp(swaps, axis=-1).any()
    assert not np.ptp(model.swap(X[:1], X[:1, ..., [0, 0, 0]]), axis=-1).any()  # a grey donor
    with pytest.warns(UnbraidWarning, match="Nearest training pictures"):
        copies = [one.decode(one.encode(X[:2])) for one in (model, plain)]
    assert copies[0].shape == (2, 48, 48, 3) and (copies[0] == copies[1]).all()
    model.save(tmp_path / "run")
    np.testing.assert_array_equal(load(tmp_path / "run").swap(X[:2], X[2:5]), swaps)

    run, both = model.run_, dataset_from(X[:2])
    two = editing.EncodedSamples.of(run, run.inputs(both), both.rows)
    grid = np.array(editing.swaps(run, two, two).cells)
    way = editing.interpolations(run, two.rows([0]), two.rows([1]), "style", 3)
    np.testing.assert_allclose(np.array(way.cells[0])[[0, 2]], grid[0], atol=1e-4)
    assert not way.note
    way = editing.interpolations(run, two.rows([0]), two.rows([1]), "content", 3)
    gallery = run.codes.renderer.pictures / np.float32(255)
    assert "Nearest" in way.note  # and no cross-fade
    assert all((gallery == cell.numpy()).all((1, 2, 3)).any() for cell in way.cells[0])


def test_only_what_comes_from_the_gallery_is_marked(settings, resnet, tmp_path, cli):
    folder, run = class_folders(tmp_path / "pictures"), tmp_path / "run"
    copy = shutil.copytree(resnet[1], tmp_path / "resnet")
    given = flags(settings | QUICK | {"drawing.steps": 2, "drawing.perceptual_model": copy})
    cli("train", folder, "--out", run, *given)
    shutil.rmtree(copy)  # only training needs it
    assert "already finished" in cli("train", folder, "--out", run, *given, "--resume").err
    page = (run / "report.html").read_text()
    parts = re.split("<h2>(?:Interpolations|Dimensions)", page)
    assert [part.count("Nearest training pictures") for part in parts] == [0, 1, 1]
    cli("swap", run, folder / "ant/000.png", folder / "bee/001.png", "--out", tmp_path / "s.png")
    with Image.open(tmp_path / "s.png") as sheet:
        assert sheet.size == (2 * 70, 2 * 70)
