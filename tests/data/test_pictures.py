import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import bars, class_folders, write_pictures
from PIL import Image

from unbraid import UnbraidError, UnbraidWarning
from unbraid.data.dataset import Part
from unbraid.modalities.image.format import PictureFormat
from unbraid.pipeline.in_memory import dataset_from
from unbraid.pipeline.plan import make_plan
from unbraid.pipeline.sources import open_data
from unbraid.readers import decoding, picture_files
from unbraid.readers.picture_files import PictureFiles

RAMP = np.linspace(0, 255, 48).round().astype(np.uint8).reshape(6, 8)


def planned(data, **settings):
    plan = make_plan(dataset_from(data), {"method.name": "beta-vae"} | settings)
    return plan, plan.inputs.take(plan.dataset.rows)


def rotated():
    image = Image.fromarray(np.rot90(RAMP))
    exif = image.getexif()
    exif[0x0112] = 6
    return image, {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        *(
            (f"{mode}.PNG", Image.fromarray(RAMP).convert(mode), {})
            for mode in ("L", "RGB", "RGBA", "LA", "P")
        ),
        ("cmyk.tif", Image.fromarray(RAMP).convert("CMYK"), {}),
        ("deep.png", Image.fromarray(RAMP.astype(np.uint16) * 257), {}),
        ("float.tiff", Image.fromarray(RAMP / np.float32(255)), {}),
        ("ink.png", Image.fromarray(np.dstack([0 * RAMP, 255 - RAMP])), {}),
        *((f"turned.{suffix}", *rotated()) for suffix in ("png", "tiff")),
        ("turned.jpg", rotated()[0], rotated()[1] | {"quality": 100}),
    ],
)
def test_a_file_decodes_to_what_a_viewer_shows(tmp_path, name, image, options):
    image.save(tmp_path / name, **options)
    files = PictureFiles(tmp_path, [name])
    assert files.survey[:2] == RAMP.shape
    np.testing.assert_allclose(files.decode(0, 6, 8, 3), np.dstack([RAMP] * 3), atol=2)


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
    torch.testing.assert_close(plan.format.inputs(open_data(root).samples).take(np.arange(3)), x)
    with pytest.warns(UnbraidWarning, match="scale"):
        plan.format.check(open_data(write_pictures(tmp_path / "bytes", ["a.png"], [RAMP])).samples)


@pytest.mark.parametrize(
    "array", [np.stack([RAMP // 4 + 30] * 3), np.stack([RAMP.astype(np.uint16) * 16] * 3)]
)
def test_files_get_the_scale_of_the_arrays_they_were_saved_from(tmp_path, array):
    plan, x = planned(array)
    files = open_data(write_pictures(tmp_path, ["a.png"], array[:1])).samples
    torch.testing.assert_close(plan.format.inputs(files).take(np.arange(1)), x[:1])


def test_one_colour_picture_is_not_taken_for_many_grey_ones():
    with pytest.raises(UnbraidError, match=r"x\[None\]"):
        planned(bars(12)[0])[0].format.check(np.zeros((12, 12, 3)))


def test_a_zipped_flat_folder_with_names_in_unmarked_utf8(tmp_path):
    path = Path(
        shutil.make_archive(
            str(tmp_path / "a"), "zip", write_pictures(tmp_path / "root", ["photos/cafXX.png"])
        )
    )
    path.write_bytes(path.read_bytes().replace(b"cafXX", "café".encode()))
    dataset = open_data(path)
    assert (dataset.ids, dataset.labels) == (["photos/café.png"], None)
    assert dataset.samples.decode(0, 12, 12, 1).max() > 100


def test_mixed_sizes_get_the_median_shrunk_to_the_limit(tmp_path):
    sizes = [(218, 178), (218, 178), (37, 53), (400, 300), (218, 178)]
    write_pictures(
        tmp_path / "a",
        [f"{n}.png" for n in range(5)],
        [np.full(size, 9, np.uint8) for size in sizes],
    )
    assert planned(tmp_path / "a")[1].shape == (5, 1, 35, 29)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("names", "labels", "styles", "parts"),
    [
        (["b.png", "a.PNG"], None, None, None),
        (["dog/1.png", "cat/1.jpeg"], ["cat", "dog"], None, None),
        (["all/dog/1.png", "all/cat/1.png"], ["cat", "dog"], None, None),
        (["ink/dog/1.png", "oil/cat/1.png"], ["dog", "cat"], ["ink", "oil"], None),
        (
            ["set/train/dog/1.png", "set/Val/cat/1.png"],
            ["cat", "dog"],
            None,
            [Part.VALIDATION, Part.TRAIN],
        ),
    ],
)
def test_layouts(tmp_path, packed, names, labels, styles, parts):
    root = write_pictures(tmp_path / "root", names)
    for clutter in (
        ".DS_Store",
        "Thumbs.db",
        "__MACOSX/dog/._1.png",
        ".ipynb_checkpoints/1.png",
        "empty/desktop.ini",
    ):
        (root / clutter).parent.mkdir(parents=True, exist_ok=True)
        (root / clutter).write_text("junk")
    dataset = open_data(shutil.make_archive(str(root), "zip", root) if packed else root)
    assert dataset.ids == sorted(names)
    assert [
        column and column.spelled().tolist() for column in (dataset.labels, dataset.styles)
    ] == [labels, styles]
    assert (None if dataset.parts is None else dataset.parts.tolist()) == parts


def test_an_ambiguous_layout_is_refused_unless_no_labels_are_needed(tmp_path):
    root = write_pictures(tmp_path / "root", ["cat/1.png", "stray.png"])
    with pytest.raises(UnbraidError, match="ambiguous.*stray.png"):
        open_data(root)
    assert len(open_data(root, need_labels=False)) == 2


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    root = write_pictures(tmp_path / "root", ["cat/1.png"])
    (root / "dog").symlink_to(write_pictures(tmp_path / "elsewhere", ["1.png"]))
    (root / "cat" / "again").symlink_to(root)
    assert open_data(root).ids == ["cat/1.png", "dog/1.png"]


@pytest.mark.parametrize("cached_from", [1, 1000])
def test_broken_files_are_named_or_skipped(tmp_path, monkeypatch, cached_from):
    monkeypatch.setattr(decoding, "_CACHED_FROM", cached_from)
    root = class_folders(tmp_path / "root", count=9)
    (root / "ant/empty.png").touch()
    (root / "bee/cut.png").write_bytes((root / "bee/001.png").read_bytes()[:90])
    with pytest.raises(UnbraidError, match="ant/empty.png.*bee/cut.png.*--skip-unreadable"):
        planned(root)
    with pytest.warns(UnbraidWarning, match="Skipped 2"):
        assert len(planned(root, **{"data.skip_unreadable": True})[1]) == 9


def test_files_are_decoded_once_until_one_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_CACHED_FROM", 1)
    root, decode, calls = class_folders(tmp_path / "root", count=6), PictureFiles.decode, []
    monkeypatch.setattr(PictureFiles, "decode", lambda *given: calls.append(1) or decode(*given))
    torch.testing.assert_close(planned(root)[1], planned(root)[1])
    assert len(calls) == 6
    write_pictures(root, ["ant/000.png"], [np.zeros((12, 12), np.uint8)])
    assert planned(root)[1][0].max() == 0


def test_a_picture_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(picture_files, "MOST_PIXELS", 100)
    with pytest.raises(UnbraidError, match="limit of 100 pixels"):
        planned(class_folders(tmp_path / "root", count=3))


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


@given(st.integers(1, 4), st.integers(5, 20), st.integers(5, 20), st.booleans())
def test_channels_first_or_last(channels, height, width, last):
    clean = np.random.default_rng(0).uniform(size=(3, channels, height, width)).astype(np.float32)
    array = clean.transpose(0, 2, 3, 1) if last else clean
    format_ = PictureFormat.fit(array, np.arange(3), (height, width), from_files=False)
    x = format_.inputs(array).take(np.arange(3))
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
