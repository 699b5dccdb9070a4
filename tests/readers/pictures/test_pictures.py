import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from made_up import class_folders, write_pictures
from PIL import Image

from unbraid import UnbraidError, UnbraidWarning
from unbraid.data.dataset import Part
from unbraid.planning.preparing import make_plan
from unbraid.readers.pictures import decoding, picture_files
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.sources.in_memory import dataset_from
from unbraid.sources.opening import open_data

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
    monkeypatch.setattr(picture_files, "MAX_PIXELS", 100)
    with pytest.raises(UnbraidError, match="limit of 100 pixels"):
        planned(class_folders(tmp_path / "root", count=3))
