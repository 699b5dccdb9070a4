"""What training varies, and finding out what it may."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unbraid.modalities.finetuned.variations import varied
from unbraid.modalities.settings import VARIATIONS
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from
from unbraid.splits.sampling import evened, evenly


def changed(x, names, seed=0, rgb=False):
    return varied(torch.as_tensor(x, dtype=torch.float32), names, np.random.default_rng(seed), rgb)


@given(
    st.sets(st.sampled_from(VARIATIONS)),
    st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(2, 20), st.integers(2, 20)),
    st.integers(0, 99),
)
def test_a_varied_batch_keeps_its_shape_and_range_and_follows_the_seed(names, shape, seed):
    x = np.random.default_rng(seed).random(shape).round(1).astype("f4")
    new = changed(x, names, seed)
    assert new.shape == shape and 0 <= new.min() <= new.max() <= 1
    assert torch.equal(new, changed(x, names, seed))
    assert names or np.array_equal(new, x)


def test_a_mirror_alone_mirrors_about_half():
    x = np.random.default_rng(0).random((200, 1, 4, 6))
    new = changed(x, ["mirror"]).numpy()
    same, mirrored = (np.isclose(new, y, atol=1e-5).all((1, 2, 3)) for y in (x, x[..., ::-1]))
    assert (same ^ mirrored).all() and 80 < same.sum() < 120


def test_a_turn_keeps_a_disc_round_in_an_oblong_picture():
    disc = np.hypot(*(np.indices((30, 60)) - np.array([14.5, 29.5])[:, None, None])) < 9
    assert (
        np.abs(changed(np.tile(disc, (9, 1, 1, 1)), ["turns"]).numpy() - disc)[..., 15:45].mean()
        < 0.025
    )


def test_channels_that_are_no_colours_do_not_leak_into_each_other():
    x = np.full((8, 3, 6, 6), 0.5)
    x[:, 0, :3] = 0.2
    spread = changed(x, ["colour"]).std((2, 3))
    assert spread[:, 0].min() > 0.01 and spread[:, 1:].max() < 1e-6
    assert changed(x, ["colour"], rgb=True).std((2, 3))[:, 1:].max() > 0.01


@pytest.mark.parametrize("signal", ["colour", "turns"])
def test_what_tells_the_class_is_not_varied(tiny_resnet, signal):
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    x = rng.normal(0.5, 0.03, (160, 32, 32, 3))
    stripes = 0.3 * np.sin(np.arange(32) + rng.uniform(0, 7, (160, 1)))
    if signal == "colour":
        x[..., 0] += 0.1 * y[:, None, None]
    else:
        x += np.where(y[:, None, None], stripes[:, None], stripes[:, :, None])[..., None]
    settings = {"network.kind": "resnet", "network.width": 4, "data.backbone": tiny_resnet}
    found = make_plan(dataset_from(x.clip(0, 1), y), settings).config.data.varied
    assert signal not in found and "mirror" in found
    assert signal == "colour" or "colour" in found


def test_a_rare_class_keeps_its_colour(tiny_resnet, monkeypatch):
    monkeypatch.setattr("unbraid.modalities.finetuned.invariance._PICTURES", 100)
    x, y = np.random.default_rng(0).normal(0.5, 0.03, (900, 32, 32, 3)), 1 * (np.arange(900) < 10)
    x[:10, ..., 0] += 0.1
    settings = {"network.kind": "resnet", "network.width": 4, "data.backbone": tiny_resnet}
    assert "colour" not in make_plan(dataset_from(x, y), settings).config.data.varied


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(1, 40))
def test_an_even_sample_leaves_out_only_those_of_the_largest_classes(y, count):
    y = np.array(y)
    taken, all_ = np.bincount(y[evenly(y, count)], minlength=4), np.bincount(y, minlength=4)
    assert taken.sum() == min(count, len(y)) and (taken[taken < all_] >= taken.max() - 1).all()


def test_rare_classes_are_drawn_more_often_within_a_cap():
    y = np.repeat([0, 1, 3], [90, 30, 2])
    drawn, repeats = evened(y, 4)
    assert np.bincount(y[drawn]).tolist() == [90, 90, 0, 16]
    assert repeats[[0, 1, 3]].tolist() == [1, 3, 8]
