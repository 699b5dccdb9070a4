"""The factor data sets of the SW-VAE paper. Their factors follow from the row number."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from unbraid.core.cache import cache_path, cached_array, stamp
from unbraid.core.errors import UnbraidError, log
from unbraid.core.progress import progress
from unbraid.data.dataset import Dataset, Factors, Samples
from unbraid.datasets import rooms, sprites
from unbraid.datasets.downloads import Download, fetch
from unbraid.readers.arrays import as_factors, as_samples
from unbraid.readers.npz import Npz

Sizes = Mapping[str, int]

_OBJECT = {"object_color": 6, "object_shape": 6, "object_size": 2}
_SCENE = {"camera_height": 3, "background_color": 3, "horizontal_axis": 40, "vertical_axis": 40}
MPI3D: Sizes = _OBJECT | _SCENE
OLDER_MPI3D: Sizes = {**MPI3D, "object_color": 4, "object_shape": 4}
_DSPRITES = "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"
_MAX_BLOCK_BYTES = 2**29


def drawn_sprites() -> Dataset:
    """Gives the dSprites grid, with no download."""
    return _on_grid(sprites.Sprites(), "sprites", sprites.SIZES)


def drawn_rooms() -> Dataset:
    """Gives scenes like those of 3D Shapes, with no download."""
    return _on_grid(rooms.Rooms(), "rooms", rooms.SIZES)


def dsprites() -> Dataset:
    """Loads dSprites (Matthey et al., 2017)."""
    address = "https://raw.githubusercontent.com/google-deepmind/dsprites-dataset/master/"
    name, checksum = f"{_DSPRITES}.npz", "md5:7da33b31b13a06f4b04a70402ce90c2e"
    wanted = Download("dsprites", name, (address + name,), checksum, (f"{_DSPRITES}.hdf5",))
    return read_grid_file(fetch(wanted), "dsprites", [sprites.SIZES])


def shapes3d() -> Dataset:
    """Loads 3D Shapes (Burgess and Kim, 2018)."""
    address = "https://storage.googleapis.com/3d-shapes/3dshapes.h5"
    checksum = "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785"
    wanted = Download("shapes3d", "3dshapes.h5", (address,), checksum)
    return read_grid_file(fetch(wanted), "shapes3d", [rooms.SIZES])


def mpi3d(variant: str) -> Dataset:
    """Loads a variant of MPI3D (Gondal et al., 2019): "toy", "realistic" or "real"."""
    name = f"mpi3d_{variant}.npz"
    address = f"https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/{name}"
    path = fetch(Download(f"mpi3d-{variant}", name, (address,)))
    return read_grid_file(path, f"mpi3d-{variant}", [MPI3D, OLDER_MPI3D])


def read_grid_file(path: Path, source: str, layouts: list[Sizes] | None = None) -> Dataset:
    """Reads an official .npz or HDF5 file. The row count chooses among the layouts."""
    layouts = layouts or [sprites.SIZES, rooms.SIZES, MPI3D, OLDER_MPI3D]
    if path.suffix.lower() == ".npz":
        archive = Npz(path)
        key = _pictures_key(archive, path)
        sizes = _layout(archive.shape(key), layouts, path)
        return _on_grid(archive[key], source, sizes)
    import h5py

    try:
        with h5py.File(path, "r") as file:
            pictures = file[_pictures_key(file, path)]
            sizes = _layout(pictures.shape, layouts, path)
            place = cache_path("hdf5", stamp(path))
            mapped = cached_array(place, pictures.shape, pictures.dtype, _blocks(pictures, place))
    except OSError as error:
        raise UnbraidError(
            f"Cannot read {path} as HDF5. If it is cut short or is a saved web page, fetch it "
            "again."
        ) from error
    return _on_grid(mapped, source, sizes)


def _pictures_key(file: Any, path: Path) -> str:
    for key in ("images", "imgs"):
        if key in file:
            return key
    raise UnbraidError(f"{path} holds neither 'images' nor 'imgs', so it is not the official file.")


def _layout(shape: tuple[int, ...], layouts: list[Sizes], path: Path) -> Sizes:
    by_count = {math.prod(sizes.values()): sizes for sizes in layouts}
    if len(shape) < 3 or shape[0] not in by_count:
        raise UnbraidError(
            f"{path} holds an array of shape {shape}, but the official file has "
            f"{' or '.join(f'{count:,}' for count in by_count)} pictures, so the factors are "
            "unknown. Use the official file, or save yours with the keys `x` and `y` or `factors`."
        )
    return by_count[shape[0]]


def _blocks(pictures: Any, place: Path) -> Iterator[np.ndarray]:
    """Yields whole chunks, since the official files spread one picture over hundreds of them."""
    log.info(f"Unpacking once, into {place} ({pictures.nbytes / 1e9:.1f} GB)")
    chunk = pictures.chunks[0] if pictures.chunks else 1
    most = max(1, _MAX_BLOCK_BYTES * len(pictures) // pictures.nbytes)
    rows = min(most, chunk * math.ceil(4096 / chunk))
    with progress("Unpacking pictures", len(pictures)) as advance:
        for start in range(0, len(pictures), rows):
            yield pictures[start : start + rows]
            advance(rows)


def _on_grid(samples: Samples, source: str, sizes: Sizes) -> Dataset:
    grid = np.indices(tuple(sizes.values()), np.int16).reshape(len(sizes), -1).T
    return Dataset(samples, source, factors=Factors(grid, tuple(sizes)))


def read_official(path: Path) -> Dataset | None:
    """Reads a file that the user names as a factor set, if its suffix or keys mark it as one."""
    if path.is_dir():
        return None
    if path.suffix.lower() in (".h5", ".hdf5"):
        return read_grid_file(path, str(path))
    if path.suffix.lower() != ".npz" or {"x", "x1"} & set((archive := Npz(path)).keys):
        return None
    if "imgs" in archive and "latents_classes" in archive:
        return _dsprites(archive)
    return read_grid_file(path, str(path)) if "images" in archive else None


def _dsprites(archive: Npz) -> Dataset:
    pictures = as_samples(archive["imgs"], "imgs")
    factors = as_factors(archive["latents_classes"], len(pictures))
    if len(factors.names) == len(sprites.SIZES) + 1:  # the first column, colour, is constant
        factors = Factors(factors.values[:, 1:], tuple(sprites.SIZES))
    return Dataset(pictures, str(archive.path), factors=factors)
