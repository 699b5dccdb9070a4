import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import saved
from scipy.ndimage import uniform_filter

from unbraid import Disentangler, UnbraidError, load
from unbraid.codes.building import build_model
from unbraid.losses.pictures import chequers
from unbraid.methods import ClearDebiased
from unbraid.modalities.photograph.colours import Colours, histogram
from unbraid.modalities.photograph.losses import PhotographLosses, PixelsAndEdges
from unbraid.modalities.photograph.refiner import PhotographBatches
from unbraid.modalities.renderer import Trained
from unbraid.networks.photographs import PhotographDecoder, PhotographEncoder, detail, edges
from unbraid.planning.photographs import with_backbone
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from
from unbraid.studies import validation

TINY = {"network.kind": "photograph", "network.width": 4, "data.side": 16}
RED, BLUE = (0.9, 0.1, 0.1), (0.1, 0.2, 0.8)


def box(colour, height, width, side=64):
    """A (1, 3, side, side) box with faint stripes, in the middle of a white ground."""
    x = torch.ones(1, 3, side, side)
    top, left = (side - height) // 2, (side - width) // 2
    x[..., top : top + height, left : left + width] = torch.tensor(colour).view(3, 1, 1)
    x[..., top : top + height : 4, left : left + width] *= 0.8
    return x


def boxes(count=60, by_colour=False, side=64):
    """Tall and wide boxes in red and blue. The class is the shape, or else the colour."""
    shapes, colours = np.arange(count) % 2, np.arange(count) // 2 % 2
    sizes = (3 * side // 4, side // 4), (side // 4, 3 * side // 4)
    pairs = zip(shapes, colours, strict=True)
    x = torch.cat([box((RED, BLUE)[c], *sizes[s], side) for s, c in pairs])
    x = x - 0.02 * torch.rand(x.shape, generator=torch.Generator().manual_seed(0))
    return (255 * x).byte().permute(0, 2, 3, 1).numpy(), colours if by_colour else shapes


X, Y = boxes()


@pytest.mark.parametrize(
    ("x", "chosen", "kind"),
    [
        (X, {}, "photograph"),
        (X, {"data.side": 96, "method.name": "clear-debiased"}, "photograph"),
        (X, {"data.side": 32}, "convolutional"),
        (X, {"network.width": 8}, "convolutional"),
        (X, {"method.name": "plain"}, "convolutional"),
        (X, {"method.reconstruction": "cross-entropy"}, "convolutional"),
        (X, {"preset": "paper"}, "clear"),
        (X[..., 0], {}, "convolutional"),
        (X[:, ::2, ::2], {}, "convolutional"),
    ],
)
def test_who_gets_the_networks_for_photographs(x, chosen, kind):
    data, chosen = dataset_from(x, Y), chosen | {"data.backbone": "none"}
    assert make_plan(data, with_backbone(data, chosen, to_train=True)).config.network.kind == kind
    assert with_backbone(data, chosen, to_train=False) == chosen


@pytest.mark.parametrize(
    ("chosen", "sizes", "steps"),
    [
        ({}, (128, 112), 1600),
        ({"training.steps": 1000, "method.code_size": "32"}, (32, 28), 2500),
        ({"training.steps": 399, "method.content_size": 64}, (128, 64), 0),
    ],
)
def test_the_sizes_and_the_drawing_steps(chosen, sizes, steps):
    config = make_plan(dataset_from(X, Y), TINY | chosen).config
    assert (config.method.code_size, config.method.content) == sizes
    assert config.drawing.steps == steps


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"method.name": "beta-vae"}, "a method that splits its code"),
        ({"method.name": "plain"}, "a method that splits its code"),
        ({"method.reconstruction": "cross-entropy"}, "its own method.reconstruction"),
        ({"data.side": 6}, "at least 8 pixels"),
        ({"method.content_size": 1}, "two dimensions of content"),
    ],
)
def test_settings_that_the_networks_cannot_take(chosen, message):
    with pytest.raises(UnbraidError, match=message):
        Disentangler(settings=TINY | chosen, steps=2).fit(X, Y)


@settings(max_examples=15)
@given(st.integers(1, 4), st.integers(8, 45), st.integers(8, 45))
def test_pictures_of_any_shape_are_encoded_drawn_and_compared(channels, rows, columns):
    x = torch.rand(2, *(shape := (channels, rows, columns)))
    code = PhotographEncoder(shape, 2, 9, 7, 0.5)(x)
    output, likelihood = PhotographDecoder(shape, 2, 9, 7)(code[:, :9]), PixelsAndEdges()
    assert code.shape == (2, 18) and likelihood.mean(output).shape == x.shape
    assert likelihood.error(output, x, "squared") > 0 and chequers(x).isfinite().all()
    assert likelihood.error(torch.cat([x, edges(x)], 1), x, "squared") == 0


def test_edges_against_numpy_and_their_blindness_to_the_darker_side():
    x = torch.rand(1, 3, 20, 20, generator=torch.Generator().manual_seed(0))
    down, across = np.gradient(x[0].numpy(), axis=(1, 2))
    step = np.sqrt(4 * (down**2 + across**2).mean(0) + 1e-6)
    expected = np.stack([step / (step + 0.03), step / 2 / (uniform_filter(step, 7) + 0.03)])
    assert edges(x)[0, :, 4:-4, 4:-4].numpy() == pytest.approx(expected[:, 4:-4, 4:-4], abs=1e-5)
    assert torch.allclose(edges(x), edges(1 - x.flip(1)), atol=1e-5)


@given(st.integers(1, 3), st.integers(0, 1000))
def test_a_histogram_keeps_the_weight_and_the_mean_colour(channels, seed):
    rng = np.random.default_rng(seed)
    pixels, weights = torch.tensor(rng.random((2, channels, 7))), torch.tensor(rng.random((2, 7)))
    counts = histogram(pixels, weights)
    centres = torch.tensor(np.indices([9] * channels).reshape(channels, -1) / 8)
    assert torch.allclose(counts.sum(1), weights.sum(1))
    assert torch.allclose(counts @ centres.T, (pixels * weights[:, None]).sum(2))


def test_an_objects_colour_hardly_depends_on_its_size():
    x = torch.cat([box(RED, 20, 24), box(RED, 44, 50), box(BLUE, 20, 24)])
    means = Colours.of(x, detail(x)).moments[:, :3]
    assert means.numpy() == pytest.approx(0.95 * np.array([RED, RED, BLUE]), abs=0.1)
    assert (x[0] - x[1]).mean((1, 2)).max() > 0.3


def test_swaps_are_asked_for_the_donors_colours_less_those_of_its_class():
    x, labels = torch.cat([box(RED, 24, 40), box(BLUE, 24, 40)]), torch.tensor([0, 1])
    kept, taken = torch.cat([x, x]), torch.cat([x, x.flip(0)])
    moments, ways = Colours.of(x, detail(x)).moments, torch.zeros(2, 1, 1, 1)
    free, bound = PhotographLosses(0 * moments, 0.0), PhotographLosses(moments, 1.0)
    for losses, right, wrong in ((free, taken, kept), (bound, kept, taken)):
        assert max(losses.colour_errors(right, x, labels, ways)) < 1e-3
        assert losses.colour_errors(wrong, x, labels, ways)[0] > 0.05


def batches_of(x, y, shared_styles=False):
    plan = make_plan(dataset_from(x, y), TINY)
    model = build_model(plan.config, plan.format, 2).model.eval()
    return PhotographBatches(plan, Trained(model, 112, shared_styles), seed=0), model


def test_colours_stay_with_the_class_only_where_it_explains_them():
    assert batches_of(X, Y)[0].losses.share == 0
    assert batches_of(*boxes(by_colour=True))[0].losses.share == 1
    assert batches_of(*boxes(by_colour=True), shared_styles=True)[0].losses.share == 0


def test_a_batch_has_copies_then_swaps_then_walks():
    batches, model = batches_of(X, Y)
    batch = batches(3)
    mean, edits, ways = model.encode(batch.x).mean, batch.codes[8:], batch.ways.view(8, 1)
    assert torch.allclose(edits[:, 112:], mean[[7, *range(7)], 112:], atol=1e-5)
    between = (1 - ways) * mean + ways * mean[[*range(1, 8), 0]]
    assert torch.allclose(edits[:, :112], between[:, :112], atol=1e-5)
    assert (ways[:4] == 0).all() and ((ways[4:] >= 0.25) & (ways[4:] <= 0.5)).all()
    assert batch.conditions[:, :2].argmax(1).tolist() == 2 * batch.labels.tolist()
    assert batches(3).codes.equal(batch.codes) and not batches(4).codes.equal(batch.codes)


def test_a_swap_has_one_boxs_shape_and_the_others_colour_and_the_run_keeps_that(
    tiny_resnet, tmp_path
):
    x, y = boxes(side=16)
    drawing = {"drawing.steps": 12, "drawing.perceptual_model": str(tiny_resnet)}
    model = Disentangler(settings=TINY | drawing, steps=120).fit(x, y)
    swaps = model.swap(x[:2], x[2:3])[:, 0]  # a tall and a wide red one, in blue
    errors = (np.abs(swaps / 255 - x[rows] / 255).mean() for rows in ([2, 3], [0, 1], [3, 2]))
    right, unchanged, turned = errors
    assert right < 0.5 * min(unchanged, turned) and (model.predict(x) == y).all()
    model.save(tmp_path / "run")
    assert np.array_equal(load(tmp_path / "run").swap(x[:2], x[2:3])[:, 0], swaps)


def test_refining_changes_the_drawing_and_no_code(tiny_resnet):
    plain, refined = (
        Disentangler(
            settings=TINY | {"drawing.steps": steps, "drawing.perceptual_model": str(tiny_resnet)},
            steps=3,
        ).fit(X, Y)
        for steps in (0, 3)
    )
    assert np.array_equal(plain.transform(X), refined.transform(X))
    assert not np.array_equal(plain.swap(X[:2], X[2:4]), refined.swap(X[:2], X[2:4]))


def test_labelled_sequences_keep_their_own_method():
    data, chosen = dataset_from(X, Y, sequences=np.arange(60) // 3), {"data.backbone": "none"}
    assert with_backbone(data, chosen, to_train=True) == chosen


def test_the_same_command_resumes(cli, tmp_path):
    command = "train", saved(tmp_path / "own.npz", x=X[:20], y=Y[:20]), "--backbone", "none"
    cli(*command, "--steps", 2, "--out", tmp_path / "run")
    before = (tmp_path / "run" / "weights.safetensors").read_bytes()
    cli(*command, "--steps", 2, "--out", tmp_path / "run", "--resume")
    assert (tmp_path / "run" / "weights.safetensors").read_bytes() == before
    assert load(tmp_path / "run").run_.config.network.kind == "photograph"


def test_harmonising_matches_the_colours_and_takes_nothing_from_the_decoder(cli, tmp_path):
    sites = np.arange(len(X)) % 3 == 0
    x = np.where(sites[:, None, None, None], 0.6 * X, X).astype(np.uint8)  # on plain grounds
    data, run = saved(tmp_path / "own.npz", x=x, y=Y, style=sites * 1), tmp_path / "run"
    cli("train", data, "--site", "style", "--backbone", "none", "--steps", 2, "--out", run)
    cli("harmonize", run, data, "--out", tmp_path / "out.npz")
    new = np.load(tmp_path / "out.npz")["x"].astype(float)
    assert abs(new[sites].mean() - new[~sites].mean()) < 0.05 * (x[~sites].mean() - x[sites].mean())
    assert np.corrcoef(new.ravel(), X.ravel())[0, 1] > 0.95


def test_python_gets_the_same_networks_as_the_command():
    model = Disentangler(ClearDebiased(), backbone="none", steps=2).fit(X, Y)
    assert model.swap(X[:1], X[1:2])[0].shape == X[:1].shape


def test_validate_carries_on_in_a_study_of_the_small_network(cli, tmp_path, monkeypatch):
    data = saved(tmp_path / "own.npz", x=X[:32], y=Y[:32], style=np.arange(32) // 16)
    given = "--site", "style", "--backbone", "none", "--steps", 2, "--jobs", 1
    command = "validate", data, *given, "--set", "classifier.steps=2", "--out", tmp_path / "study"
    with monkeypatch.context() as earlier:
        earlier.setattr(validation, "with_backbone", lambda data, settings, to_train: settings)
        cli(*command)
    cli(*command)
    configs = (json.loads(file.read_text()) for file in tmp_path.glob("study/runs/*/config.json"))
    kinds = sorted(config["network"]["kind"] for config in configs)
    assert kinds == 2 * ["convolutional"] + 2 * ["photograph"]
