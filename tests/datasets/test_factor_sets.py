from colorsys import rgb_to_hsv

import h5py
import numpy as np
import pytest
from made_up import SHARED, needs_shared, saved

from unbraid import UnbraidError
from unbraid.datasets import factor_sets
from unbraid.datasets.rooms import Rooms
from unbraid.datasets.sprites import Sprites
from unbraid.sources.opening import open_data


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize(
    ("name", "file", "key", "strides"),
    [
        (
            "dsprites",
            "dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz",
            "imgs",
            (737280, 245760, 40960, 1024, 32, 1),
        ),
        (
            "dsprites",
            "dsprites_ndarray_co1sh3sc6or40x32y32_64x64.hdf5",
            "imgs",
            (737280, 245760, 40960, 1024, 32, 1),
        ),
        ("shapes3d", "3dshapes.h5", "images", (480000, 48000, 4800, 480, 60, 15, 1)),
        (
            "mpi3d-real",
            "mpi3d_real.npz",
            "images",
            (1036800, 172800, 28800, 14400, 4800, 1600, 40, 1),
        ),
        ("mpi3d-toy", "mpi3d_toy.npz", "images", (460800, 115200, 28800, 14400, 4800, 1600, 40, 1)),
    ],
)
def test_official_layouts_with_pictures_that_spell_their_row(data_home, name, file, key, strides):
    count, *strides = strides
    pictures = np.arange(count, dtype="<u4").view(np.uint8).reshape(count, 2, 2)
    (data_home / name).mkdir(parents=True)
    if file.endswith(".npz"):
        saved(data_home / name / file, **{key: pictures, "metadata": np.array(Trap())})
    else:
        with h5py.File(data_home / name / file, "w") as archive:
            archive.create_dataset(key, data=pictures, chunks=(15000, 1, 2), compression="gzip")
    dataset, rows = open_data(name), np.random.default_rng(0).integers(count, size=500)
    spelled = np.ascontiguousarray(dataset.samples[rows]).reshape(-1).view("<u4")
    np.testing.assert_array_equal(dataset.factors.values[rows] @ np.array(strides), spelled)


def test_another_sets_row_count_is_refused(tmp_path):
    path = saved(tmp_path / "a.npz", images=np.zeros((480000, 1, 1), np.uint8))
    with pytest.raises(UnbraidError, match="1,036,800"):
        factor_sets.read_grid_file(path, "mpi3d", [factor_sets.MPI3D])


def test_drawn_sprites_have_the_area_and_place_of_their_factors():
    dataset = open_data("sprites")
    rows = np.random.default_rng(0).integers(len(dataset), size=300)
    pictures, (shape, size, _, x, y) = dataset.samples[rows], dataset.factors.values[rows].T
    areas = (
        np.array([19.2**2, np.pi * 12.8 * 7.2, 180 * np.pi * 0.6 * 0.662])[shape]
        * (0.5 + 0.1 * size) ** 2
    )
    assert (pictures.sum((1, 2)) / areas).mean() == pytest.approx(1, abs=0.01)
    for axis, place in ((1, x), (2, y)):
        centre = pictures.sum(axis) @ (np.arange(64) + 0.5) / pictures.sum((1, 2))
        assert np.abs(centre - (16 + 32 * place / 31))[shape < 2].max() < 0.6


@needs_shared
def test_drawn_sprites_match_the_real_ones():
    with np.load(SHARED / "data" / "factors" / "dsprites_random.npz") as real:
        pictures, rows = real["imgs"][::4], real["indices"][::4]
    wrong = (Sprites()[rows] != pictures).sum((1, 2))
    assert [wrong[rows // 245760 == shape].mean() for shape in range(3)] == pytest.approx(
        [0.05, 0.56, 0.12], abs=0.06
    )


def test_drawn_rooms_show_the_hues_of_their_factors():
    dataset = open_data("rooms")
    rows = np.random.default_rng(0).integers(len(dataset), size=30)
    pictures, hues = dataset.samples[rows] / 255, dataset.factors.values[rows, :3]
    floor_wall_solid = pictures[:, [62, 22, 44], [1, 10, 32]]
    seen = [[10 * rgb_to_hsv(*pixel)[0] for pixel in three] for three in floor_wall_solid]
    assert seen == pytest.approx(hues, abs=0.05)


def test_every_scale_shape_and_view_of_a_room_is_another_picture():
    def drawn(scale, shape, view):  # a cyan solid in a red room
        return Rooms()[np.array([5 * 480 + scale * 60 + shape * 15 + view])][0]

    def area(picture):
        return np.mean((picture[..., 0] == 0) & (picture[..., 1] > 0))

    areas = [area(drawn(scale, 2, 7)) for scale in range(8)]
    # A ball's radius runs from 0.45 to 0.8, at about 4.5 from a lens of focal length 2.4.
    expected = np.pi / 4 * np.square(2.4 * np.linspace(0.45, 0.8, 8) / 4.5)
    assert areas == pytest.approx(expected, rel=0.12)
    cube, cylinder, ball = (area(drawn(7, shape, 7)) for shape in range(3))
    assert cube > cylinder > ball
    assert len({drawn(0, 2, view).tobytes() for view in range(15)}) == 15
