import gzip

import numpy as np
import pytest
from made_up import SHARED, needs_shared

from unbraid import UnbraidError
from unbraid.datasets import styles
from unbraid.datasets.digits import bundled_digits, read_idx
from unbraid.sources.opening import open_data

RNG = np.random.default_rng(0)
ZIGZAGS = [(13, 0, 10902.5, 37917.0), (10, 4, 11807.8, 38445.2), (20, -5, 11233.6, 36468.4)]


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.fixture(scope="module")
def first_digits():
    return read_idx(SHARED / "data" / "mnist" / "train-images-idx3-ubyte.gz")[:1000]


@needs_shared
@pytest.mark.parametrize(
    ("name", "total", "inked", "mean"),
    [
        ("identity", 27525, 166, 32.7009),
        ("stripe", 122809, 542, 154.3686),
        ("canny_edges", 23460, 92, 27.7397),
        ("scale", 6881.25, 58, 8.1752),
        ("brightness", 116798.5, 784, 147.3193),
    ],
)
def test_styles_match_mnist_c(first_digits, name, total, inked, mean):
    styled = styles.CORRUPTIONS[name](first_digits, RNG).astype(float)
    assert (styled[0].sum(), np.count_nonzero(styled[0])) == (total, inked)
    assert styled.mean() == pytest.approx(mean, abs=1e-4)


@pytest.mark.parametrize(("row", "drop", "on_black"), [case[:3] for case in ZIGZAGS])
def test_zigzag_on_black(row, drop, on_black):
    assert 255 * styles.zigzag_ink(row, drop).clip(max=1).sum() == pytest.approx(on_black, abs=0.1)


@needs_shared
@pytest.mark.parametrize(("row", "drop", "_", "total"), ZIGZAGS)
def test_zigzag_on_a_digit(first_digits, row, drop, _, total):
    draws = iter([row, drop])
    fixed = type("Fixed", (), {"integers": lambda *_: next(draws)})
    assert styles.zigzag(first_digits[:1], fixed).sum() == pytest.approx(total, abs=0.1)


def test_the_demos_digits_are_500_of_each():
    pictures, labels = bundled_digits()
    assert pictures.shape == (5000, 28, 28)
    assert np.bincount(labels).tolist() == [500] * 10


def test_files_put_there_by_hand_are_used_packed_or_not(data_home):
    digits, labels = (
        RNG.integers(256, size=(40, 28, 28), dtype=np.uint8),
        np.arange(40, dtype=np.uint8) % 10,
    )
    (data_home / "mnist").mkdir(parents=True)
    (data_home / "mnist" / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(digits)))
    (data_home / "mnist" / "train-labels-idx1-ubyte").write_bytes(idx(labels))
    coloured = open_data("colored-mnist")
    yellow = coloured.styles.spelled() == "yellow"
    assert yellow.any()
    np.testing.assert_array_equal(coloured.samples[yellow], digits[yellow][..., None] * [1, 1, 0])


def test_styled_digits_need_no_cache(data_home, monkeypatch, tmp_path):
    source = RNG.integers(256, size=(40, 28, 28), dtype=np.uint8), np.arange(40) % 10
    monkeypatch.setattr("unbraid.datasets.digits.mnist_digits", lambda: source)
    cached = open_data("styled-mnist").samples
    (tmp_path / "file").touch()
    monkeypatch.setenv("UNBRAID_CACHE", str(tmp_path / "file" / "cache"))
    np.testing.assert_array_equal(open_data("styled-mnist").samples, cached)


def test_styled_digits_are_drawn_once_for_each_source(data_home, monkeypatch):
    for _ in range(2):
        digits = RNG.integers(256, size=(40, 28, 28), dtype=np.uint8)
        source = digits, np.arange(40) % 10
        monkeypatch.setattr("unbraid.datasets.digits.mnist_digits", lambda source=source: source)
        first = open_data("styled-mnist")
        np.testing.assert_array_equal(first.samples, first.restyle(first.styles.numbers))
        with monkeypatch.context() as patch:
            patch.setattr("unbraid.datasets.digits._apply", lambda *_: pytest.fail("drawn again"))
            np.testing.assert_array_equal(open_data("styled-mnist").samples, first.samples)


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>", idx(np.zeros((3, 4), np.uint8))[:-2], gzip.compress(b"x" * 99, mtime=0)[:-9]],
)
def test_a_damaged_idx_file_is_named(tmp_path, content):
    (tmp_path / "digits").write_bytes(content)
    with pytest.raises(UnbraidError, match="digits is damaged"):
        read_idx(tmp_path / "digits")
