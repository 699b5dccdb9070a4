"""TIFF files that say what each page is, or how it is shown."""

import io

import numpy as np
import pytest
import tifffile
from made_up import QUICK, bars

from unbraid import Disentangler
from unbraid.readers.pictures.picture_files import PictureFiles

PLANES = 1000 * np.arange(1, 7, dtype=np.uint16)[:, None, None] + np.arange(
    48, dtype=np.uint16
).reshape(6, 8)


def ome(images, own):
    """Each image is its file's number, with the channel and slice of each of that file's pages."""
    text = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"{own}>'
    for number, (file, pages) in enumerate(images):
        sizes = 'SizeC="{}" SizeZ="{}"'.format(*np.max(pages, 0) + 1)
        text += f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint16" '
        text += f'SizeX="8" SizeY="6" SizeT="1" {sizes}>'
        for page, (c, z) in enumerate(pages):
            text += f'<TiffData IFD="{page}" FirstC="{c}" FirstZ="{z}" PlaneCount="1">'
            text += f'<UUID FileName="{file}.ome.tif">urn:uuid:{file}</UUID></TiffData>'
        text += "</Pixels></Image>"
    return text + "</OME>"


def write(path, pages, description):
    tifffile.imwrite(path, pages, description=description, metadata=None, photometric="minisblack")


@pytest.mark.parametrize("states_its_uuid", [False, True])
def test_each_file_of_a_set_gives_its_own_planes(tmp_path, states_its_uuid):
    images = [(n, [(0, 0), (1, 0)]) for n in range(3)]
    for n in range(3):
        own = f' UUID="urn:uuid:{n}"' * states_its_uuid
        write(tmp_path / f"{n}.ome.tif", PLANES[2 * n : 2 * n + 2], ome(images, own))
    files = PictureFiles(tmp_path, [f"{n}.ome.tif" for n in range(3)])
    files.require_flat(None)
    found = np.concatenate([files.decode(n, 6, 8, 2).transpose(2, 0, 1) for n in range(3)])
    np.testing.assert_allclose(257 * found, PLANES, rtol=1e-5)


def test_each_page_stays_the_plane_that_it_was(tmp_path):
    pages = [(1, 2), (0, 0), (0, 1), (1, 0), (0, 2), (1, 1)]
    write(tmp_path / "0.ome.tif", PLANES, description := ome([(0, pages)], ""))
    change = np.broadcast_to(np.array([10, 20], "f4") / 257, (2, 2, 2))
    content = PictureFiles(tmp_path, ["0.ome.tif"]).changed(0, change, "max")
    with tifffile.TiffFile(io.BytesIO(content)) as new:
        assert new.pages.first.description == description
        added = [
            np.unique(page.asarray() - old) for page, old in zip(new.pages, PLANES, strict=True)
        ]
    assert np.ravel(added).tolist() == [10 + 10 * c for c, _ in pages]


GREEN = np.outer([0, 256, 0], np.arange(256)).astype(np.uint16)


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({"imagej": True, "metadata": {"unit": "um"}}, [5]),
        ({"imagej": True, "colormap": GREEN}, [0, 5, 0]),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.25}}, [5]),
        ({"description": "slide 7", "metadata": None}, [5]),
    ],
)
def test_bytes_keep_their_pixel_size_description_and_lookup_table(tmp_path, options, change):
    grey = np.arange(48, dtype=np.uint8).reshape(6, 8)
    tifffile.imwrite(path := tmp_path / "a.tif", grey, resolution=(4, 4), **options)
    content = PictureFiles(tmp_path, ["a.tif"]).changed(0, np.tile(np.float32(change), (2, 2, 1)))
    with tifffile.TiffFile(path) as old, tifffile.TiffFile(io.BytesIO(content)) as new:
        np.testing.assert_array_equal(new.asarray(), grey + 5)
        for name in ("description", "resolution", "photometric", "colormap"):
            np.testing.assert_array_equal(
                getattr(new.pages.first, name), getattr(old.pages.first, name)
            )


def test_a_deep_palette_is_grey(tmp_path):
    tint = np.outer([0, 1, 0], np.arange(2**16)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], photometric="palette", colormap=tint)
    files = PictureFiles(tmp_path, ["a.tif"])
    assert files.survey.channels == 1
    np.testing.assert_allclose(257 * files.decode(0, 6, 8, 1)[..., 0], PLANES[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("top", "dtype", "saved"),
    [(1000, "f4", "f4"), (1000, "f4", "u2"), (255, "f8", "f4"), (3000, "i2", "i2")],
)
def test_a_model_of_arrays_takes_the_same_pictures_as_files(tmp_path, top, dtype, saved):
    x, y, _ = bars(24)
    x = (x / 255 * top).round().astype(dtype)
    model = Disentangler("plain", settings=QUICK).fit(x, y)
    paths = [tmp_path / f"{n}.tif" for n in range(6)]
    for path, picture in zip(paths, x, strict=False):
        tifffile.imwrite(path, picture.astype(saved))
    np.testing.assert_allclose(model.encode(paths).code, model.encode(x[:6]).code, atol=1e-4)


def test_a_deep_file_keeps_its_notes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], description="slide 7", metadata={"pixel": 0.3})
    content = PictureFiles(tmp_path, ["a.tif"]).changed(0, np.ones((2, 2, 1), "f4"))
    with tifffile.TiffFile(io.BytesIO(content)) as new:
        assert (new.pages.first.description, new.shaped_metadata[0]["pixel"]) == ("slide 7", 0.3)
