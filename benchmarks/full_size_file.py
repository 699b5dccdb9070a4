"""Trains on a made-up file of MPI3D's layout and full size, and prints the peak private memory.

    python benchmarks/full_size_file.py SCRATCH_FOLDER

It needs Linux and 13 GB of free disk. The folder can be deleted afterwards.
"""

import sys
import zipfile
from pathlib import Path

import numpy as np
from measuring import unbraid

from unbraid.datasets.factor_sets import MPI3D


def write_made_up_file(path: Path) -> None:
    """A coloured box on a tinted ground, a deflated member as np.savez_compressed writes it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"descr": "|u1", "fortran_order": False, "shape": (1_036_800, 64, 64, 3)}
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("images.npy", "w", force_zip64=True) as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
        for colour, shape, size, camera, ground in np.ndindex(*list(MPI3D.values())[:5]):
            scene = np.full((104, 104, 3), 20 + 15 * camera, np.uint8)
            scene[..., ground] += 40
            bits = np.array([(colour + 1) >> bit & 1 for bit in range(3)])
            scene[44 : 50 + 2 * shape, 44 : 52 + 6 * size] = 100 + 155 * bits
            views = np.lib.stride_tricks.sliding_window_view(scene, (64, 64, 3))
            member.write(views[:40, :40].tobytes())


def main(folder: Path) -> None:
    write_made_up_file(folder / "mpi3d-toy" / "mpi3d_toy.npz")
    command = ["train", "mpi3d-toy", "--steps", 500, "--out", folder / "run", "--overwrite"]
    used = unbraid(*command, UNBRAID_DATA=str(folder))
    print(f"Peak private memory {used.private:.2f} GiB, {used.wall:.0f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
