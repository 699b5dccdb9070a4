import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import bars, write_pictures

from unbraid import UnbraidError, UnbraidWarning
from unbraid.modalities.image.format import PictureFormat
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data

RAMP = np.linspace(0, 255, 48).round().astype(np.uint8).reshape(6, 8)


def planned(data, **settings):
    plan = make_plan(dataset_from(data), {"method.name": "beta-vae"} | settings)
    return plan, torch.from_numpy(plan.inputs.take(plan.dataset.rows))


@pytest.mark.parametrize(
    "deepen",
    [
        lambda x: x.astype(np.uint16) * 16,
        lambda x: x.astype(np.uint16) + 32768,
        lambda x: x.astype(np.int32) * 8 - 1000,
        lambda x: x.astype(np.float32) + 10,
    ],
)
def test_deep_files_share_one_scale_and_keep_their_levels(tmp_path, deepen):
    clean = np.stack([RAMP, RAMP // 4, RAMP // 4 + 150])
    root = write_pictures(tmp_path / "deep", [f"{n}.tiff" for n in range(3)], deepen(clean))
    plan, x = planned(root)
    np.testing.assert_allclose(x[:, 0], clean / 255, atol=1e-4)
    torch.testing.assert_close(
        torch.from_numpy(plan.format.inputs(open_data(root).samples).take(np.arange(3))), x
    )
    with pytest.warns(UnbraidWarning, match="scale"):
        plan.format.check(open_data(write_pictures(tmp_path / "bytes", ["a.png"], [RAMP])).samples)


@pytest.mark.parametrize(
    "array", [np.stack([RAMP // 4 + 30] * 3), np.stack([RAMP.astype(np.uint16) * 16] * 3)]
)
def test_files_get_the_scale_of_the_arrays_they_were_saved_from(tmp_path, array):
    plan, x = planned(array)
    files = open_data(write_pictures(tmp_path, ["a.png"], array[:1])).samples
    torch.testing.assert_close(
        torch.from_numpy(plan.format.inputs(files).take(np.arange(1))), x[:1]
    )


def test_one_colour_picture_is_not_taken_for_many_grey_ones():
    with pytest.raises(UnbraidError, match=r"for one, \[x\]"):
        planned(bars(12)[0])[0].format.check(np.zeros((12, 12, 3)))


@pytest.mark.parametrize(
    "rescale",
    [
        lambda x: x.astype(np.uint8) * 255,
        lambda x: x.astype(np.uint8),
        lambda x: x > 0,
        lambda x: 2 * x - 1,
        lambda x: (x - 0.13) / 0.31,
        lambda x: 4095 * x,
    ],
)
def test_every_scale_gives_the_same_inputs_and_comes_back(rescale):
    clean = (bars(12)[0] > 100).astype(np.float32)
    plan, x = planned(rescale(clean))
    np.testing.assert_allclose(x[:, 0], clean, atol=1e-6)
    np.testing.assert_allclose(plan.format.restore(x), rescale(clean), atol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(0, 255), (0, 1), (-1, 1), (-0.4, 2.8)])
def test_new_pictures_get_the_scale_of_training_and_not_their_own(low, high):
    clean = np.stack([RAMP / 255] * 3)
    format_, faint = planned(low + (high - low) * clean)[0].format, 0.4 + clean[:1] / 5
    x = torch.from_numpy(format_.inputs(low + (high - low) * faint).take(np.arange(1)))
    np.testing.assert_allclose(x[:, 0], faint, atol=1e-5)


@given(st.integers(1, 4), st.integers(5, 20), st.integers(5, 20), st.booleans())
def test_channels_first_or_last(channels, height, width, last):
    clean = np.random.default_rng(0).uniform(size=(3, channels, height, width)).astype(np.float32)
    array = clean.transpose(0, 2, 3, 1) if last else clean
    format_ = PictureFormat.fit(array, np.arange(3), (height, width), from_files=False)
    x = torch.from_numpy(format_.inputs(array).take(np.arange(3)))
    np.testing.assert_array_equal(x, clean)
    np.testing.assert_array_equal(format_.restore(x), array)


def test_shrinking_by_a_whole_factor_averages_blocks():
    array = np.random.default_rng(0).uniform(size=(4, 12, 12)).astype(np.float32)
    expected = array.reshape(4, 4, 3, 4, 3).mean((2, 4))
    np.testing.assert_allclose(planned(array, **{"data.side": 4})[1][:, 0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("trained", "later"),
    [((0, 255), (0, 1)), ((0, 1), (0, 255)), ((0, 1), (-1, 1)), ((-1, 1), (0, 1))],
)
def test_new_data_on_another_scale_is_a_warning(trained, later):
    ink = bars(12)[0] > 100
    format_ = planned(np.where(ink, *trained[::-1]))[0].format
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        format_.check(np.where(ink, *trained[::-1])[:1])
    with pytest.warns(UnbraidWarning, match="scale"):
        format_.check(np.where(ink, *later[::-1]))


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_values_that_are_not_finite_are_placed(value):
    x = bars(12)[0].astype(float)
    x[7, 3, 5] = value
    with pytest.raises(UnbraidError, match="Sample 7 .* row 3, column 5"):
        planned(x)
