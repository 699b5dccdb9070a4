"""Harmonising pictures by their spectra and histograms."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from made_up import write_pictures
from PIL import Image
from scipy.ndimage import gaussian_filter

from unbraid.modalities.finetuned.matching import Matching

MIXING = np.array([[0.8, 0.1, 0], [0, 1.1, 0.1], [0.1, 0, 0.6]])


def tissue(count, seed=0, shape=(3, 40, 48)):
    noise = np.random.default_rng(seed).normal(size=(2, count, *shape))
    return 0.5 + 0.3 * gaussian_filter(noise[0], (0, 0, 1.5, 1.5)) + 0.015 * noise[1]


def scanned(x):
    """As a softer scanner with other colours shows the same tissue."""
    return gaussian_filter(np.einsum("ij,njhw->nihw", MIXING, x), (0, 0, 0.5, 0.5)) ** 1.2 + 0.1


def style_of(matching, x):
    return np.mean([matching.statistics(one) for one in x], 0)


@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 9), st.booleans())
def test_a_picture_stays_as_it_is_at_its_own_site(seed, channels, height, blank):
    x = tissue(3, seed, (channels, height, 7)) * (not blank)
    own = style_of(matching := Matching(x.shape[1:], channels == 3), x)
    np.testing.assert_allclose(matching.matched(x[0], own, own), x[0], atol=1e-5)


def test_another_scanner_is_undone_pixel_by_pixel():
    matching, true = Matching((3, 40, 48), True), tissue(4, seed=2)
    own, new = style_of(matching, scanned(tissue(60))), style_of(matching, tissue(60, seed=1))
    found = np.array([matching.matched(x, own, new) for x in scanned(true)])
    moments = [
        (x.mean((0, 2, 3), keepdims=True), x.std((0, 2, 3), keepdims=True))
        for x in (scanned(true), true)
    ]
    simple = (scanned(true) - moments[0][0]) / moments[0][1] * moments[1][1] + moments[1][0]
    assert (found - true).std() < 0.7 * (simple - true).std()


def test_no_tones_are_merged_where_the_other_site_is_mostly_black():
    matching, x = Matching((1, 40, 48), False), tissue(20, shape=(1, 40, 48))
    found = matching.matched(x[0], style_of(matching, x), style_of(matching, (x - 0.52).clip(0)))
    dark = x[0] < 0.5
    assert np.corrcoef(found[dark], x[0][dark])[0, 1] > 0.8


def test_one_stain_is_not_written_into_another():
    matching, x = Matching((3, 40, 48), False), tissue(10)
    styles = style_of(matching, x), style_of(matching, scanned(x))
    other = np.concatenate([x[1, :1], x[0, 1:]])
    np.testing.assert_allclose(*(matching.matched(one, *styles)[1:] for one in (x[0], other)))


def test_the_command_needs_no_run_and_keeps_the_label_and_the_full_size(tmp_path, cli):
    # The second site has three times as many of the darker class.
    y = np.r_[np.arange(40) % 4 == 0, np.arange(36) % 4 > 0]
    true = tissue(76, shape=(3, 110, 120)) - 0.1 * y[:, None, None, None]
    x = np.concatenate([true[:40], scanned(true[40:])])
    names = [f"{'ab'[n >= 40]}/{['light', 'dark'][int(y[n])]}/{n}.png" for n in range(76)]
    write_pictures(tmp_path / "in", names, (255 * x).round().astype("u1").transpose(0, 2, 3, 1))
    (tmp_path / "in/a/dark/broken.png").write_text("no picture")
    said = cli(
        "harmonize",
        tmp_path / "in",
        "--site",
        "style",
        "--skip-unreadable",
        "--out",
        tmp_path / "out",
    )
    assert "like those of 'a'" in said.out and "beta" not in said.err
    found = np.array([Image.open(tmp_path / "out" / name) for name in names]).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(found[:40] / 255, true[:40], atol=0.002)
    errors = found[40:] / 255 - true[40:]
    assert abs(errors.mean()) < 0.01 and errors.std() < 0.25 * true[40:].std()


@pytest.mark.parametrize("channels", [1, 5])
def test_deep_pictures_are_written_back_in_their_own_units(tmp_path, cli, channels):
    true = 4000 * tissue(40, shape=(channels, 16, 16)).clip(0)
    for n, one in enumerate(true * np.repeat([1, 0.6], [22, 18])[:, None, None, None]):
        (path := tmp_path / "in" / "ab"[n >= 22] / f"{n}.tif").parent.mkdir(
            parents=True, exist_ok=True
        )
        tifffile.imwrite(path, one.astype("u2"), imagej=True, metadata={"axes": "CYX"})
    cli("harmonize", tmp_path / "in", "--site", "folder", "--out", tmp_path / "out")
    found = tifffile.imread(tmp_path / "out/b/30.tif")
    assert found.dtype == "u2" and np.abs(found - true[30]).mean() < 0.03 * true.mean()
