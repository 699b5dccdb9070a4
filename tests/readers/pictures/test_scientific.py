"""Pictures keep their channels and their depth."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from unbraid import UnbraidError, UnbraidWarning
from unbraid.planning.preparing import make_plan
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.sources.in_memory import dataset_from

RNG = np.random.default_rng(0)
DIM = RNG.integers(1, 200, (6, 8, 5)).astype(np.uint16)  # height, width, channels
PLANES = DIM.transpose(2, 0, 1)
STACK = RNG.integers(0, 4000, (3, 2, 6, 8)).astype(np.uint16)  # slices, channels, height, width


def decoded(path, stack=None):
    files = PictureFiles(path.parent, [path.name])
    return files.decode(0, *files.survey[:2], files.survey.channels_with(stack), stack)


def planned(data, **settings):
    plan = make_plan(dataset_from(data), {"method.name": "beta-vae", "data.held_out": 0} | settings)
    return plan, plan.inputs.take(plan.dataset.rows)


TIFFS = {
    "rgb": (DIM[..., :3], {}, DIM[..., :3]),
    "planar rgb": (PLANES[:3], {"photometric": "rgb", "planarconfig": "separate"}, DIM[..., :3]),
    "lzw": (DIM[..., :3], {"compression": "lzw"}, DIM[..., :3]),
    "big": (DIM[..., :3], {"bigtiff": True, "byteorder": ">"}, DIM[..., :3]),
    **{f"imagej {n}": (PLANES[:n], {"imagej": True}, DIM[..., :n]) for n in (2, 3, 4, 5)},
    "ome": (PLANES[:4], {"ome": True, "metadata": {"axes": "CYX"}}, DIM[..., :4]),
    "ome rgb and one more": (DIM[..., :4], {"ome": True}, DIM[..., :4]),
    "named axes": (DIM, {"metadata": {"axes": "YXC"}}, DIM),
    "samples": (DIM, {"photometric": "minisblack", "planarconfig": "contig"}, DIM),
    "marked as alpha": (DIM[..., :4], {}, DIM[..., :4]),
    "bytes marked as alpha": (DIM[..., :4].astype("u1"), {}, 257.0 * DIM[..., :4]),
    "imagej bytes": (PLANES[:4].astype("u1"), {"imagej": True}, 257.0 * DIM[..., :4]),
    "white is zero": (DIM[..., 0], {"photometric": "miniswhite"}, 65535 - DIM[..., :1]),
    "signed": (DIM[..., 0].astype("i2") - 100, {}, DIM[..., :1] - 100.0),
    "float colour": ((DIM[..., :3] / 65535).astype("f4"), {"photometric": "rgb"}, DIM[..., :3]),
    "double": (DIM[..., 0] / 65535, {}, DIM[..., :1]),
    "half": (
        np.float16([[0, 0.5], [1, 0.25]]),
        {},
        65535 * np.array([[[0], [0.5]], [[1], [0.25]]]),
    ),
}


@pytest.mark.parametrize(("array", "options", "expected"), TIFFS.values(), ids=TIFFS)
def test_a_tiff_is_read_with_its_values_and_written_back(tmp_path, array, options, expected):
    tifffile.imwrite(path := tmp_path / "a.tif", array, **options)
    np.testing.assert_allclose(257 * decoded(path), expected, rtol=1e-5)
    change = np.broadcast_to(
        np.arange(expected.shape[2], dtype="f4") - 1, (2, 2, expected.shape[2])
    )
    change = np.abs(change) * (-1 if options.get("photometric") == "miniswhite" else 1)
    (again := tmp_path / "b.tif").write_bytes(PictureFiles(tmp_path, ["a.tif"]).changed(0, change))
    np.testing.assert_allclose(decoded(again), expected / 257 + change[0, 0], atol=0.1)
    with tifffile.TiffFile(path) as old, tifffile.TiffFile(again) as new:
        was, now = ((t.series[0].axes, t.series[0].dtype, t.series[0].kind) for t in (old, new))
        assert now == was


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_dim_colour_keeps_its_contrast_on_one_scale_for_the_set(tmp_path, suffix):
    pictures = np.stack([DIM[..., :3], DIM[..., :3] // 4, 0 * DIM[..., :3]])
    for number, picture in enumerate(pictures):
        write = imagecodecs.imwrite if suffix == "png" else tifffile.imwrite
        write(tmp_path / f"{number}.{suffix}", np.ascontiguousarray(picture))
    x = planned(tmp_path)[1].transpose(0, 2, 3, 1)
    assert x.max() > 0.7
    np.testing.assert_allclose(x / x.max(), pictures / pictures.max(), atol=1e-5)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("colours", [1, 3])
def test_true_alpha_in_16_bits_shows_white(tmp_path, suffix, colours):
    opaque = DIM[..., 4:] > 60
    picture = np.dstack([DIM[..., :colours], 65535 * opaque]).astype(np.uint16)
    if suffix == "png":
        imagecodecs.imwrite(tmp_path / "a.png", picture)
    else:
        kind = "rgb" if colours == 3 else "minisblack"
        tifffile.imwrite(tmp_path / "a.tif", picture, photometric=kind, extrasamples=["unassalpha"])
    shown = np.where(opaque, DIM[..., :colours], 65535)
    np.testing.assert_allclose(257 * decoded(tmp_path / f"a.{suffix}"), shown, atol=0.05)


def test_a_fourth_channel_that_is_marked_as_alpha_is_warned_of(tmp_path):
    for name in "ab":
        tifffile.imwrite(tmp_path / f"{name}.tif", DIM[..., :4])
    with pytest.warns(UnbraidWarning, match="a.tif marks its last channel as alpha"):
        assert planned(tmp_path)[1].shape == (2, 4, 6, 8)


def test_a_deep_png_is_written_back_with_its_depth(tmp_path):
    imagecodecs.imwrite(tmp_path / "a.png", np.ascontiguousarray(DIM[..., :3]))
    content = PictureFiles(tmp_path, ["a.png"]).changed(0, np.full((2, 2, 3), 3 / 257, "f4"))
    np.testing.assert_array_equal(imagecodecs.png_decode(content), DIM[..., :3] + 3)


@given(st.integers(1, 8))
def test_a_deep_tiff_is_turned_as_pillow_turns_one_of_bytes(tmp_path_factory, orientation):
    path = tmp_path_factory.mktemp("turned") / "a.tif"
    tifffile.imwrite(path, DIM[..., :3], extratags=[(274, "H", 1, orientation)])
    image = Image.fromarray(DIM[..., :3].astype(np.uint8))
    image.getexif()[274] = orientation
    np.testing.assert_allclose(257 * decoded(path), ImageOps.exif_transpose(image), rtol=1e-5)


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        ("max", STACK.max(0)),
        ("mean", STACK.mean(0)),
        ("middle", STACK[1]),
        ("first", STACK[0]),
        ("channels", STACK.reshape(6, 6, 8)),
    ],
)
def test_the_ways_to_reduce_a_stack(tmp_path, stack, expected):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, imagej=True, metadata={"axes": "ZCYX"})
    np.testing.assert_allclose(257 * decoded(path, stack), expected.transpose(1, 2, 0), rtol=1e-5)
    change = np.arange(len(expected), dtype="f4") * np.ones((2, 2, 1), "f4")
    (again := tmp_path / "b.tif").write_bytes(
        PictureFiles(tmp_path, ["a.tif"]).changed(0, change, stack)
    )
    np.testing.assert_allclose(
        decoded(again, stack) - decoded(path, stack),
        change[:1, :1] + np.zeros((6, 8, 1)),
        atol=0.01,
    )


@pytest.mark.parametrize(
    ("axes", "called"), [("ZYX", "5 slices"), ("TYX", "5 time points"), (None, "5 pages")]
)
def test_depth_time_and_bare_pages_are_a_message(tmp_path, axes, called):
    for name in "ab":
        if axes:
            tifffile.imwrite(tmp_path / f"{name}.tif", PLANES, ome=True, metadata={"axes": axes})
        else:
            pages = [Image.fromarray(plane.astype(np.uint8)) for plane in PLANES]
            pages[0].save(tmp_path / f"{name}.tif", save_all=True, append_images=pages[1:])
    with pytest.raises(
        UnbraidError, match=f"a.tif is a stack of {called}.*--stack max.*--stack channels"
    ):
        planned(tmp_path)
    assert planned(tmp_path, **{"data.stack": "channels"})[1].shape == (2, 5, 6, 8)


def test_a_stack_is_written_back_with_its_lookup_table_and_labels(tmp_path):
    table, about = (
        np.arange(768).reshape(3, 256).astype(np.uint16),
        {"axes": "ZYX", "Labels": [*"abc"]},
    )
    tifffile.imwrite(
        tmp_path / "a.tif", PLANES[:3].astype("u1"), imagej=True, colormap=table, metadata=about
    )
    content = PictureFiles(tmp_path, ["a.tif"]).changed(0, np.ones((2, 2, 1), "f4"), "max")
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        assert (tiff.series[0].axes, tiff.imagej_metadata["Labels"]) == ("ZYX", [*"abc"])
        np.testing.assert_array_equal(tiff.pages[0].colormap, table)
        np.testing.assert_array_equal(tiff.asarray(), PLANES[:3] + 1)


def test_padding_is_no_channel_and_a_model_of_rgb_believes_the_mark_of_alpha(tmp_path):
    colours = DIM[..., :3].astype(np.uint8)
    Image.fromarray(colours).convert("RGBX").save(tmp_path / "a.tif")
    np.testing.assert_array_equal(decoded(tmp_path / "a.tif"), colours)
    tifffile.imwrite(tmp_path / "b.tif", np.dstack([colours, np.full((6, 8), 51, np.uint8)]))
    shown = PictureFiles(tmp_path, ["b.tif"]).decode(0, 6, 8, 3)
    np.testing.assert_allclose(shown, 0.2 * colours + 0.8 * 255, rtol=1e-5)


def test_one_stain_is_not_copied_into_three(tmp_path):
    for name, planes in (("a", PLANES[:3]), ("b", PLANES[:3]), ("c", PLANES[0])):
        tifffile.imwrite(tmp_path / f"{name}.tif", planes, imagej=True)
    with pytest.raises(UnbraidError, match="c.tif has one channel, and other files have three"):
        planned(tmp_path)


def test_a_preview_is_no_page_of_a_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(DIM[..., 0])
        writer.write(DIM[::2, ::2, 0], subfiletype=1)
    np.testing.assert_allclose(257 * decoded(tmp_path / "a.tif"), DIM[..., :1], rtol=1e-5)


def test_an_array_saved_with_its_channels_last_and_no_axes(tmp_path):
    picture = np.tile(DIM, (2, 2, 1))
    tifffile.imwrite(tmp_path / "a.tif", picture)
    np.testing.assert_allclose(257 * decoded(tmp_path / "a.tif"), picture, rtol=1e-5)


def test_a_file_with_other_channels_than_the_rest_is_named(tmp_path):
    for name, count in (("a", 5), ("b", 5), ("c", 4)):
        tifffile.imwrite(tmp_path / f"{name}.tif", PLANES[:count], imagej=True)
    with pytest.raises(UnbraidError, match=r"c.tif.*4 channel\(s\), where 5.*--skip-unreadable"):
        planned(tmp_path)


@pytest.mark.parametrize("pictures", [PLANES * 300, (PLANES / 40 - 1).astype("f4")])
def test_a_model_of_files_takes_their_arrays_and_its_own_drawings(tmp_path, pictures):
    for number, picture in enumerate(pictures):
        tifffile.imwrite(tmp_path / f"{number}.tif", picture)
    plan, x = planned(tmp_path)
    for array in (pictures, pictures.astype("f8"), plan.format.restore(torch.from_numpy(x))):
        np.testing.assert_allclose(plan.format.inputs(array).take(np.arange(5)), x, atol=1e-5)


def test_each_stain_gets_a_scale_of_its_own(tmp_path):
    gains = np.array([300, 1, 20, 1, 5], np.uint16)[:, None, None]
    for name in "ab":
        tifffile.imwrite(tmp_path / f"{name}.tif", PLANES * gains, imagej=True)
    x = planned(tmp_path)[1][0]
    for seen, plane in zip(x, PLANES, strict=True):
        assert np.ptp(seen) > 0.5 and np.corrcoef(seen.flat, plane.flat)[0, 1] > 0.9999


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_a_list_of_deep_pillow_images_keeps_its_values(dtype):
    arrays = (PLANES * 300).astype(dtype)
    samples = dataset_from([Image.fromarray(array) for array in arrays]).samples
    assert samples.dtype == dtype
    np.testing.assert_allclose(samples, arrays, rtol=1e-6)
