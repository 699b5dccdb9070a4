import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import QUICK, bars, flags, patients, saved
from torch import nn

from unbraid import Disentangler, UnbraidError, load
from unbraid.codes.building import build_model
from unbraid.core.batch import Step
from unbraid.modalities.image import refining_losses
from unbraid.modalities.image.refiner import SwapBatches
from unbraid.modalities.image.refining_losses import RefinerLosses, SwapBatch, smoothness
from unbraid.modalities.renderer import Trained
from unbraid.networks.model import Model
from unbraid.networks.refining import Discriminator, RefiningDecoder, Verdicts
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from

X, Y, STYLE = bars()


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"training.steps": 5000}, 3000),
        ({"training.steps": 1200}, 1200),
        ({"training.steps": 999}, 0),
        ({"training.steps": 3000, "drawing.steps": 0}, 0),
        ({"training.steps": 3000, "network.own": "decoder"}, 0),
        ({"training.steps": 3000, "method.name": "clear"}, 0),
        ({"training.steps": 3000, "preset": "paper"}, 0),
        ({"method.name": "clear", "drawing.steps": 7}, 7),
    ],
)
def test_who_gets_a_refining_decoder(settings, steps):
    assert make_plan(dataset_from(X, Y), settings).config.drawing.steps == steps


@pytest.mark.parametrize(
    ("data", "method", "message"),
    [
        (dataset_from(X, Y), "plain", "a method that splits its code"),
        (dataset_from(X), "beta-vae", "needs labels"),
        (
            dataset_from(patients()[["marker"]], patients()["label"]),
            "clear",
            "for pictures or text",
        ),
    ],
)
def test_a_run_that_cannot_be_refined_is_refused_before_it_trains(data, method, message):
    with pytest.raises(UnbraidError, match=message):
        make_plan(data, {"method.name": method, "drawing.steps": 5})


@given(st.integers(1, 4), st.integers(1, 70), st.integers(1, 70))
def test_pictures_of_any_shape_are_drawn_and_judged(channels, rows, columns):
    shape, code = (channels, rows, columns), torch.zeros(2, 5)
    drawn = RefiningDecoder(shape, 5, 2, 3)(code, torch.eye(2, 3))
    assert drawn.shape == (2, *shape) and drawn.min() >= 0 and drawn.max() <= 1
    judged = Discriminator(shape, 3, 4)(drawn, torch.tensor([0, 3]), code[:, 2:])
    assert [part.shape for part in judged] == [(2, 2), (2, 4), (2, 3)]


def test_a_batch_pairs_each_pictures_style_with_its_own_class_and_then_with_any(monkeypatch):
    monkeypatch.setattr("unbraid.modalities.image.refiner._NOISE", 0)
    plan = make_plan(dataset_from(X, Y), QUICK)
    model = build_model(plan.config, plan.format, 3).model.eval()
    batch = SwapBatches(plan, Trained(model, 16), seed=0)(3)
    every = model.encode(torch.from_numpy(plan.inputs.take(np.arange(len(X))))).mean
    givers = [
        (batch.codes[:, None, part] - every[:, part]).norm(dim=2).argmin(1).numpy()
        for part in (slice(16), slice(16, None))
    ]
    (alike, other), (own, again) = (np.split(rows, 2) for rows in givers)
    assert torch.from_numpy(plan.inputs.take(own)).equal(batch.x) and (own == again).all()
    assert (Y[alike] == Y[own]).all() and 0.5 < (alike != own).mean() < 1
    assert batch.labels.tolist() == [*Y[own], *Y[other]] and (Y[other] != Y[own]).any()
    assert np.isin(np.concatenate(givers), plan.split.train).all()


class Of(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def test_the_losses_against_a_calculation_by_hand():
    """A picture is its code, whose first number is the content and the logit of class 1."""

    def judge(x, labels, style):
        x = x.flatten(1)
        return Verdicts(x, torch.zeros(len(x), 2), 2 * x[:, 1:])

    networks = {
        "decoder": Of(lambda code, probabilities: code.view(-1, 1, 1, 2)),
        "encoder": Of(lambda x: torch.cat([x.flatten(1) + 0.5] * 2, 1)),
        "classifier": Of(lambda content: torch.cat([0 * content, content], 1)),
        "discriminator": Of(judge),
    }
    x, codes = torch.tensor([[[[0.0, 1.0]]]]), torch.tensor([[0.5, 0.75], [0.25, 0.75]])
    step, model = Step(SwapBatch(x, torch.tensor([0, 1]), codes=codes)), Model(networks, None)
    losses = RefinerLosses(1, smoothness=0.5)
    terms = losses.decoder(model, step) | losses.discriminator(model, step)

    def softplus(*values):
        return np.log1p(np.exp(values)).mean()

    assert {name: term.value.item() for name, term in terms.items()} == pytest.approx(
        {
            "reconstruction": 784 * (0.25 + 0.0625) / 2,
            "adversarial": softplus(-0.25, -0.75),
            "class": softplus(-0.75) + np.log(2),
            "style": 0.5 * 0.5**2,
            "judged_style": 0.5 * 0.75**2,
            "discrimination": softplus(0, -1) + softplus(0.25, 0.75),
            "real_class": np.log(2),
            "real_style": 1.25 - 0.5,
            "gradient": (1**2 + 1**2) * 2 / 784,
        }
    )
    assert (terms["reconstruction"].weight, terms["gradient"].weight) == pytest.approx((2.25, 6))
    assert RefinerLosses(1, smoothness=0).discriminator(model, step)["gradient"].value == 0


@pytest.mark.parametrize("side", [9, 28, 29, 32, 64, 100])
@pytest.mark.parametrize(("contrast", "expected"), [(0, 1), (0.2, 0.8**2), (0.5, 0), (1, 0)])
def test_smoothness_falls_with_the_contrast_of_a_lone_edge_at_any_size(side, contrast, expected):
    edge = (contrast * (torch.arange(side) < 6)).float()
    assert smoothness(edge.expand(2, 3, side, -1)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", [(12, 12), (1, 9), (40, 33)])
def test_smooth_pictures_are_refined_with_the_gradient_penalty(shape, monkeypatch):
    penalties, penalty = [], refining_losses._gradient_penalty

    def recorded(*given):
        penalties.append(penalty(*given))
        return penalties[-1]

    monkeypatch.setattr(refining_losses, "_gradient_penalty", recorded)
    x = np.random.default_rng(0).random((len(Y), 1, 1)) * np.ones(shape)
    Disentangler(settings=QUICK | {"drawing.steps": 6}).fit(x, Y)
    assert len(penalties) == 2 and all(value > 0 and value.requires_grad for value in penalties)


def test_refining_changes_only_what_is_drawn_and_is_saved_with_the_run(tmp_path):
    plain = Disentangler(settings=QUICK).fit(X, Y)
    refined = Disentangler(settings=QUICK | {"drawing.steps": 5}).fit(X, Y)
    np.testing.assert_array_equal(refined.predict_proba(X), plain.predict_proba(X))
    assert refined.evaluate() == plain.evaluate()
    swaps = refined.swap(X[:2], X[2:5])
    assert not np.array_equal(swaps, plain.swap(X[:2], X[2:5]))
    code = np.c_[refined.transform(X[1:2]), refined.encode(X[4:5]).style]
    np.testing.assert_allclose(refined.decode(code)[0], swaps[1, 2], atol=1)
    refined.save(tmp_path / "run")
    np.testing.assert_array_equal(load(tmp_path / "run").swap(X[:2], X[2:5]), swaps)
    with np.load(tmp_path / "run" / "drawing.npz") as arrays:  # saved runs rely on these
        sizes = {k.split(".", 1)[1]: v.shape[:2] for k, v in arrays.items() if v.ndim > 1}
    layers = ["layout.0.0", "layout.0.2", "layout.0.4", *(f"convolutions.{n}" for n in range(4))]
    assert list(sizes) == [f"{n}.weight" for n in (*layers, "modulation.0", "modulation.2")]
    assert [rows for rows, _ in sizes.values()] == [384, 384, 288, 64, 32, 32, 4, 128, 264]
    np.savez(tmp_path / "run" / "drawing.npz", other=np.zeros(1))
    with pytest.warns(match="drawing.npz"):
        damaged = load(tmp_path / "run")
    np.testing.assert_array_equal(damaged.predict(X), plain.predict(X))


class Viewing(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.convolution, self.last = nn.Conv2d(channels, 2, 3), nn.Linear(200, 64)

    def forward(self, x):
        return self.last(self.convolution(x).view(len(x), -1))


@pytest.mark.parametrize("channels", [1, 3])
def test_an_encoder_of_ones_own_may_view_its_maps(channels):
    x = np.stack([X] * channels, -1)
    model = Disentangler(encoder=Viewing(channels), settings=QUICK | {"drawing.steps": 3})
    assert model.fit(x, Y).swap(x[:1], x[:2]).shape == (1, 2, *x.shape[1:])


def test_a_run_whose_refining_diverged_can_be_finished_without_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("unbraid.modalities.image.refining_losses._TUNED_VALUES", np.nan)
    command = ["train", saved(tmp_path / "a.npz", x=X, y=Y), "--out", tmp_path / "run", *flags()]
    assert "Set drawing.steps=0" in cli(*command, "--set", "drawing.steps=3", status=2).err
    assert "from step 6 of 6" in cli(*command, "--set", "drawing.steps=0", "--resume").err
    assert load(tmp_path / "run").swap(X[:1], X[:1]).shape == (1, 1, 12, 12)
